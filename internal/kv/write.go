package kv

import (
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/internal/kv/internal/ask"
	"github.com/muster/muster/internal/kv/internal/wire"
)

// Op is a kind of write.
type Op int

// The kinds, with the fields of Write that each one reads.
const (
	Put            = Op(wire.Write_OP_PUT)             // Key, Value and Flags. It ignores a session's hold, and keeps it.
	Delete         = Op(wire.Write_OP_DELETE)          // Key. That there is none is no error.
	DeletePrefix   = Op(wire.Write_OP_DELETE_PREFIX)   // Key, which may be empty.
	Acquire        = Op(wire.Write_OP_ACQUIRE)         // Those of Put, and Session.ID.
	Release        = Op(wire.Write_OP_RELEASE)         // The same.
	CreateSession  = Op(wire.Write_OP_CREATE_SESSION)  // Session, with an ID that has never been used.
	DestroySession = Op(wire.Write_OP_DESTROY_SESSION) // Session.ID. That there is none is no error.
)

// maxLockBytes is above the longest name that a lock can have.
const maxLockBytes = 1024

// Write is one change. The store keeps Value, so its caller must not change it.
type Write struct {
	Op      Op
	Key     string
	Value   []byte
	Flags   uint64
	Session Session

	// IfRevision, unless nil, must be the key's revision, or zero if there is no such key.
	IfRevision *uint64
	// Lock, unless empty, must at that place in the log be held by the grant with Token.
	Lock  string
	Token uint64
	// ConsulRules has a Put or an Acquire act as Consul's does. One that changes nothing
	// keeps the key's revision, and a Put sets the key's LockIndex back to zero.
	ConsulRules bool
}

// Result is that of a write that was applied.
type Result struct {
	Revision uint64
	Deleted  int
}

// Check refuses a write that could never succeed.
func (w Write) Check() error {
	s := w.Session
	switch {
	case len(w.Value) > MaxValueBytes:
		return Errorf(TooLarge, "the value has %d bytes, and the limit is %d (512 KiB): keep large data elsewhere, and its address here", len(w.Value), MaxValueBytes)
	case len(w.Lock) > maxLockBytes || !utf8.ValidString(w.Lock):
		return Errorf(Invalid, "%.80q is not the name of a lock", w.Lock)
	case (w.Lock == "") != (w.Token == 0):
		return Errorf(Invalid, "a fenced write needs both a lock and its token")
	case w.IfRevision != nil && w.Op == DeletePrefix:
		return Errorf(Invalid, "only one key can be deleted on condition of its revision, and not a prefix")
	case s.ID == "" && w.Op >= Acquire:
		return Errorf(Invalid, "no session is named")
	case s.TTL < 0 || s.TTL > MaxTTL || s.LockDelay < 0 || s.LockDelay > MaxLockDelay:
		return Errorf(Invalid, "a session's TTL can be up to %v, and its lock delay up to %v", MaxTTL, MaxLockDelay)
	}
	if err := checkSessionText(s.ID, s.Name, s.Node, s.TTLText); err != nil {
		return err
	}
	return checkKey(w.Key, w.Op == DeletePrefix || w.Op >= CreateSession)
}

// Write starts a write that Check has passed. done is called once, from this or a
// later Step, and must not block. The write is applied once at most.
func (p *Part) Write(now time.Time, w Write, done func(Result, error)) {
	out := &wire.Write{
		Op: wire.Write_Op(w.Op), Key: w.Key, Value: w.Value, Flags: w.Flags, IfRevision: w.IfRevision,
		Lock: w.Lock, Token: w.Token, SessionId: w.Session.ID, ConsulRules: w.ConsulRules,
	}
	if s := w.Session; w.Op == CreateSession {
		out.Session = &wire.Session{
			Name: s.Name, Node: s.Node, Member: s.Member, TtlNs: int64(s.TTL), TtlText: s.TTLText, LockDelayNs: int64(s.LockDelay), DeletesKeys: s.DeletesKeys,
		}
	}
	p.client.Write(now, out, func(o ask.Outcome) {
		if err := writeError(out, o); err != nil {
			done(Result{}, err)
		} else {
			done(Result{o.Result.Revision, int(o.Result.Deleted)}, nil)
		}
	})
}

// Unknown is the error of a write that got no answer. It must never say "failed": the
// write may be in the log, and a caller that took it for lost could do its work twice.
func Unknown(why string) error {
	return Errorf(OutcomeUnknown, "the write may or may not have been applied, because %s; read the key to find out", why)
}

func writeError(w *wire.Write, o ask.Outcome) error {
	switch {
	case o.Result != nil:
		return refusal(w, o.Result)
	case o.Sent:
		return Unknown(o.Why)
	case o.Refused:
		return Errorf(NotSwitched, "nothing was written, because %s", o.Why)
	}
	return Errorf(NoLeader, "nothing was written, because %s", o.Why)
}

func refusal(w *wire.Write, r *wire.Result) error {
	switch r.Outcome {
	case wire.Result_OUTCOME_DONE:
		return nil
	case wire.Result_OUTCOME_WRONG_REVISION:
		return wrongRevision(w, r.Revision)
	case wire.Result_OUTCOME_FENCED:
		return Errorf(Fenced, "nothing was written, because token %d does not hold the lock %q; its holder must stop", w.Token, w.Lock)
	case wire.Result_OUTCOME_HELD:
		return Errorf(Held, "%q is not this session's to take or to give up", w.Key)
	case wire.Result_OUTCOME_NO_SESSION:
		return Errorf(NoSession, "invalid session %q", w.SessionId)
	case wire.Result_OUTCOME_TOO_MANY_KEYS:
		return Errorf(Full, "the store is at its limit of %d keys: delete some first", MaxKeys)
	case wire.Result_OUTCOME_TOO_MANY_BYTES:
		return Errorf(Full, "the store would pass its limit of %d MiB of keys and values: delete some first", MaxBytes>>20)
	case wire.Result_OUTCOME_TOO_MANY_SESSIONS:
		return Errorf(Full, "the store is at its limit of %d sessions: destroy some, or give them a TTL", MaxSessions)
	case wire.Result_OUTCOME_FORGOTTEN:
		return Unknown("so many other agents have written since it was sent that the store has forgotten this one")
	case wire.Result_OUTCOME_INVALID:
	}
	return Errorf(Invalid, "the leader could make no sense of the write: upgrade it")
}

func wrongRevision(w *wire.Write, revision uint64) error {
	why := fmt.Sprintf("%q is at revision %d, not %d", w.Key, revision, w.GetIfRevision())
	if revision == 0 {
		why = fmt.Sprintf("there is no key %q", w.Key)
	} else if w.GetIfRevision() == 0 {
		why = fmt.Sprintf("%q exists already, at revision %d", w.Key, revision)
	}
	return &Error{Code: WrongRevision, Message: "nothing was changed, because " + why, Revision: revision}
}
