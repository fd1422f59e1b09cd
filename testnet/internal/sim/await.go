package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/watch"
)

// recheckEvery is how often Await tests a condition when no view changes.
const recheckEvery = 50 * time.Millisecond

// Await lets time pass until unmet returns nil, and returns how long that took.
// The time is exact for a condition on views. After `within` it fails the test
// with the last error.
func (c *Cluster) Await(within time.Duration, unmet func() error) time.Duration {
	c.t.Helper()
	start := time.Now()
	for {
		err := unmet()
		left := within - time.Since(start)
		if err == nil {
			return time.Since(start)
		}
		if left <= 0 {
			c.t.Fatalf("%s after %v: %v", c.stamp(time.Now()), within, err)
		}
		select {
		case <-c.Changed():
		case <-time.After(min(left, recheckEvery)):
		}
	}
}

// AwaitStatus waits until the observers list subject with a status. With no
// observers, it asks every other member that is up.
func (c *Cluster) AwaitStatus(within time.Duration, subject string, status api.MemberStatus, observers ...string) time.Duration {
	c.t.Helper()
	if len(observers) == 0 {
		observers = c.everyObserver(subject)
	}
	return c.Await(within, func() error {
		for _, observer := range observers {
			if got := c.Member(observer, subject).Status; got != status {
				return fmt.Errorf("%s lists %s as %q, want %s", observer, subject, got, status)
			}
		}
		return nil
	})
}

// everyObserver is Up, but fails the test if that is nobody, since any condition on views would then hold.
func (c *Cluster) everyObserver(except ...string) []string {
	c.t.Helper()
	up := c.Up(except...)
	if len(up) == 0 {
		c.t.Fatalf("%s: no member is up to be asked", c.stamp(time.Now()))
	}
	return up
}

// AwaitLeader waits until one of the members holds the lease, and returns it.
// With no members given, any that is up will do.
func (c *Cluster) AwaitLeader(within time.Duration, among ...string) string {
	c.t.Helper()
	if len(among) == 0 {
		among = c.Up()
	}
	var held check.Lease
	c.Await(within, func() (err error) {
		held, err = c.leaseAmong(among)
		return err
	})
	return held.Member
}

func (c *Cluster) leaseAmong(names []string) (check.Lease, error) {
	if len(names) == 0 {
		return check.Lease{}, errors.New("no member is up")
	}
	held, ok := c.Host(names[0]).Leases.Current(time.Now())
	if !ok || !slices.Contains(names, held.Member) {
		return held, fmt.Errorf("none of %s holds the lease", few(names))
	}
	return held, nil
}

// AwaitViews waits until the members list exactly one another as alive. With
// no members given, it means all that are up. It is not for a Lean cluster.
func (c *Cluster) AwaitViews(within time.Duration, names ...string) time.Duration {
	c.t.Helper()
	if len(names) == 0 {
		names = c.everyObserver()
	}
	return c.Await(within, func() error { return check.EqualViews(c.Views(names...)) })
}

// AwaitSettled is AwaitViews, with all following one leader, which it returns.
func (c *Cluster) AwaitSettled(within time.Duration, names ...string) string {
	c.t.Helper()
	if len(names) == 0 {
		names = c.Up()
	}
	var held check.Lease
	c.Await(within, func() (err error) {
		views := c.Views(names...)
		if err := check.EqualViews(views); err != nil {
			return err
		}
		if held, err = c.leaseAmong(names); err != nil {
			return err
		}
		return check.OneLeader(views, held)
	})
	return held.Member
}

// AwaitExit waits for an agent to exit by itself with an error, and returns it.
func (c *Cluster) AwaitExit(within time.Duration, name string) error {
	c.t.Helper()
	m := c.tested(name)
	c.Await(within, func() error {
		if m.Err() == nil {
			return fmt.Errorf("%s has not exited with an error", name)
		}
		return nil
	})
	m.mayExit = true
	return m.Err()
}

// Status asks a member for its status.
func (c *Cluster) Status(name string) api.Status {
	c.t.Helper()
	status, err := c.Host(name).Client.Status(c.t.Context())
	if err != nil {
		c.t.Fatalf("status of %s: %v", name, err)
	}
	return status
}

// Became returns the changes, from a time on, in which any observer gave any
// member one of the statuses.
func (c *Cluster) Became(since time.Time, statuses ...api.MemberStatus) []watch.Change {
	var found []watch.Change
	for _, change := range c.Changes(since) {
		if slices.ContainsFunc(statuses, change.Became) {
			found = append(found, change)
		}
	}
	return found
}
