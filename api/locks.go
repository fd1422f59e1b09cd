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
}

// LockRun is how a lock's last holder ended.
type LockRun struct {
	Member string `json:"member"`
	Token  uint64 `json:"token"`
	// Outcome is what the holder said as it released the lock, or "expired".
	Outcome string `json:"outcome"`
	// Once is the run's key, if it had one.
	Once  string    `json:"once,omitempty"`
	Ended time.Time `json:"ended,omitzero"`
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
}

// RenewRequest is the body of POST /v1/locks/{name}/renew.
type RenewRequest struct {
	Session string `json:"session"`
	Token   uint64 `json:"token"`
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

// Grant answers a request to acquire or renew a lock.
type Grant struct {
	State GrantState `json:"state"`
	Token uint64     `json:"token"`
	// ValidForMS is set by a renewal. Nobody else holds the lock for this long
	// after the request was sent.
	ValidForMS int64 `json:"valid_for_ms"`
	// Reason says why the lock is not held.
	Reason string `json:"reason"`
}
