package lock

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/problem"
	"github.com/muster/muster/leader/internal/lease"
	"github.com/muster/muster/leader/internal/relay"
	"github.com/muster/muster/leader/internal/wire"
)

const (
	// WaiterLife is how long a waiter keeps its place without asking again.
	WaiterLife = 2 * time.Second
	// MaxWaiters is the length of one lock's queue.
	MaxWaiters = 1024
	// A withdrawal or release is remembered, so that a late copy of an acquire is not queued again.
	withdrawalLife = 30 * time.Second
	maxWithdrawals = 1 << 16

	heldByAnother = "another program holds the lock"
)

// Caller is a member, and the relay that its call came through.
type Caller struct {
	Route relay.Route
	Name  string
}

// Result is an answer on its way to a member.
type Result struct {
	To     relay.Route
	Result *wire.LockResult
}

// Server serves the locks for one leader in one term. Its methods may be called
// only while that leader holds the lease and has applied all that is committed.
type Server struct {
	table    *wire.LockTable
	lease    time.Duration
	leaseEnd time.Time
	members  Members
	// began is when this leader took the locks over, with empty queues.
	began       time.Time
	handingOver bool
	standby     standbyList
	entries     map[string]*entry
	withdrawals map[sessionKey]withdrawal
	// dirty need a decision, and proposed await their commit.
	dirty, proposed []*entry
	sweepAt         time.Time
	results         []Result
}

// entry is the leader's memory of a lock that is held or wanted.
type entry struct {
	name    string
	expires time.Time
	// started is false only if no renewal of this grant was ever answered. Its
	// holder has then never been allowed to act.
	started bool
	// options are those of the grant's last renewal, if that had any.
	options *wire.LockOptions
	// ending is set from the moment that the grant's end is decided. It stops
	// renewals, since one that was answered while the end was being committed would
	// run on into the next holder's time.
	ending *wire.LockEnd
	// index is the log entry in flight, and grantee the waiter that it grants to.
	index   uint64
	grantee *waiter
	// waiters is sorted by priority, and then by how long each has waited.
	waiters []*waiter
	// parked calls are handled again after the next commit.
	parked []waiter
	dirty  bool
}

type waiter struct {
	from           Caller
	call           *wire.LockCall
	since, askedAt time.Time
	// steadySince is since when this leader has known the waiter to be able to
	// take over. since will not do for that: it runs on while a host is cut off.
	steadySince time.Time
	told        bool
}

type sessionKey struct{ lock, session string }

type withdrawal struct {
	call    uint64
	final   bool
	expires time.Time
}

// NewServer takes over the locks, for a leader that has just gained the lease.
//
// It does not know when the old leader last renewed each lock, so it must wait
// before it gives one away. With a 5 s TTL and an 800 ms lease it waits 4.36 s,
// the unspent part of the TTL. That is enough: renew never promises a holder more
// than that beyond the end of its leader's lease, and every earlier lease is over.
func NewServer(now time.Time, table *wire.LockTable, lease time.Duration, members Members) *Server {
	s := &Server{
		table: table, lease: lease, members: members, began: now,
		entries: map[string]*entry{}, withdrawals: map[sessionKey]withdrawal{}, standby: standbyList{},
	}
	for _, l := range table.Locks {
		if l.Grant != nil {
			e := &entry{name: l.Name, started: true, expires: now.Add(unspent(l.Grant))}
			s.entries[l.Name] = e
			s.sweepBy(e.expires)
		}
	}
	return s
}

// spent is the part of a TTL that a new leader need not wait out. A lease in
// good health has more than this to go, so renewals are then for the whole TTL.
func spent(lease time.Duration) time.Duration { return lease * 4 / 5 }

func unspent(g *wire.LockGrant) time.Duration { return time.Duration(g.TtlNs - g.SpentNs) }

// LeaseEnds tells the server how far its leader's lease reaches.
func (s *Server) LeaseEnds(at time.Time) { s.leaseEnd = at }

// RestartTTLs follows a lapse of the lease, during which nobody could renew.
func (s *Server) RestartTTLs(now time.Time) {
	for _, e := range s.entries {
		if g := s.grant(e.name); g != nil {
			s.extend(now, e, g)
		}
	}
}

func (s *Server) grant(name string) *wire.LockGrant { return Find(s.table, name).GetGrant() }

func (s *Server) extend(now time.Time, e *entry, g *wire.LockGrant) {
	e.expires = now.Add(time.Duration(g.TtlNs))
	s.sweepBy(e.expires)
}

// Handle takes one call. now must be later than when its program sent it.
func (s *Server) Handle(now time.Time, from Caller, c *wire.LockCall) {
	w := waiter{from: from, call: c, askedAt: now}
	if err := Check(c, s.lease); err != nil {
		s.answer(w, wire.LockResult_STATE_INVALID, err.Error())
		return
	}
	if s.standby.note(now, from.Name, c) {
		s.sweepBy(now.Add(WaiterLife))
	}
	e, g := s.entries[c.Name], s.grant(c.Name)
	if e == nil || !bytes.Equal(g.GetSession(), c.Session) || c.Token != 0 && c.Token != g.Token {
		g = nil // From here on, g is the caller's own grant.
	}
	switch c.Op {
	case wire.LockCall_OP_ACQUIRE:
		s.acquire(now, w, e, g)
	case wire.LockCall_OP_RENEW:
		s.renew(now, w, e, g)
	default:
		s.giveUp(now, w, e, g)
	}
}

func (s *Server) renew(now time.Time, w waiter, e *entry, g *wire.LockGrant) {
	if g == nil || e.ending != nil {
		s.answer(w, wire.LockResult_STATE_LOST, "the grant has expired or was released")
		return
	}
	s.extend(now, e, g)
	if !e.started {
		e.started = true
		s.touch(e) // Those who wait with the same once-key can now be skipped.
	}
	// The next leader may start as soon as this lease ends, and then waits only for
	// the unspent part of the TTL. So no renewal may reach further than that.
	valid := min(time.Duration(g.TtlNs), s.leaseEnd.Sub(now)+unspent(g))
	r := s.held(w, g)
	r.ValidNs = int64(lease.Usable(valid))
	// Asking is all that is done here. The holder may never hear of it, or may be slow
	// to stop, so its grant ends only as any other does: by release or expiry.
	e.options = w.call.Options
	if why := s.whyLetGo(now, e, g); !s.handingOver {
		r.LetGo = why
	}
}

func (s *Server) acquire(now time.Time, w waiter, e *entry, g *wire.LockGrant) {
	c := w.call
	bye, left := s.withdrawals[sessionKey{c.Name, string(c.Session)}]
	switch {
	case g != nil && e.ending == nil:
		s.held(w, g)
	case g != nil || bye.final || bytes.Equal(Find(s.table, c.Name).GetLast().GetGrant().GetSession(), c.Session):
		s.answer(w, wire.LockResult_STATE_LOST, "this session has expired or was released: ask with a new one")
	case left && bye.call-c.Id < 1<<32: // It was sent before the withdrawal.
	case e == nil && len(s.entries) >= MaxLocks:
		s.answer(w, wire.LockResult_STATE_REFUSED, fmt.Sprintf("%d locks are in use, "+problem.AtLimit, MaxLocks))
	default:
		if e == nil {
			e = &entry{name: c.Name}
			s.entries[c.Name] = e
		}
		s.enqueue(now, w, e)
	}
}

func (s *Server) enqueue(now time.Time, w waiter, e *entry) {
	s.touch(e)
	s.sweepBy(now.Add(WaiterLife))
	w.since, w.steadySince = now.Add(-time.Duration(max(0, w.call.WaitedNs))), now
	if i := slices.IndexFunc(e.waiters, w.sameSession); i >= 0 {
		old := e.waiters[i]
		if old.call.Id-w.call.Id-1 < 1<<32 { // It is a late copy of an earlier call.
			return
		}
		if w.since = old.since; s.able(now, old) {
			w.steadySince = old.steadySince
		}
		moved := old.priority() != w.priority()
		if *old = w; moved {
			slices.SortStableFunc(e.waiters, compareWaiters)
		}
		return
	}
	if len(e.waiters) >= MaxWaiters {
		s.answer(w, wire.LockResult_STATE_REFUSED, fmt.Sprintf("%d programs wait for this lock, "+problem.AtLimit, MaxWaiters))
		return
	}
	i := len(e.waiters)
	for i > 0 && compareWaiters(e.waiters[i-1], &w) > 0 {
		i--
	}
	e.waiters = slices.Insert(e.waiters, i, &w)
}

func (w waiter) sameSession(other *waiter) bool {
	return bytes.Equal(w.call.Session, other.call.Session)
}

// giveUp handles a withdrawal or a release.
func (s *Server) giveUp(now time.Time, w waiter, e *entry, g *wire.LockGrant) {
	c, key := w.call, sessionKey{w.call.Name, string(w.call.Session)}
	release := c.Op == wire.LockCall_OP_RELEASE
	if len(s.withdrawals) < maxWithdrawals {
		s.withdrawals[key] = withdrawal{c.Id, release || s.withdrawals[key].final, now.Add(withdrawalLife)}
		s.sweepBy(now.Add(withdrawalLife))
	}
	if e == nil {
		s.answer(w, wire.LockResult_STATE_FREE, "")
		return
	}
	e.waiters = slices.DeleteFunc(e.waiters, w.sameSession)
	s.touch(e)
	if release && g != nil && e.ending == nil {
		e.ending = &wire.LockEnd{Token: g.Token, Outcome: c.End.GetOutcome(), EndedUnixMs: c.End.GetEndedUnixMs(), Unstarted: c.End.GetUnstarted()}
	}
	switch {
	case g != nil && e.ending != nil || e.grantee != nil && w.sameSession(e.grantee):
		if len(e.parked) < MaxWaiters && !slices.ContainsFunc(e.parked, func(p waiter) bool { return p.call.Id == c.Id }) {
			e.parked = append(e.parked, w)
		}
	case g != nil:
		s.held(w, g)
	default:
		s.answer(w, wire.LockResult_STATE_FREE, "")
	}
}

func (s *Server) answer(w waiter, state wire.LockResult_State, reason string) *wire.LockResult {
	r := &wire.LockResult{Id: w.call.Id, State: state, Reason: reason}
	s.results = append(s.results, Result{w.from.Route, r})
	return r
}

func (s *Server) held(w waiter, g *wire.LockGrant) *wire.LockResult {
	r := s.answer(w, wire.LockResult_STATE_HELD, "")
	r.Token = g.Token
	return r
}

// Results returns the answers since the last call.
func (s *Server) Results() []Result {
	results := s.results
	s.results = nil
	return results
}
