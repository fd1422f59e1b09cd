package leader

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/muster/muster/internal/timings"
	"github.com/muster/muster/leader/internal/lock"
	"github.com/muster/muster/leader/internal/wire"
	"github.com/muster/muster/leader/internal/words"
)

const (
	defaultTTL  = timings.DefaultTTL
	maxLockWait = time.Hour
)

// encodeLock checks a request, and puts it in the form that the leader reads.
func encodeLock(r LockRequest, lease time.Duration) (*wire.LockCall, error) {
	// A stray space in one host's script must not give it a lock or key of its own.
	r.Name, r.Once = strings.TrimSpace(r.Name), cmp.Or(strings.TrimSpace(r.Once), r.Once)
	if err := lock.CheckText("a session", r.Session); err != nil {
		return nil, err
	}
	c := &wire.LockCall{Name: r.Name, Session: lock.HashSession(r.Session), Options: encodeLockOptions(r.Options)}
	switch r.Op {
	case LockAcquire:
		if r.Wait < 0 || r.Wait > maxLockWait {
			return nil, fmt.Errorf("one request may wait for up to %v, not %v", maxLockWait, r.Wait)
		}
		c.Op, c.Once, c.Retry, c.OverdueNs = wire.LockCall_OP_ACQUIRE, r.Once, r.Retry, int64(r.Overdue)
		c.TtlNs = int64(cmp.Or(r.TTL, max(defaultTTL, lock.MinTTL(lease))))
	case LockRenew:
		c.Op, c.Token = wire.LockCall_OP_RENEW, r.Token
	case LockWithdraw:
		c.Op, c.Standby = wire.LockCall_OP_WITHDRAW, shortText(r.Standby)
	case LockRelease:
		c.Op, c.Token = wire.LockCall_OP_RELEASE, r.Token
		c.End = &wire.LockEnd{Outcome: cmp.Or(shortText(r.Outcome), "released"), Unstarted: r.Unstarted}
		if !r.Ended.IsZero() {
			c.End.EndedUnixMs = r.Ended.UnixMilli()
		}
	}
	return c, lock.Check(c, lease)
}

// encodeLockOptions returns nil if none is set.
func encodeLockOptions(o LockOptions) *wire.LockOptions {
	if o.Priority == 0 && !o.Preempt && !o.Yield {
		return nil
	}
	out := &wire.LockOptions{Priority: o.Priority, Yield: o.Yield}
	if o.Preempt {
		out.PreemptNs = new(int64(o.PreemptAfter))
	}
	return out
}

// shortText trims rather than refuses, since a release or a withdrawal must not fail over its wording.
func shortText(s string) string {
	s = strings.Join(strings.FieldsFunc(words.Text(s), unicode.IsControl), " ")
	return strings.ToValidUTF8(s[:min(len(s), lock.MaxText)], "")
}

var lockStates = map[wire.LockResult_State]LockState{
	wire.LockResult_STATE_HELD: LockHeld, wire.LockResult_STATE_WAITING: LockWaiting, wire.LockResult_STATE_SKIPPED: LockSkipped,
	wire.LockResult_STATE_LOST: LockLost, wire.LockResult_STATE_FREE: LockFree,
}

func lockReply(o lock.Outcome) Reply {
	r := o.Result
	state := lockStates[r.State]
	return Reply{
		OK: state != 0, Invalid: r.State == wire.LockResult_STATE_INVALID, Message: r.Reason,
		Grant: Grant{State: state, Token: r.Token, ValidFor: time.Duration(r.ValidNs), LetGo: r.LetGo, Accepted: o.Accepted},
	}
}

// holdersOf returns nil only for a nil table.
func holdersOf(table *wire.LockTable) []LockHolder {
	if table == nil {
		return nil
	}
	holders := make([]LockHolder, len(table.Locks))
	for i, l := range table.Locks {
		holders[i] = holderOf(l)
	}
	return holders
}

func holderOf(l *wire.Lock) LockHolder {
	return LockHolder{Lock: l.Name, ID: l.Grant.GetMember(), Member: l.Grant.GetMemberName(), Token: l.Grant.GetToken()}
}

func locksOf(list []*wire.Lock) (locks []Lock) {
	for _, l := range list {
		out := Lock{LockHolder: holderOf(l), TTL: time.Duration(l.Grant.GetTtlNs()), Waiters: l.Waiters, LetGo: l.LetGo, MovingFrom: l.MovingFrom}
		for _, s := range l.Standby {
			out.Standby = append(out.Standby, LockStandby{s.Member, s.Reason})
		}
		out.Once, out.Began, out.Overdue = l.Grant.GetOnce(), timeOfDay(l.Grant.GetBeganUnixMs()), time.Duration(l.Grant.GetOverdueNs())
		if l.Last.GetGrant() != nil {
			out.Last = new(runOf(l.Last))
		}
		for _, r := range l.Earlier {
			out.Earlier = append(out.Earlier, runOf(r))
		}
		locks = append(locks, out)
	}
	return locks
}

func runOf(r *wire.LockRun) LockRun {
	g, end := r.GetGrant(), r.GetEnd()
	return LockRun{
		Member: g.GetMemberName(), Token: g.GetToken(), Outcome: end.GetOutcome(), Once: lock.KeyOf(g),
		Began: timeOfDay(g.GetBeganUnixMs()), Ended: timeOfDay(end.GetEndedUnixMs()),
		Retry: g.GetRetryOf() != "", Unstarted: end.GetUnstarted(), Overdue: time.Duration(g.GetOverdueNs()),
	}
}

func timeOfDay(unixMS int64) time.Time {
	if unixMS == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMS).UTC()
}
