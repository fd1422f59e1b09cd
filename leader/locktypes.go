package leader

import "time"

// LockOp is a kind of request about a lock.
type LockOp int

// The kinds of lock request, with the fields that each reads besides Name and Session.
const (
	// LockAcquire joins the queue, or keeps its place: TTL, Wait, Once, Retry,
	// Overdue, Options and NeedsOptions.
	LockAcquire LockOp = iota + 1
	// LockRenew is the only source of validity: Token and Options.
	LockRenew
	// LockWithdraw leaves the queue, and never releases a grant: Standby,
	// Options and NeedsOptions.
	LockWithdraw
	// LockRelease ends the session, granted or not: Token, Outcome, Ended and Unstarted.
	LockRelease
)

// LockRequest is one program's request about one lock.
type LockRequest struct {
	Op   LockOp
	Name string
	// Session is a secret that names one attempt to hold the lock. It must not
	// be used again once it has been released or lost.
	Session string
	// TTL is how long a grant outlasts its last renewal. Zero selects the default.
	TTL time.Duration
	// Wait is how long to wait in the queue before the reply says LockWaiting.
	Wait time.Duration
	// Once, if set, is a key for which the lock is granted at most once.
	Once string
	// Retry grants the lock for Once again, if the last run for that key failed. It is
	// refused whenever the leader is too old to know it.
	Retry bool
	// Overdue is kept with the run, as the time within which the next one should end.
	Overdue time.Duration
	// Token may be zero in a release, for whatever the session holds.
	Token uint64
	// Outcome and Ended, a time of day, are kept as the lock's last run. A leader
	// that knows the time of day goes by its own.
	Outcome string
	Ended   time.Time
	// Unstarted gives the Once key back, because nothing was done under it.
	Unstarted bool
	Options   LockOptions
	// NeedsOptions has the request refused if it would first go to a leader that
	// is too old to know its Options.
	NeedsOptions bool
	// Standby says why the session may not wait now, though it wants the lock. The
	// leader lists that for as long as it keeps a waiter's place.
	Standby string
}

// LockOptions say who is served first, and when a holder is asked to let go.
type LockOptions struct {
	// Priority orders the queue, the highest first.
	Priority int32
	// Preempt has the holder asked once a waiter of higher priority has waited
	// for PreemptAfter without a break.
	Preempt      bool
	PreemptAfter time.Duration
	// Yield has the holder asked when its member is drained or not ready, if a
	// waiter on a member that is neither can take over.
	Yield bool
}

// LockState is where a session stands.
type LockState int

// The states of a session.
const (
	LockHeld    LockState = iota + 1
	LockWaiting           // It should ask again, or it loses its place.
	LockSkipped           // The lock was granted for its Once key before.
	LockLost              // Its grant has expired or was released.
	LockFree              // It has withdrawn or released, as it asked.
)

// Grant answers a LockRequest.
type Grant struct {
	State LockState
	Token uint64
	// ValidFor is set by a renewal. Nobody else holds the lock for this long
	// after the program sent its request.
	ValidFor time.Duration
	// LetGo is set by a renewal if the holder should stop its work and release
	// the lock, and says why. ValidFor is no shorter for it.
	LetGo string
	// Accepted is true if the request had Options, and went to a leader that knows them.
	Accepted bool
}

// LockHolder says who holds a lock.
type LockHolder struct {
	Lock   string
	ID     uint64
	Member string
	Token  uint64
}

// Lock is all that the leader knows about a lock. Member is empty if it is free.
type Lock struct {
	LockHolder
	TTL time.Duration
	// Waiters names the members whose programs wait, the next holder first.
	Waiters []string
	Last    *LockRun
	// Earlier has runs before the last, oldest first. Unless the request named this
	// lock, it goes back only to the last one that started and was no retry.
	Earlier []LockRun
	// Once, Began and Overdue are the holder's, as in a LockRun.
	Once    string
	Began   time.Time
	Overdue time.Duration
	// LetGo says why the holder is asked to let go, if it is.
	LetGo   string
	Standby []LockStandby
	// MovingFrom names the drained or unready member that is to yield this lock,
	// until the next holder has been allowed to act.
	MovingFrom string
}

// LockStandby is a program that wants a lock, but may not wait for it now.
type LockStandby struct {
	Member, Reason string
}

// LockRun is how one of a lock's holders ended.
type LockRun struct {
	Member  string
	Token   uint64
	Outcome string
	Once    string
	// Began and Ended are zero if they are not known.
	Began, Ended time.Time
	// Retry, Unstarted and Overdue are as in a LockRequest. Retry is set only if the key had run before.
	Retry, Unstarted bool
	Overdue          time.Duration
}
