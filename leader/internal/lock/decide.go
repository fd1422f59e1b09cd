package lock

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/leader/internal/wire"
)

// maxBatch is how many locks one log entry may change.
const maxBatch = 128

// Deadline is when Decide is next needed; zero for never.
func (d *Desk) Deadline() time.Time { return d.sweepAt }

func (d *Desk) sweepBy(t time.Time) {
	if d.sweepAt.IsZero() || t.Before(d.sweepAt) {
		d.sweepAt = t
	}
}

func (d *Desk) touch(e *entry) {
	if !e.dirty {
		e.dirty, d.dirty = true, append(d.dirty, e)
	}
}

func (w *waiter) lapsed(now time.Time) bool { return now.Sub(w.askedAt) >= WaiterLife }

// sweep ends the grants that have run out, and drops what else is old.
func (d *Desk) sweep(now time.Time) {
	d.sweepAt = time.Time{}
	maps.DeleteFunc(d.goodbyes, func(_ sessionKey, g goodbye) bool { return !now.Before(g.expires) })
	if len(d.goodbyes) > 0 {
		d.sweepBy(now.Add(goodbyeLife))
	}
	for _, e := range d.entries {
		if len(e.waiters) > 0 {
			d.touch(e)
			d.sweepBy(now.Add(WaiterLife))
		}
		switch g := d.grant(e.name); {
		case g == nil || e.ending != nil:
		case now.Before(e.expires):
			d.sweepBy(e.expires)
		default:
			// A grant alone gives no validity, so one never renewed was never used.
			e.ending = &wire.LockEnd{Token: g.Token, Outcome: "expired", Unstarted: !e.started}
			d.touch(e)
		}
	}
	slices.SortFunc(d.dirty, func(a, b *entry) int { return cmp.Compare(a.name, b.name) })
}

// Decide ends and makes the grants that are due, and reports whether it proposed
// any. propose returns the entry's log index, or zero if it was refused.
func (d *Desk) Decide(now time.Time, alive func(id uint64) bool, propose func([]*wire.LockChange) uint64) bool {
	if !d.sweepAt.IsZero() && !now.Before(d.sweepAt) {
		d.sweep(now)
	}
	var changes []*wire.LockChange
	var batch []*entry
	for len(d.dirty) > 0 && len(batch) < maxBatch {
		e := d.dirty[0]
		d.dirty, e.dirty = d.dirty[1:], false
		if e.index != 0 {
			continue // Committed touches it again.
		}
		if c := d.decide(now, e, alive); c != nil {
			changes, batch = append(changes, c), append(batch, e)
		} else if len(e.waiters) == 0 && d.grant(e.name) == nil {
			delete(d.entries, e.name)
		}
	}
	if len(batch) == 0 {
		return false
	}
	index := propose(changes)
	for _, e := range batch {
		if e.index = index; index == 0 {
			e.heir = nil
			d.touch(e)
		} else {
			d.proposed = append(d.proposed, e)
		}
	}
	return index != 0
}

func (d *Desk) decide(now time.Time, e *entry, alive func(id uint64) bool) *wire.LockChange {
	l := Find(d.table, e.name)
	g, keys := l.GetGrant(), keysAfter(l, e.ending)
	free := g == nil || e.ending != nil
	e.waiters = slices.DeleteFunc(e.waiters, func(w *waiter) bool {
		// The holder's key may yet be given back, if it has not started.
		undecided := !free && !e.started && w.call.Once == g.Once
		switch {
		case w.lapsed(now):
			return true
		case used(keys, w.call.Once) && !undecided:
			d.answer(*w, wire.LockResult_STATE_SKIPPED, "the lock has been granted for this key before")
			return true
		case free && e.heir == nil && alive(w.from.ID):
			e.heir = w
		case !w.told:
			w.told = true
			d.answer(*w, wire.LockResult_STATE_WAITING, "another program holds the lock")
		}
		return false
	})
	if e.ending == nil && e.heir == nil {
		return nil
	}
	change := &wire.LockChange{Name: e.name, End: e.ending}
	if w := e.heir; w != nil {
		change.Grant = &wire.LockGrant{
			Session: w.call.Session, Member: w.from.ID, MemberName: w.from.Name,
			TtlNs: w.call.TtlNs, SpentNs: int64(spent(d.lease)), Once: w.call.Once,
		}
	}
	return change
}

// Committed follows up the proposals that are now applied, and returns the locks
// that they changed. It must come before Handle whenever the log has moved.
func (d *Desk) Committed(now time.Time, commit uint64) (changed []*wire.Lock) {
	for len(d.proposed) > 0 && d.proposed[0].index <= commit {
		e := d.proposed[0]
		heir, parked := e.heir, e.parked
		d.proposed = d.proposed[1:]
		// A grant just made has no end yet: only calls handled after this see it.
		e.index, e.heir, e.parked, e.ending, e.started = 0, nil, nil, nil, false
		if g := d.grant(e.name); g != nil && heir != nil {
			d.extend(now, e, g)
			e.waiters = slices.DeleteFunc(e.waiters, heir.sameSession)
			d.held(*heir, g)
		}
		for _, w := range parked {
			d.Handle(now, w.from, w.call)
		}
		d.touch(e)
		changed = append(changed, public(e.name, Find(d.table, e.name)))
	}
	return changed
}
