package runner

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/report"
	"github.com/muster/muster/testnet/internal/scenario"
)

// Result is what happened in a run.
type Result struct {
	// Violations is empty if the run passed. They are in order of time.
	Violations []Violation
	Report     report.Run
	// Logs holds the last lines of each member's programs.
	Logs map[string][]string
	// Writes to the fenced register that stands for a leader's database.
	Acknowledged, Refused int
	// Store counts the calls to muster's own store.
	Store check.Tally
}

// Violation is a broken promise, at a time counted from the start.
type Violation struct {
	At               time.Duration
	Checker, Message string
}

func (v Violation) String() string {
	return fmt.Sprintf("%.3fs %s: %s", v.At.Seconds(), v.Checker, v.Message)
}

// Close judges the run, and removes its processes and its network.
func (c *Cluster) Close() (Result, error) {
	c.noticeExits()
	c.judgeVacancy()
	result := Result{Logs: map[string][]string{}}
	result.Acknowledged, result.Refused = c.store.Writes()
	for name, m := range c.members {
		result.Logs[name] = m.log()
	}
	for _, d := range c.damage {
		c.events[d.event].Until = time.Since(c.began)
	}
	var ofStore []check.Violation
	result.Store, ofStore = c.judgeCalls()
	// In simulated time, a step that waits for a new holder follows it at the same
	// instant. So the holdings come first, and keep that place among equal times.
	events := slices.Concat(c.leasesHeld(), c.addressMoves(), c.events, c.observed())
	found := slices.Concat(c.violations, c.leases.Violations(), c.locks.Violations(), c.addresses.Violations(), c.falseFailures(), c.store.Violations(), ofStore)
	slices.SortStableFunc(found, func(a, b check.Violation) int { return a.At.Compare(b.At) })
	for _, v := range found {
		result.Violations = append(result.Violations, Violation{v.At.Sub(c.began), v.Checker, v.Message})
		e := report.Event{At: v.At.Sub(c.began), Kind: report.Violation, Text: v.Checker + ": " + v.Message, Checker: v.Checker, Summary: check.Summary(v.Checker)}
		if v.Member != "" {
			e.Members = []string{v.Member}
		}
		events = append(events, e)
	}
	result.Report = report.Run{
		Title: filepath.Base(c.scenario.File), Network: string(c.opts.Network), Simulated: c.opts.Network == scenario.Memory,
		Seed: c.opts.Seed, Members: c.names, Duration: time.Since(c.began), Events: events,
	}
	var err error
	for _, name := range c.names {
		if h, ok := c.members[name].host.(*realHost); ok && err == nil {
			err = h.programFault()
		}
	}
	err = errors.Join(err, c.network.close())
	c.observers.Wait()
	return result, err
}

// observed turns the members' beliefs into events of the report.
func (c *Cluster) observed() []report.Event {
	var events []report.Event
	for _, change := range c.recorder.Changes(c.began) {
		e := report.Event{At: change.At.Sub(c.began), Observer: change.Observer, Kind: report.Status, Member: change.Member.Name}
		switch change.Type {
		case api.EventMember:
			e.Status, e.Cause = change.Member.Status, change.Member.Cause
		case api.EventForget:
		case api.EventLeader:
			e.Kind, e.Member, e.Token = report.Leader, check.View{Leader: change.Leader}.LeaderName(), change.Leader.Token
		default:
			continue
		}
		events = append(events, e)
	}
	return events
}

func (c *Cluster) leasesHeld() (events []report.Event) {
	for _, l := range c.leases.All() {
		events = append(events, report.Event{At: l.From.Sub(c.began), Until: l.Until.Sub(c.began), Kind: report.Lease, Member: l.Member, Token: l.Token})
	}
	return events
}
