package lock

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/internal/outcome"
	"github.com/muster/muster/leader/internal/wire"
)

// maxBatch is how many locks one log entry may change.
const maxBatch = 128

// Deadline is when Decide is next needed; zero for never.
func (s *Server) Deadline() time.Time { return s.sweepAt }

func (s *Server) sweepBy(t time.Time) { s.sweepAt = alarm.Earliest(s.sweepAt, t) }

func (s *Server) touch(e *entry) {
	if !e.dirty {
		e.dirty, s.dirty = true, append(s.dirty, e)
	}
}

func (w *waiter) lapsed(now time.Time) bool { return now.Sub(w.askedAt) >= WaiterLife }

// sweep ends the grants that have run out, and drops what else is old.
func (s *Server) sweep(now time.Time) {
	s.sweepAt = time.Time{}
	maps.DeleteFunc(s.withdrawals, func(_ sessionKey, g withdrawal) bool { return !now.Before(g.expires) })
	if len(s.withdrawals) > 0 {
		s.sweepBy(now.Add(withdrawalLife))
	}
	if s.standby.prune(now); len(s.standby) > 0 {
		s.sweepBy(now.Add(WaiterLife))
	}
	for _, e := range s.entries {
		if len(e.waiters) > 0 {
			s.touch(e)
			s.sweepBy(now.Add(WaiterLife))
		}
		switch g := s.grant(e.name); {
		case g == nil || e.ending != nil:
		case now.Before(e.expires):
			s.sweepBy(e.expires)
		default:
			// A grant alone gives no validity, so one never renewed was never used.
			e.ending = &wire.LockEnd{Token: g.Token, Outcome: outcome.Expired, Unstarted: !e.started}
			s.touch(e)
		}
	}
	slices.SortFunc(s.dirty, func(a, b *entry) int { return cmp.Compare(a.name, b.name) })
}

// Decide ends and makes the grants that are due, and reports whether it proposed
// any. propose returns the entry's log index, or zero if it was refused.
func (s *Server) Decide(now time.Time, propose func([]*wire.LockChange) uint64) bool {
	if !s.sweepAt.IsZero() && !now.Before(s.sweepAt) {
		s.sweep(now)
	}
	var changes []*wire.LockChange
	var batch []*entry
	for len(s.dirty) > 0 && len(batch) < maxBatch {
		e := s.dirty[0]
		s.dirty, e.dirty = s.dirty[1:], false
		if e.index != 0 {
			continue // Committed touches it again.
		}
		if c := s.decide(now, e); c != nil {
			changes, batch = append(changes, c), append(batch, e)
		} else if len(e.waiters) == 0 && s.grant(e.name) == nil {
			delete(s.entries, e.name)
		}
	}
	if len(batch) == 0 {
		return false
	}
	index := propose(changes)
	for _, e := range batch {
		if e.index = index; index == 0 {
			e.grantee = nil
			s.touch(e)
		} else {
			s.proposed = append(s.proposed, e)
		}
	}
	return index != 0
}

func (s *Server) decide(now time.Time, e *entry) *wire.LockChange {
	l := Find(s.table, e.name)
	g, keys := l.GetGrant(), keysAfter(l, e.ending)
	free := g == nil || e.ending != nil
	e.waiters = slices.DeleteFunc(e.waiters, func(w *waiter) bool {
		// The holder's key may yet be given back, if it has not started.
		undecided := !free && !e.started && w.call.Once == g.Once
		switch {
		case w.lapsed(now):
			return true
		case used(keys, w.call.Once) && w.call.Retry:
			state, why := whyNoRetry(l, e.ending, w.call.Once)
			if why != "" {
				s.answer(*w, state, why)
			}
			return why != ""
		case used(keys, w.call.Once) && !undecided:
			s.answer(*w, wire.LockResult_STATE_SKIPPED, "the lock has been granted for this key before")
			return true
		}
		return false
	})
	if free {
		e.grantee = s.next(now, e, keys)
	}
	for _, w := range e.waiters {
		if w != e.grantee && !w.told {
			w.told = true
			s.answer(*w, wire.LockResult_STATE_WAITING, heldByAnother)
		}
	}
	if e.ending == nil && e.grantee == nil {
		return nil
	}
	change := &wire.LockChange{Name: e.name, End: e.ending}
	if w := e.grantee; w != nil {
		change.Grant = &wire.LockGrant{
			Session: w.call.Session, Member: w.from.Route.From, MemberName: w.from.Name,
			TtlNs: w.call.TtlNs, SpentNs: int64(spent(s.lease)), Once: w.call.Once, Options: w.call.Options, OverdueNs: w.call.OverdueNs,
		}
		if used(keys, w.call.Once) {
			change.Grant.Once, change.Grant.RetryOf = "", w.call.Once
		}
		if w.call.Retry { // It is typed by hand, and without the job's --overdue would turn that alert off.
			change.Grant.OverdueNs = cmp.Or(w.call.OverdueNs, cmp.Or(g, l.GetLast().GetGrant()).GetOverdueNs())
		}
	}
	return change
}

// Committed follows up the proposals that are now applied, and returns the locks
// that they changed. It must come before Handle whenever the log has moved.
func (s *Server) Committed(now time.Time, commit uint64) (changed []*wire.Lock) {
	for len(s.proposed) > 0 && s.proposed[0].index <= commit {
		e := s.proposed[0]
		grantee, parked := e.grantee, e.parked
		s.proposed = s.proposed[1:]
		// A grant just made has no end yet: only calls handled after this see it.
		e.index, e.grantee, e.parked, e.ending, e.options, e.started = 0, nil, nil, nil, nil, false
		if g := s.grant(e.name); g != nil && grantee != nil {
			s.extend(now, e, g)
			e.waiters = slices.DeleteFunc(e.waiters, grantee.sameSession)
			s.held(*grantee, g)
		}
		for _, w := range parked {
			s.Handle(now, w.from, w.call)
		}
		s.touch(e)
		changed = append(changed, public(e.name, Find(s.table, e.name)))
	}
	return changed
}
