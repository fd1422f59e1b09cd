package table

// What each kind of write does.

import (
	"bytes"

	"github.com/muster/muster/internal/kv/internal/wire"
)

func refused(why wire.Result_Outcome) *wire.Result { return &wire.Result{Outcome: why} }

// write gives each change a revision of its own, even within one entry. If two puts
// shared one, a compare-and-set by the first writer would not notice the second.
func (t *Table) write(w *wire.Write, holds func(lock string, token uint64) bool) *wire.Result {
	if w.Lock != "" && !holds(w.Lock, w.Token) {
		return refused(wire.Result_OUTCOME_FENCED)
	}
	old := t.Get(Key + w.Key)
	if w.IfRevision != nil && *w.IfRevision != old.GetRevision() {
		return &wire.Result{Outcome: wire.Result_OUTCOME_WRONG_REVISION, Revision: old.GetRevision()}
	}
	next := &wire.Item{Name: Key + w.Key, Value: w.Value, Flags: w.Flags, Holder: old.GetHolder(), LockIndex: old.GetLockIndex()}
	switch w.Op {
	case wire.Write_OP_PUT:
		if w.ConsulRules {
			next.LockIndex = 0
		}
		return t.put(old, next, w.ConsulRules)
	case wire.Write_OP_ACQUIRE:
		return t.acquire(old, next, w)
	case wire.Write_OP_RELEASE:
		if old == nil || old.Holder != w.SessionId {
			return refused(wire.Result_OUTCOME_HELD)
		}
		next.Holder = ""
		return t.put(old, next, false)
	case wire.Write_OP_DELETE:
		if old == nil {
			return t.delete(nil)
		}
		return t.delete([]*wire.Item{old})
	case wire.Write_OP_DELETE_PREFIX:
		return t.delete(t.live(Key + w.Key))
	case wire.Write_OP_CREATE_SESSION:
		return t.createSession(w)
	case wire.Write_OP_DESTROY_SESSION:
		t.endSession(t.Get(Session + w.SessionId))
		return &wire.Result{Revision: t.revision}
	}
	return refused(wire.Result_OUTCOME_INVALID)
}

// put refuses only what makes a full store larger.
func (t *Table) put(old, next *wire.Item, keepIfSame bool) *wire.Result {
	switch growth := size(next) - size(old); {
	case old == nil && t.keys >= MaxKeys:
		return refused(wire.Result_OUTCOME_TOO_MANY_KEYS)
	case growth > 0 && t.bytes+growth > MaxBytes:
		return refused(wire.Result_OUTCOME_TOO_MANY_BYTES)
	case keepIfSame && old != nil && old.Flags == next.Flags && old.Holder == next.Holder && old.LockIndex == next.LockIndex && bytes.Equal(old.Value, next.Value):
		return &wire.Result{Revision: old.Revision}
	}
	t.revision++
	if next.Revision, next.Created = t.revision, old.GetCreated(); old == nil {
		next.Created = t.revision
	}
	t.set(next)
	return &wire.Result{Revision: t.revision}
}

func (t *Table) live(prefix string) (found []*wire.Item) {
	t.Under(prefix, func(item *wire.Item) bool {
		if !item.Deleted {
			found = append(found, item)
		}
		return true
	})
	return found
}

func (t *Table) delete(keys []*wire.Item) *wire.Result {
	if len(keys) > 0 {
		t.revision++
	}
	for _, key := range keys {
		t.bury(key.Name)
	}
	return &wire.Result{Revision: t.revision, Deleted: uint32(len(keys))}
}

func (t *Table) acquire(old, next *wire.Item, w *wire.Write) *wire.Result {
	switch {
	case t.Get(Delay+w.Key) != nil:
		return refused(wire.Result_OUTCOME_HELD)
	case t.Get(Session+w.SessionId) == nil:
		return refused(wire.Result_OUTCOME_NO_SESSION)
	case next.Holder == w.SessionId:
	case next.Holder != "":
		return refused(wire.Result_OUTCOME_HELD)
	case t.delays >= MaxKeys: // Each key that is held may leave one more.
		return refused(wire.Result_OUTCOME_TOO_MANY_KEYS)
	default:
		next.Holder, next.LockIndex = w.SessionId, next.LockIndex+1
	}
	return t.put(old, next, w.ConsulRules)
}

func (t *Table) createSession(w *wire.Write) *wire.Result {
	switch {
	case w.Session == nil || w.SessionId == "" || t.Get(Session+w.SessionId) != nil:
		return refused(wire.Result_OUTCOME_INVALID)
	case t.sessions >= MaxSessions:
		return refused(wire.Result_OUTCOME_TOO_MANY_SESSIONS)
	}
	t.revision++
	t.set(&wire.Item{Name: Session + w.SessionId, Revision: t.revision, Session: w.Session})
	return &wire.Result{Revision: t.revision}
}

// endSession frees or deletes the session's keys. Its client may still be at work, so
// nobody may acquire them during its lock delay. The delay is in the table, and not
// only on the leader, so that a change of leader does not cut it short.
func (t *Table) endSession(session *wire.Item) {
	if session == nil {
		return
	}
	t.revision++
	t.bury(session.Name)
	id := session.Name[1:]
	var held []*wire.Item
	t.byHolder.AscendRange(&wire.Item{Holder: id}, &wire.Item{Holder: id + "\x00"}, func(key *wire.Item) bool {
		held = append(held, key)
		return true
	})
	for _, key := range held {
		if session.Session.GetDeletesKeys() {
			t.bury(key.Name)
		} else {
			t.set(&wire.Item{Name: key.Name, Revision: t.revision, Value: key.Value, Flags: key.Flags, Created: key.Created, LockIndex: key.LockIndex})
		}
		if delay := session.Session.GetLockDelayNs(); delay > 0 {
			t.set(&wire.Item{Name: Delay + key.Name[1:], Revision: t.revision, DelayNs: delay})
		}
	}
}

// expire ends a session or a delay, unless it has been replaced since the leader timed it.
func (t *Table) expire(which *wire.Item) {
	switch item := t.Get(which.Name); {
	case item == nil || item.Revision != which.Revision:
	case item.Session != nil:
		t.endSession(item)
	case item.DelayNs > 0:
		t.drop(item)
	}
}
