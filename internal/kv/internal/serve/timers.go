package serve

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/internal/kv/internal/table"
	"github.com/muster/muster/internal/kv/internal/wire"
	"github.com/muster/muster/internal/statemachine"
)

const (
	// MemberGrace is how long a session outlasts the member that it is tied to.
	// Consul's users count on surviving a quick restart of the agent.
	MemberGrace = 10 * time.Second
	// memberPoll is how often those members are looked at, and sweepGap the least time between two sweeps.
	memberPoll = 250 * time.Millisecond
	sweepGap   = 50 * time.Millisecond
)

// timers ends sessions and lock delays.
//
// A renewal is not in the log, so a new leader does not know when the last one was. It
// therefore starts every timer again. That is late enough: the old leader answered a
// renewal only after a majority had confirmed it, and so before this one was elected.
type timers struct {
	byName map[string]*timer
	// next is the next sweep, or zero if there is nothing to time.
	next time.Time
}

type timer struct {
	item *wire.Item
	// ends is zero for a session with no TTL, and downSince while its member is up.
	ends, downSince time.Time
	// ending is true once the end is on its way into the log.
	ending bool
}

func newTimers() timers { return timers{byName: map[string]*timer{}} }

// start runs a session for twice its TTL. Consul does so, and Patroni halves its TTL
// because of it, so ending a session sooner would give PostgreSQL two primaries. As
// with a lease, a fiftieth more covers a client whose clock is slower.
func (t *timer) start(now time.Time) {
	if span := time.Duration(2*t.item.Session.GetTtlNs() + t.item.DelayNs); span > 0 {
		t.ends = now.Add(span + span/50)
	}
}

// changed starts or drops the timer of an item, if it is a session or a delay.
func (ts *timers) changed(now time.Time, item *wire.Item) {
	switch {
	case item.Name[:1] == table.Key:
	case item.Deleted:
		delete(ts.byName, item.Name)
	case ts.byName[item.Name] == nil || ts.byName[item.Name].item.Revision != item.Revision:
		t := &timer{item: item}
		t.start(now)
		ts.byName[item.Name] = t
		ts.sweepBy(now.Add(sweepGap))
	}
}

// resync finds all that there is to time. With restart, the time so far does not count.
func (ts *timers) resync(now time.Time, in *table.Table, restart bool) {
	for name, t := range ts.byName {
		if in.Get(name) == nil {
			delete(ts.byName, name)
		} else if restart {
			t.start(now)
			t.downSince = time.Time{}
		}
	}
	for _, kind := range []string{table.Session, table.Delay} {
		in.Under(kind, func(item *wire.Item) bool {
			ts.changed(now, item)
			return true
		})
	}
}

// renew starts a session's TTL again. It reports false while the session's end is on
// its way: the answer must then wait, since that end may or may not be committed.
func (ts *timers) renew(now time.Time, name string) bool {
	t := ts.byName[name]
	if t != nil {
		t.start(now)
	}
	return t == nil || !t.ending
}

func (ts *timers) sweepBy(at time.Time) { ts.next = alarm.Earliest(ts.next, at) }

// due returns the items whose time has run out. Each is returned once.
func (ts *timers) due(now time.Time, log statemachine.Log) (expired []*wire.Item) {
	if ts.next.IsZero() || now.Before(ts.next) {
		return nil
	}
	ts.next = time.Time{}
	for name, t := range ts.byName {
		if t.ending {
			continue
		}
		t.ending = !t.ends.IsZero() && !now.Before(t.ends)
		if member := t.item.Session.GetMember(); member != 0 {
			t.ending = t.memberGone(now, log, member) || t.ending
			ts.sweepBy(now.Add(memberPoll))
		}
		if t.ending {
			expired = append(expired, &wire.Item{Name: name, Revision: t.item.Revision})
		} else if !t.ends.IsZero() {
			ts.sweepBy(now.Add(max(t.ends.Sub(now), sweepGap)))
		}
		if t.ending && t.item.Session == nil {
			delete(ts.byName, name) // The end of a delay leaves no tombstone to do this.
		}
	}
	slices.SortFunc(expired, func(a, b *wire.Item) int { return cmp.Compare(a.Name, b.Name) })
	return expired
}

func (t *timer) memberGone(now time.Time, log statemachine.Log, member uint64) bool {
	up, left := log.Member(member)
	if up {
		t.downSince = time.Time{}
	} else if t.downSince.IsZero() {
		t.downSince = now
	}
	return left || !up && now.Sub(t.downSince) >= MemberGrace
}
