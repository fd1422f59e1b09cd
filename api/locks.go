package api

import "time"

// Locks is the body of GET /v1/locks.
type Locks struct {
	// Locks is sorted by name.
	Locks []Lock `json:"locks"`
}

// Lock is a named lock. In an event only Name, Holder, Addr and Token are set.
type Lock struct {
	Name string `json:"name"`
	// Holder is the member whose program holds the lock, or nil if it is free.
	Holder *string `json:"holder"`
	// Addr is the holder's gossip address.
	Addr string `json:"addr"`
	// Token is higher for each new holder, and below 2^53. It is 0 if the lock is free.
	Token uint64 `json:"token"`
	TTLMS int64  `json:"ttl_ms,omitempty"`
	// Waiters names the members whose programs wait, the next holder first.
	Waiters []string `json:"waiters,omitzero"`
	LastRun *LockRun `json:"last_run,omitempty"`
	// Reason says why the lock has no holder.
	Reason string `json:"reason,omitempty"`
	// Standby lists the programs that want the lock, but may not wait for it now.
	Standby []LockStandby `json:"standby,omitempty"`
	// LetGo says why the holder is asked to let go, if it is.
	LetGo string `json:"let_go,omitempty"`
	// Since is when the holder got the lock, and Once is its key, if it has one.
	Since time.Time `json:"since,omitzero"`
	Once  string    `json:"once,omitempty"`
	// Failed is true if the last run that started has failed. A retry that succeeds
	// does not hide the failure of a later key.
	Failed bool `json:"failed,omitempty"`
	// Due is when the next run should have ended, if the last one said.
	Due time.Time `json:"due,omitzero"`
	// Runs has up to 20 that have ended, oldest first. Only GET /v1/locks/{name} sets it.
	Runs []LockRun `json:"runs,omitzero"`
}

// LockStandby is a program that stays out of a lock's queue, because its member
// is not ready or its service is not healthy.
type LockStandby struct {
	Member string `json:"member"`
	Reason string `json:"reason"`
}

// LockSelf is the body of GET /v1/locks/{name}/self.
type LockSelf struct {
	Name string `json:"name"`
	// Self is true if a program on this member holds the lock. The rest is then set.
	Self       bool   `json:"self"`
	Token      uint64 `json:"token"`
	ValidForMS int64  `json:"valid_for_ms"`
}

// LockOptions make a lock follow health. None of them shortens a grant: they
// decide who is served next, and when a holder is asked to let go.
type LockOptions struct {
	// Service names a service of this member. The session waits only while that
	// is healthy, and is asked to let go when it is not.
	Service string `json:"service,omitempty"`
	// Priority orders the queue, the highest first.
	Priority int `json:"priority,omitempty"`
	// PreemptMS, if set, has the holder asked to let go once a waiter of higher
	// priority has waited this long.
	PreemptMS *int64 `json:"preempt_ms,omitempty"`
	// Yield has the holder asked to let go when its member is drained or not
	// ready, if another member can take over.
	Yield bool `json:"yield,omitempty"`
	// BestEffort accepts a leader that is too old for Priority, PreemptMS and
	// Yield. Without it, such a leader means that a new session is refused.
	BestEffort bool `json:"best_effort,omitempty"`
}

// LockRun is how one of a lock's holders ended. Its times are by the leader's clock.
type LockRun struct {
	Member string `json:"member"`
	Token  uint64 `json:"token"`
	// Outcome is what the holder said as it released the lock, or "expired".
	Outcome string `json:"outcome"`
	// Once is the run's key, if it had one.
	Once  string    `json:"once,omitempty"`
	Began time.Time `json:"began,omitzero"`
	Ended time.Time `json:"ended,omitzero"`
	// Failed is true if Outcome tells of a failure, so that its key may be retried.
	Failed bool `json:"failed,omitempty"`
	// Retry is true if an earlier run for the same key had failed.
	Retry bool `json:"retry,omitempty"`
}

// AcquireRequest is the body of POST /v1/locks/{name}/acquire.
type AcquireRequest struct {
	// Session is a random secret that names one attempt to hold the lock.
	// Asking again with it keeps its place in the queue.
	Session string `json:"session"`
	// TTLMS is how long the lock outlasts its last renewal. Zero selects 5 seconds.
	TTLMS int64 `json:"ttl_ms"`
	// WaitMS is how long the agent may wait for the lock before it answers.
	WaitMS int64 `json:"wait_ms"`
	// Once, if set, is a key for which the lock is granted at most once.
	Once string `json:"once"`
	// Retry grants the lock for Once again, if the last run for that key failed.
	Retry bool `json:"retry,omitempty"`
	// OverdueMS, if set, is the time after this run's end within which the next should end.
	OverdueMS int64 `json:"overdue_ms,omitempty"`
	LockOptions
}

// RenewRequest is the body of POST /v1/locks/{name}/renew.
type RenewRequest struct {
	Session string `json:"session"`
	Token   uint64 `json:"token"`
	// LockOptions repeats those of the acquire, for an agent that has restarted
	// since. If they are left out, the agent goes by what it remembers.
	LockOptions
}

// LockNoticeRequest is the body of POST /v1/locks/{name}/notice, by which a holder
// hears at once that its service has failed.
type LockNoticeRequest struct {
	Service string `json:"service"`
	// WaitMS is how long the agent may wait for a failure before it answers.
	WaitMS int64 `json:"wait_ms"`
}

// LockNotice answers a LockNoticeRequest.
type LockNotice struct {
	// LetGo is as in a Grant. It is empty if the wait ran out.
	LetGo string `json:"let_go"`
}

// ReleaseRequest is the body of POST /v1/locks/{name}/release. It also gives up
// a place in the queue.
type ReleaseRequest struct {
	Session string `json:"session"`
	// Token is 0 for a session that knows of no grant.
	Token uint64 `json:"token"`
	// Outcome is a few words for the lock's LastRun.
	Outcome string `json:"outcome"`
	// Unstarted gives the Once key back, because nothing was done under it.
	Unstarted bool `json:"unstarted"`
}

// GrantState is where a session stands.
type GrantState string

// The states of a session.
const (
	// GrantHeld sets Token.
	GrantHeld GrantState = "held"
	// GrantWaiting means that the session should ask again.
	GrantWaiting GrantState = "waiting"
	// GrantSkipped means that the lock has been granted for this Once before.
	GrantSkipped GrantState = "skipped"
	// GrantLost means that the grant has expired or was released. The next
	// attempt needs a new session.
	GrantLost GrantState = "lost"
)

// WaitCause says why a session waits. Later releases may add causes.
type WaitCause string

// The causes.
const (
	WaitHeld     WaitCause = "held"      // Another program holds the lock.
	WaitNotReady WaitCause = "not-ready" // This member is not ready, or the session's service is not healthy.
	WaitNoLeader WaitCause = "no-leader" // No leader has answered.
	WaitBusy     WaitCause = "busy"      // The agent or the leader is at a limit.
)

// Grant answers a request to acquire or renew a lock.
type Grant struct {
	State GrantState `json:"state"`
	Token uint64     `json:"token"`
	// ValidForMS is set by a renewal. Nobody else holds the lock for this long
	// after the request was sent.
	ValidForMS int64 `json:"valid_for_ms"`
	// Reason says why the lock is not held.
	Reason string `json:"reason"`
	// Cause is Reason for programs to match, with GrantWaiting. An agent of the first release sends none.
	Cause WaitCause `json:"cause,omitempty"`
	// LetGo, in the answer to a renewal, asks the holder to stop its work and then
	// release the lock, and says why. The lock is as valid as it would be otherwise.
	LetGo string `json:"let_go,omitempty"`
	// Accepted, in the answer to an acquire, means that a leader has taken the
	// session's options. Set BestEffort from then on, to outlast an older leader.
	Accepted bool `json:"accepted,omitempty"`
}
