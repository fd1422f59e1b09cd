package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// What a failure prints at most.
const (
	shownMembers = 12
	shownHistory = 200
	shownLog     = 25
)

type entry struct {
	at   time.Time
	text string
}

// Notef adds a line to the history that a failure prints.
func (c *Cluster) Notef(format string, args ...any) {
	c.story = append(c.story, entry{time.Now(), "== " + fmt.Sprintf(format, args...)})
}

func (c *Cluster) stamp(at time.Time) string {
	return fmt.Sprintf("[%9.4fs]", at.Sub(c.began).Seconds())
}

// Describe returns the history, and each member's view and log.
func (c *Cluster) Describe() string {
	var seen []entry
	for _, change := range last(c.Changes(c.began), shownHistory) {
		seen = append(seen, entry{change.At, change.String()})
	}
	for _, l := range c.Leases.All() {
		seen = append(seen, entry{l.From, fmt.Sprintf("** %s holds the lease with token %d until %s", l.Member, l.Token, c.stamp(l.Until))})
	}
	history := slices.Concat(last(c.story, shownHistory), seen)
	slices.SortStableFunc(history, func(a, b entry) int { return a.at.Compare(b.at) })

	var b strings.Builder
	fmt.Fprintf(&b, "seed %d, simulated times\n", c.opts.Seed)
	for _, e := range history {
		fmt.Fprintln(&b, c.stamp(e.at), e.text)
	}
	for _, name := range c.names[:min(len(c.names), shownMembers)] {
		m, view := c.byName[name], c.View(name)
		fmt.Fprintf(&b, "\n%s at %s, running=%t, follows %q %s\n ", name, m.Addr(), m.Running(), view.LeaderName(), view.Leader.Reason)
		for _, subject := range slices.Sorted(maps.Keys(view.Members)) {
			fmt.Fprintf(&b, " %s=%s", subject, view.Members[subject].Status)
		}
		for _, line := range last(m.Log.Lines(), shownLog) {
			fmt.Fprintf(&b, "\n  %s", strings.TrimPrefix(line, "time=2000-01-01T"))
		}
	}
	return b.String()
}

func last[T any](s []T, n int) []T { return s[max(0, len(s)-n):] }

func few(names []string) string {
	if len(names) > shownMembers {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:3], " "), len(names)-3)
	}
	return strings.Join(names, " ")
}
