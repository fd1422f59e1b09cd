// Package view keeps the one immutable picture from which an agent answers
// every query, and turns each change to it into events and log lines.
package view

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/detector"
	"github.com/muster/muster/leader"
)

// View is never written once it is published. Its trees share most of their
// nodes with the next View's, so a change costs little in a large cluster.
type View struct {
	self     uint64
	byName   *btree.BTreeG[*Entry]
	byID     *btree.BTreeG[idEntry]
	services serviceIndex
	State    leader.State
	Health   detector.Health
	Changes  []api.LeaderChange
	// SameReadiness ends when the local member turns ready or not ready, and
	// SameHoldersKnown when the holders of locks become known or unknown.
	SameReadiness, SameHoldersKnown context.Context
	// SameLocalServices ends at any change to an instance on the local member.
	SameLocalServices context.Context
	// SameMembers ends at any change to a member or to its services.
	SameMembers context.Context
	Counts      Counts
}

// Counts tallies what this agent has seen since it started.
type Counts struct{ Leaders, Suspicions, Failures, RaftPanics, DroppedLogLines uint64 }

// Entry is one member. A stock Serf agent has no ID.
type Entry struct {
	detector.Member
	// Services is nil until a list has arrived. It may be from an earlier boot.
	Services *ServiceList
	// Since, readySince and firstSeen are by the wall clock.
	Since      time.Time
	readySince time.Time
	firstSeen  time.Time
	// skew turns the times of its evidence into wall time.
	skew time.Duration
	// account sums up the evidence, for a member that is not alive.
	account string
	history []api.Change
	// heard is the host clock's reading, in nanoseconds, at its last packet. It
	// is the one thing that changes in place: several times a second is too
	// often to publish.
	heard *atomic.Int64
}

// Heard notes a sign of life.
func (e *Entry) Heard(now time.Time) { e.heard.Store(now.UnixNano()) }

func lessByName(a, b *Entry) bool {
	return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) < 0
}

// idEntry lets a lookup by ID, which every packet needs, allocate nothing.
type idEntry struct {
	id    uint64
	entry *Entry
}

func lessByID(a, b idEntry) bool { return a.id < b.id }

// Self is the local member.
func (v *View) Self() *Entry { return v.ByID(v.self) }

// ByID returns nil for an unknown member.
func (v *View) ByID(id uint64) *Entry {
	found, _ := v.byID.Get(idEntry{id: id})
	return found.entry
}

// Agents yields every muster agent, listed or not, the local one included.
func (v *View) Agents() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		v.byID.Ascend(func(item idEntry) bool { return yield(item.entry) })
	}
}

// Entries yields every member by name, listed or not, stock Serf agents included.
func (v *View) Entries() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) { v.byName.Ascend(yield) }
}

// Others is Agents without the local member.
func (v *View) Others() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		v.byID.Ascend(func(item idEntry) bool { return item.id == v.self || yield(item.entry) })
	}
}

// Size counts the muster agents.
func (v *View) Size() int { return v.byID.Len() }

// Namesakes returns the members that use a name. There are two only from when
// a new member takes it until the old one is known to be gone.
func (v *View) Namesakes(name string) []*Entry {
	var found []*Entry
	v.byName.AscendGreaterOrEqual(&Entry{Member: detector.Member{Profile: detector.Profile{Name: name}}}, func(e *Entry) bool {
		if e.Name == name {
			found = append(found, e)
		}
		return e.Name == name
	})
	return found
}

// Named returns the member that a name stands for, or nil.
func (v *View) Named(name string) *Entry {
	if all := v.Namesakes(name); len(all) > 0 {
		return slices.MinFunc(all, v.claim)
	}
	return nil
}

// claim orders namesakes: the healthier first, and of two live ones the elder.
func (v *View) claim(a, b *Entry) int {
	rank := func(e *Entry) int {
		switch {
		case e.ID == v.self:
			return 0
		case e.Status == detector.Alive:
			return 1
		case e.Status == detector.Suspect:
			return 2
		}
		return 3
	}
	age := a.firstSeen.Compare(b.firstSeen)
	if !a.Live() {
		age = -age
	}
	return cmp.Or(rank(a)-rank(b), age)
}

// listed is Named, less a remembered member that has not been checked yet.
func (v *View) listed(name string) *Entry {
	if e := v.Named(name); e != nil && e.Status != detector.Unknown {
		return e
	}
	return nil
}

// Seat finds a member's seat among the voters and learners.
func (v *View) Seat(id uint64) (leader.Seat, bool) {
	at := slices.IndexFunc(v.State.Seats, func(s leader.Seat) bool { return s.ID == id })
	if at < 0 {
		return leader.Seat{}, false
	}
	return v.State.Seats[at], true
}

// NameOf also names a voter that is not listed.
func (v *View) NameOf(id uint64) string {
	if e := v.ByID(id); e != nil {
		return e.Name
	}
	if seat, ok := v.Seat(id); ok {
		return seat.Name
	}
	return "a member that is no longer listed"
}
