package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/bench/figures"
	"github.com/muster/muster/testnet/internal/bench/visitor"
)

type table int

const (
	timings table = iota
	mistakes
	costs
	disruptions
	locking
	endurance
	traffic
	elections
	lookups
	needlessMoves
	storeRates
	storeCosts
	fullStores
)

// cell is one system's result in one row.
type cell struct {
	table table
	row   string

	samples []time.Duration // Of timings.
	stolen  string          // Of timings.
	text    string          // Of the others.
	value   float64         // The number in text, for totals, means and ratios.
	values  []float64       // Of the rows that show a spread.

	runs    int
	count   int // Of wrong verdicts, or whatever else the row adds up.
	members int // Of mistakes.
}

func (j *job) cell(t table, row string) *cell {
	if j.profile != "" {
		row = "`" + j.profile + "`: " + row
	}
	for _, c := range j.cells {
		if c.table == t && c.row == row {
			return c
		}
	}
	j.cells = append(j.cells, &cell{table: t, row: row})
	return j.cells[len(j.cells)-1]
}

func (j *job) sample(row string, d time.Duration) {
	c := j.cell(timings, row)
	c.samples = append(c.samples, d)
}

// tally adds one run's wrong verdicts to a row.
func (j *job) tally(row string, verdicts []cluster.Verdict, wrong func(cluster.Verdict) bool) {
	c := j.cell(mistakes, row)
	accused := map[int]bool{}
	for _, v := range verdicts {
		if wrong(v) {
			c.count++
			accused[v.On] = true
		}
	}
	c.runs++
	c.members += len(accused)
	c.text = "0"
	if c.count > 0 {
		c.text = fmt.Sprintf("%d (%d)", c.members, c.count)
	}
	if c.runs > 1 {
		c.text += fmt.Sprintf(" in %d runs", c.runs)
	}
}

// total adds one run's count to a row.
func (j *job) total(row string, n int) { j.totalIn(disruptions, row, n) }

func (j *job) totalIn(t table, row string, n int) {
	c := j.cell(t, row)
	c.runs++
	c.value += float64(n)
	c.text = fmt.Sprintf("%.0f in %d runs", c.value, c.runs)
}

// average adds one run's value to a row that shows their mean.
func (j *job) average(t table, row, format string, value float64) {
	c := j.cell(t, row)
	c.runs++
	c.value += (value - c.value) / float64(c.runs)
	c.text = fmt.Sprintf(format, c.value)
}

// spread adds one run's value to a row that shows their median and their range.
func (j *job) spread(t table, row, unit string, value float64) {
	c := j.cell(t, row)
	c.values = append(c.values, value)
	slices.Sort(c.values)
	n := len(c.values)
	c.value = (c.values[(n-1)/2] + c.values[n/2]) / 2
	if c.text = fmt.Sprintf("%.0f%s", c.value, unit); n > 1 {
		c.text += fmt.Sprintf(", from %.0f to %.0f", c.values[0], c.values[n-1])
	}
}

// row holds the cells of one row, by system.
type row struct {
	title string
	cells map[string]*cell
}

func (b *bench) rows(t table) []row {
	var rows []row
	for _, name := range Trials() {
		for _, j := range b.where(func(j *job) bool { return j.name == name }) {
			for _, c := range j.cells {
				if c.table != t {
					continue
				}
				i := slices.IndexFunc(rows, func(r row) bool { return r.title == c.row })
				if i < 0 {
					i, rows = len(rows), append(rows, row{c.row, map[string]*cell{}})
				}
				rows[i].cells[j.system] = c
			}
		}
	}
	return rows
}

func (b *bench) tables() string {
	var out strings.Builder
	for _, size := range []int{5, 32} {
		if speed, ok := b.speed(size); ok && b.find(idleTrial(size), tuned) != nil {
			fmt.Fprintf(&out, "- Tuned Serf at %d members: every interval divided by %.1f, so a probe every %s.\n",
				size, speed, figures.Duration(time.Duration(float64(time.Second)/speed)))
		}
	}
	for _, note := range b.notes {
		fmt.Fprintf(&out, "- %s\n", note)
	}
	section := func(title, legend string, lines [][]string) {
		if len(lines) > 1 {
			fmt.Fprintf(&out, "\n## %s\n\n%s\n\n%s", title, legend, figures.Markdown(lines))
		}
	}
	section("Time", "The ratio is the peer's median over muster's: below 1, muster loses. With under 100 runs, p99 is the worst run.\n"+
		"Stolen is the share of processor time that a hypervisor withheld during the trial.",
		timingLines(b.rows(timings)))
	section("False failures", "Running members that were called failed, added up over the runs. In brackets, each observer's verdict counts.",
		wideLines(b.rows(mistakes), listers...))
	section("Needless elections", "Times that a member began to lead, or got back a lease that had lapsed, though no member had failed.",
		wideLines(b.rows(elections), muster))
	section("Needless moves", "Times that the floating address changed hosts while the next fault was awaited.", wideLines(b.rows(needlessMoves), floaters...))
	section("Upkeep", "Both counts should be 0. Neither Serf nor etcd looks after its own quorum.",
		wideLines(b.rows(disruptions), muster))
	section("Locks", "Every count should be 0. The wrapper is \"muster run\" or \"etcdctl lock\", and etcd's agent is its member on the same host.",
		wideLines(b.rows(locking), electors...))
	section("Endurance", "On loopback. The cap is RLIMIT_DATA, which an agent cannot pass and live.", wideLines(b.rows(endurance), muster))
	section("Traffic of a crowd", "What a member sent until all had converged, with headers. In brackets, the peer's over muster's.",
		wideLines(b.rows(traffic), muster, serf))
	section("DNS", fmt.Sprintf("One member answers for %d services of %d instances each, with %d questions open. In brackets, the peer's rate over muster's: above 1, muster loses.",
		catalogueServices, webInstances, visitor.Askers), wideLines(b.rows(lookups), resolvers...))
	section("The store: calls a second", fmt.Sprintf("Three voters, and %d keys of %d bytes. The median of the rounds, and their range. In brackets, the peer's rate over muster's: above 1, muster loses.",
		storeKeys, storeValueBytes), wideLines(b.rows(storeRates), successors...))
	section("The store: processor time for a call", "Of the three members together, without the client. In brackets, the peer's over muster's: below 1, muster loses.",
		wideLines(b.rows(storeCosts), successors...))
	section("A full store", fmt.Sprintf("Three voters and two spares, with %d writers and %d watchers. The cap on memory is RLIMIT_DATA, which an agent cannot pass and live.",
		storeCrowd.Writers, storeCrowd.OfKeys+storeCrowd.OfPrefixes+storeCrowd.OfAll), wideLines(b.rows(fullStores), muster))
	idle := listers
	if b.Baseline != "" {
		idle = idlers
	}
	section("Idle cost", "Bytes include Ethernet, IP and transport headers. In brackets, the peer's cost over muster's: below 1, muster loses.",
		wideLines(b.rows(costs), idle...))
	return out.String()
}

func timingLines(rows []row) [][]string {
	lines := [][]string{{"What", "System", "Runs", "Median", "p90", "p99", "Ratio", "Stolen"}}
	for _, r := range rows {
		title := r.title
		for _, system := range systemNames() {
			c, versus := r.cells[system], ""
			if c == nil {
				continue
			}
			if ours := r.cells[muster]; ours != nil && c != ours {
				versus = figures.Ratio(float64(figures.Median(c.samples)) / float64(figures.Median(ours.samples)))
			}
			lines = append(lines, []string{title, contenderNamed(system).title, fmt.Sprint(len(c.samples)), figures.Duration(figures.Median(c.samples)),
				figures.Duration(figures.Percentile(c.samples, 90)), figures.Duration(figures.Percentile(c.samples, 99)), versus, c.stolen})
			title = ""
		}
	}
	return lines
}

func wideLines(rows []row, systems ...string) [][]string {
	lines := [][]string{{"What"}}
	for _, system := range systems {
		lines[0] = append(lines[0], contenderNamed(system).title)
	}
	for _, r := range rows {
		line := []string{r.title}
		for _, system := range systems {
			c := cmp.Or(r.cells[system], &cell{text: "-"})
			text := c.text
			if ours := r.cells[muster]; ours != nil && c != ours && ours.value > 0 && c.value > 0 {
				text += " (" + figures.Ratio(c.value/ours.value) + ")"
			}
			line = append(line, text)
		}
		lines = append(lines, line)
	}
	return lines
}
