// Package watch follows the watch streams of many agents, and keeps what each
// believes and when it changed its mind.
package watch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/testnet/internal/check"
)

// reopenAfter is the wait before a broken stream is opened again.
const reopenAfter = 20 * time.Millisecond

// Change is one event as an observer reported it. A snapshot is split into the
// changes that it implies.
type Change struct {
	// At is when the event arrived, which on the memory network is exact.
	At       time.Time
	Observer string
	Type     api.EventType
	// Member is set for member, ready and forget events. Was is its status
	// before, or "" if the observer did not list it.
	Member api.Member
	Was    api.MemberStatus
	Leader api.Leader
	// Message is set for voter events.
	Message string
}

// Became reports whether the change gave a member this status.
func (c Change) Became(status api.MemberStatus) bool {
	return c.Type == api.EventMember && c.Member.Status == status && c.Was != status
}

func (c Change) String() string {
	switch m := c.Member; c.Type {
	case api.EventMember:
		return fmt.Sprintf("%s: %s is %s %s (boot %d, %s) %s", c.Observer, m.Name, m.Status, m.Cause, m.Boot, m.Role, m.Message)
	case api.EventReady:
		return fmt.Sprintf("%s: %s ready=%t %s", c.Observer, m.Name, m.Ready, m.Reason)
	case api.EventForget:
		return fmt.Sprintf("%s: forgot %s", c.Observer, m.Name)
	case api.EventLeader:
		if c.Leader.Leader == nil {
			return fmt.Sprintf("%s: no leader (%s)", c.Observer, c.Leader.Reason)
		}
		return fmt.Sprintf("%s: %s leads with token %d", c.Observer, *c.Leader.Leader, c.Leader.Token)
	}
	return fmt.Sprintf("%s: %s", c.Observer, c.Message)
}

// Recorder is safe for concurrent use.
type Recorder struct {
	mu       sync.Mutex
	views    map[string]*followed
	changes  []Change
	subjects []string
	changed  chan struct{}
}

type followed struct {
	check.View
	alive context.Context
}

// view is nil from the instant that a process ends, so that what a dead member
// believed never satisfies a condition.
func (r *Recorder) view(observer string) *followed {
	if v := r.views[observer]; v != nil && v.alive.Err() == nil {
		return v
	}
	return nil
}

// NewRecorder returns a recorder that follows nobody yet.
func NewRecorder() *Recorder {
	return &Recorder{views: map[string]*followed{}, changed: make(chan struct{}, 1)}
}

// Only limits what is kept from now on to these members and the leader, which
// makes a large cluster cheap to watch.
func (r *Recorder) Only(subjects ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.subjects = subjects
}

// Changed delivers a value after changes. It suits one waiter.
func (r *Recorder) Changed() <-chan struct{} { return r.changed }

// Follow records one run of one agent until ctx ends.
func (r *Recorder) Follow(ctx context.Context, observer string, c *client.Client) {
	view := &followed{check.View{Members: map[string]api.Member{}}, ctx}
	r.mu.Lock()
	if ctx.Err() == nil { // Or a later run may be there already.
		r.views[observer] = view
	}
	r.mu.Unlock()
	for ctx.Err() == nil {
		// Not of locks, which would add to the traffic that is being measured.
		for event, err := range c.Watch(ctx, api.EventMember, api.EventReady, api.EventForget, api.EventLeader, api.EventVoter) {
			if err == nil {
				r.record(observer, &view.View, event)
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(reopenAfter):
		}
	}
}

func (r *Recorder) record(observer string, view *check.View, e api.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	note := func(c Change) {
		c.At, c.Observer = time.Now(), observer
		r.changes = append(r.changes, c)
	}
	noteMember := func(kind api.EventType, m api.Member) {
		if r.subjects != nil && !slices.Contains(r.subjects, m.Name) {
			return
		}
		was := view.Members[m.Name].Status
		if kind == api.EventReady && was != m.Status {
			kind = api.EventMember
		}
		note(Change{Type: kind, Member: m, Was: was})
		if view.Members[m.Name] = m; kind == api.EventForget {
			delete(view.Members, m.Name)
		}
	}

	switch e.Type {
	case api.EventSnapshot:
		gone := maps.Clone(view.Members)
		for _, m := range e.Members {
			delete(gone, m.Name)
			noteMember(api.EventMember, m)
		}
		for _, m := range gone {
			noteMember(api.EventForget, m)
		}
	case api.EventMember, api.EventReady, api.EventForget:
		noteMember(e.Type, *e.Member)
	case api.EventVoter:
		note(Change{Type: e.Type, Message: e.Message})
	}
	if e.Leader != nil {
		view.Leader = *e.Leader
		note(Change{Type: api.EventLeader, Leader: *e.Leader})
	}
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// View returns a copy of what an observer believes. It is empty for one that is down.
func (r *Recorder) View(observer string) check.View {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := r.view(observer)
	if v == nil {
		return check.View{}
	}
	return check.View{Members: maps.Clone(v.Members), Leader: v.Leader}
}

// Views returns the views of several observers.
func (r *Recorder) Views(observers ...string) map[string]check.View {
	views := make(map[string]check.View, len(observers))
	for _, name := range observers {
		views[name] = r.View(name)
	}
	return views
}

// Member is one entry of an observer's view, or the zero Member.
func (r *Recorder) Member(observer, subject string) api.Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	if v := r.view(observer); v != nil {
		return v.Members[subject]
	}
	return api.Member{}
}

// Leads reports whether an observer takes itself for the leader.
func (r *Recorder) Leads(observer string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := r.view(observer)
	return v != nil && v.LeaderName() == observer
}

// Changes returns the changes from a time on, oldest first. Do not write to them.
func (r *Recorder) Changes(since time.Time) []Change {
	r.mu.Lock()
	defer r.mu.Unlock()
	first, _ := slices.BinarySearchFunc(r.changes, since, func(c Change, t time.Time) int { return c.At.Compare(t) })
	return slices.Clip(r.changes[first:])
}
