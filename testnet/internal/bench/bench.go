// Package bench measures muster beside Serf, Consul, etcd and keepalived, as real
// processes on the same network with the same faults.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/procnet"
)

// Options says what to measure.
type Options struct {
	cluster.Programs
	// Only names trials, and Systems names systems. Empty selects all.
	Only, Systems []string
	// Runs replaces each trial's own count, unless it is 0.
	Runs int
	// Size replaces the number of members in the trials that allow it, unless it is 0.
	Size int
	// Window is how long idling, loss and load last.
	Window time.Duration
	// ChurnFor is how long the churn trial lasts.
	ChurnFor time.Duration
	// Loopback does without namespaces even where they work.
	Loopback bool
}

// Check reports a mistake in the options.
func (o Options) Check() error {
	for _, word := range o.Only {
		if !slices.ContainsFunc(trials, func(t trial) bool { return t.matches(word) }) {
			return fmt.Errorf("no trial is called %q: choose from %s", word, strings.Join(Trials(), ", "))
		}
	}
	for _, name := range o.Systems {
		if !slices.Contains(systemNames(), name) {
			return fmt.Errorf("no system is called %q: choose from %s", name, strings.Join(systemNames(), ", "))
		}
	}
	for _, t := range trials {
		if chosen := slices.ContainsFunc(o.Only, t.matches); o.Size != 0 && !t.resizable && (chosen || len(o.Only) == 0) {
			return fmt.Errorf("%s has a fixed number of members: leave out --size, or choose other trials with --only", t.name)
		}
	}
	if o.Runs < 0 {
		return fmt.Errorf("cannot make %d runs: give 1 or more", o.Runs)
	}
	if o.Size != 0 && (o.Size < cluster.Voters || o.Size > procnet.MaxHosts) {
		return fmt.Errorf("cannot run %d members: give %d to %d", o.Size, cluster.Voters, procnet.MaxHosts)
	}
	if o.Window < time.Second {
		return fmt.Errorf("a window of %s is too short to count anything: give 1s or more", o.Window)
	}
	if slices.Contains(o.Only, "churn") && o.ChurnFor < shortestChurn {
		return fmt.Errorf("%s of churn is too short to compare anything: give %s or more", o.ChurnFor, shortestChurn)
	}
	return nil
}

type bench struct {
	Options
	kind     procnet.Kind
	progress *log.Logger
	jobs     []*job
	notes    []string
}

// Run writes Markdown tables to out. When interrupted, or when a measurement
// fails, it still writes what it has, and then returns an error.
func Run(ctx context.Context, o Options, out, progress io.Writer) error {
	if err := o.Check(); err != nil {
		return err
	}
	b := &bench{Options: o, kind: procnet.Namespaces, progress: log.New(progress, "", log.Ltime)}
	if o.Loopback {
		b.kind = procnet.Loopback
	} else if err := procnet.Available(); err != nil {
		b.kind = procnet.Loopback
		b.note("Ran on loopback, because %v.", err)
	}
	b.plan()
	if len(b.jobs) == 0 {
		return errors.New(strings.Join(append([]string{"no chosen trial can run with the chosen systems."}, b.notes...), " "))
	}
	setting := b.describeSetting(ctx)
	start := time.Now()
	b.runStages(ctx)

	failed := 0
	for _, j := range b.jobs {
		if j.err != nil && ctx.Err() == nil {
			failed++
			b.notes = append(b.notes, fmt.Sprintf("**%s of %s did not finish**: %v.", j.name, j.system, j.err))
		}
	}
	if _, err := fmt.Fprintf(out, "%s- Took %s.\n%s", setting, time.Since(start).Round(time.Second), b.tables()); err != nil {
		return err
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d measurements did not finish", failed, len(b.jobs))
	}
	return ctx.Err()
}

func (b *bench) note(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if !slices.Contains(b.notes, text) {
		b.notes = append(b.notes, text)
		b.progress.Print(text)
	}
}

func (b *bench) plan() {
	var skipped []string
	for _, t := range trials {
		if (len(b.Only) > 0 || t.onRequest) && !slices.ContainsFunc(b.Only, t.matches) {
			continue
		}
		if (t.namespaces || t.bridge) && b.kind == procnet.Loopback {
			skipped = append(skipped, t.name)
			continue
		}
		if t.services != nil && b.Nginx == "" {
			b.note(nginxMissing)
			continue
		}
		if t.store && b.StoreLoad == "" {
			b.note(storeLoadMissing)
			continue
		}
		for _, system := range t.systems {
			if system == baseline && b.Baseline == "" && !slices.Contains(b.Systems, baseline) {
				continue // Nobody asked for one, so it needs no note.
			}
			if (len(b.Systems) == 0 || slices.Contains(b.Systems, system)) && b.canRun(system) {
				b.add(t, system)
			}
		}
	}
	if len(skipped) > 0 {
		b.note("Left out for want of namespaces: %s.", strings.Join(skipped, ", "))
	}
}

func (b *bench) canRun(system string) bool {
	switch c := contenderNamed(system); {
	case c.ifMissing != "" && c.path(b.Programs) == "":
		b.note("%s", c.ifMissing)
	case c.ifLoopback != "" && b.kind == procnet.Loopback:
		b.note("%s", c.ifLoopback)
	default:
		return true
	}
	return false
}

// add plans a job. Tuned Serf brings with it the idle jobs that give its speed and its traffic.
func (b *bench) add(t trial, system string) {
	if t.resizable {
		t.size = cmp.Or(b.Size, t.size)
	}
	// Trials such as crowd-100 and crowd-150 are one and the same once they are given a size.
	stem := func(name string) string { return strings.TrimRight(name, "0123456789") }
	if slices.ContainsFunc(b.jobs, func(j *job) bool { return stem(j.name) == stem(t.name) && j.size == t.size && j.system == system }) {
		return
	}
	b.jobs = append(b.jobs, &job{trial: t, system: system, count: cmp.Or(b.Runs, t.runsOf[system], t.runs), bench: b})
	if system == tuned {
		for _, other := range listers {
			b.add(trials[slices.Index(Trials(), idleTrial(t.size))], other)
		}
	}
}

func idleTrial(size int) string { return fmt.Sprint("idle-", size) }

func (b *bench) find(name, system string) *job {
	if found := b.where(func(j *job) bool { return j.name == name && j.system == system }); len(found) > 0 {
		return found[0]
	}
	return nil
}

func (b *bench) where(keep func(*job) bool) []*job {
	return slices.DeleteFunc(slices.Clone(b.jobs), func(j *job) bool { return !keep(j) })
}

// speed is how much faster Serf's timers must run for it to send as much as muster.
func (b *bench) speed(size int) (float64, bool) {
	ours, theirs := b.find(idleTrial(size), muster), b.find(idleTrial(size), serf)
	if ours == nil || theirs == nil || ours.meanSent == 0 || theirs.meanSent == 0 {
		return 0, false
	}
	return ours.meanSent / theirs.meanSent, true
}
