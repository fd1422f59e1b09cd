// Package serve is the leader's side of the store. A Server lasts for one term, and
// nothing in it is needed by the next: clients repeat their calls, and timers start again.
//
// It shares its loop with the lease's renewals, so each Step does a bounded amount of work.
package serve

import (
	"time"

	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/internal/kv/internal/table"
	"github.com/muster/muster/internal/kv/internal/wire"
	"github.com/muster/muster/internal/statemachine"
)

// soon is when to go on with work that was put off.
const soon = time.Millisecond

// Caller is one run of one agent, and the way to it.
type Caller struct {
	Route  statemachine.Route
	Client uint64
}

// Answer is one message for a caller.
type Answer struct {
	To      statemachine.Route
	Answers *wire.Answers
}

// Server answers the calls of all members.
type Server struct {
	lease time.Duration
	// empty stands in for the table until the store is switched on.
	empty *table.Table
	// gains is the count of the lease's beginnings at which the timers were started, and
	// seen the revision and the floor that the watches and the timers have been told of.
	gains           int
	seen, seenFloor uint64

	preparing preparing
	writes    writes
	reads     reads
	watches   watches
	timers    timers
	out       outbox
}

// New returns the server of a new term.
func New(lease time.Duration) *Server {
	return &Server{
		lease: lease, empty: table.New(), preparing: preparing{timeout: max(lease/2, 2*PrepareEvery)},
		writes: newWrites(), watches: newWatches(), timers: newTimers(),
	}
}

// Receive keeps calls for the next Step. Beyond its limits it drops them, and they come again.
func (s *Server) Receive(now time.Time, from statemachine.Route, calls *wire.Calls) {
	caller := Caller{from, calls.GetWrites().GetClient()}
	if calls.Prepare {
		s.preparing.add(now, caller)
	}
	s.writes.add(caller, calls.Writes)
	for _, r := range calls.Reads {
		if q := (query{caller, r, now.Add(3 * WatchEvery(s.lease))}); !r.Wait || !s.watches.extend(q) {
			s.reads.add(q)
		}
	}
}

// WatchEvery is how often a client repeats a read that waits, and the longest that it leaves any call.
func WatchEvery(lease time.Duration) time.Duration { return max(time.Second, lease) }

// Step does what is due, and returns the answers and when it is next needed.
func (s *Server) Step(now time.Time, log statemachine.Log) (answers []Answer, next time.Time) {
	held, gains := log.Lease()
	if !held {
		return nil, time.Time{} // A renewal brings the next Step.
	}
	t, on := log.State().(*table.Table)
	if !on {
		t = s.empty
		t.Rebase(log.Base()) // A recovery may have lost a whole store, which its watchers must see as a change.
	}
	s.follow(now, t, gains)
	if s.preparing.answer(now, log, &s.out) {
		next = now.Add(switchPoll)
	}
	if on {
		s.writes.answer(t, log.Commit(), &s.out)
		s.writes.propose(log, s.timers.due(now, log))
	} else {
		s.writes.turnAway(&s.out)
	}
	s.reads.confirm(log)
	if s.serveReads(now, t) {
		next = now.Add(soon)
	}
	s.watches.expire(now)
	var revision uint64
	if on {
		revision = t.Revision()
	}
	return s.out.take(revision), alarm.Earliest(next, s.timers.next)
}

// follow tells the watches and the timers what has changed.
func (s *Server) follow(now time.Time, t *table.Table, gains int) {
	if gains != s.gains || t.Floor() > s.seen {
		// Without the lease no renewal was answered, so nobody is to blame for the time lost.
		s.timers.resync(now, t, gains != s.gains)
		s.gains = gains
	}
	if t.Floor() != s.seenFloor {
		s.watches.wakeAll(s.seen, s.reads.resume)
	}
	if t.Revision() != s.seen && s.seen != 0 {
		t.Since(s.seen, func(item *wire.Item) bool {
			s.watches.wake(item.Name, s.seen, s.reads.resume)
			s.timers.changed(now, item)
			return true
		})
	}
	s.seen, s.seenFloor = t.Revision(), t.Floor()
}

// serveReads reports whether it has left some for the next Step.
func (s *Server) serveReads(now time.Time, t *table.Table) bool {
	var later []query
	for spent := 0; len(s.reads.ready) > 0 && spent < 4*table.PageBytes; {
		q := s.reads.take()
		if q.Renew && !s.timers.renew(now, q.Name) {
			later = append(later, q)
			continue
		}
		if q.Wait && q.Since.GetClean() > t.Revision() {
			// The client has seen more than this leader has, which may have been deposed.
			q.Read = &wire.Read{Id: q.Id, Name: q.Name, Exact: q.Exact, Since: q.Since}
			s.reads.add(q)
			continue
		}
		page, cost := t.Page(q.Read)
		if spent += cost; q.Wait && !page.Afresh && len(page.Items) == 0 {
			s.watches.park(q)
			continue
		}
		answers := s.out.to(q.Caller, cost)
		answers.Pages = append(answers.Pages, page)
	}
	more := len(s.reads.ready) > 0 || len(s.reads.asked) == 0 && len(s.reads.arrived) > 0
	s.reads.ready = append(s.reads.ready, later...) // The commit that they wait for brings a Step.
	return more
}
