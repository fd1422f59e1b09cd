// Package detect_test checks the failure detector's promises on whole agents,
// in simulated time.
package detect_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/sim"
	"github.com/muster/muster/testnet/internal/watch"
)

// settled runs test on a cluster that has formed and gone quiet.
func settled(t *testing.T, members int, test func(t *testing.T, c *sim.Cluster, leader string)) {
	t.Helper()
	sim.Run(t, sim.Options{Members: members}, func(t *testing.T, c *sim.Cluster) {
		leader := c.AwaitSettled(10 * time.Second)
		time.Sleep(2 * time.Second)
		test(t, c, leader)
	})
}

func noFailures(t *testing.T, c *sim.Cluster, since time.Time) {
	t.Helper()
	for _, change := range c.Became(since, api.Failed) {
		t.Errorf("a member was failed: %v", change)
	}
}

// onlyAbout requires that no member but the named one changes status, in any
// view but its own.
func onlyAbout(t *testing.T, c *sim.Cluster, since time.Time, name string) {
	t.Helper()
	for _, change := range c.Became(since, api.Suspect, api.Failed, api.Left) {
		if change.Observer != name && change.Member.Name != name {
			t.Errorf("a healthy member was doubted: %v", change)
		}
	}
}

func sameLeader(t *testing.T, c *sim.Cluster, since time.Time) {
	t.Helper()
	for _, change := range events(c, since, api.EventLeader, "", "") {
		t.Errorf("the leader changed: %v", change)
	}
}

// events selects changes. An empty observer or subject matches all.
func events(c *sim.Cluster, since time.Time, kind api.EventType, observer, subject string) []watch.Change {
	return slices.DeleteFunc(slices.Clone(c.Changes(since)), func(change watch.Change) bool {
		return change.Type != kind || observer != "" && change.Observer != observer || subject != "" && change.Member.Name != subject
	})
}

// statuses lists those that an observer gave a member, in order.
func statuses(c *sim.Cluster, since time.Time, observer, subject string) []api.MemberStatus {
	var seen []api.MemberStatus
	for _, change := range events(c, since, api.EventMember, observer, subject) {
		if change.Member.Status != change.Was {
			seen = append(seen, change.Member.Status)
		}
	}
	return seen
}

func wantCause(t *testing.T, c *sim.Cluster, subject string, want api.Cause, observers ...string) {
	t.Helper()
	for _, observer := range observers {
		if got := c.Member(observer, subject); got.Cause != want || got.Message == "" {
			t.Errorf("%s gives %s the cause %q (%q), want %q and an account", observer, subject, got.Cause, got.Message, want)
		}
	}
}

func awaitProblem(c *sim.Cluster, within time.Duration, name, code string) (found api.Problem) {
	c.Await(within, func() error {
		problems := c.Status(name).Problems
		at := slices.IndexFunc(problems, func(p api.Problem) bool { return p.Code == code })
		if at < 0 {
			return fmt.Errorf("%s does not report %s, but %v", name, code, problems)
		}
		found = problems[at]
		return nil
	})
	return found
}

func awaitNoProblem(c *sim.Cluster, within time.Duration, name string) {
	c.Await(within, func() error {
		if problems := c.Status(name).Problems; len(problems) > 0 {
			return fmt.Errorf("%s still reports %v", name, problems)
		}
		return nil
	})
}

func why(t *testing.T, c *sim.Cluster, observer, subject string) api.MemberDetail {
	t.Helper()
	detail, err := c.Host(observer).Client.Member(t.Context(), subject)
	if err != nil {
		t.Fatal(err)
	}
	return detail
}

func members(t *testing.T, c *sim.Cluster, observer string) api.Members {
	t.Helper()
	list, err := c.Host(observer).Client.Members(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return list
}
