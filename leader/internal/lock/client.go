package lock

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/internal/problem"
	"github.com/muster/muster/leader/internal/wire"
)

const (
	// MaxCalls bounds a member's open calls of each kind, so that a crowd of
	// waiters never leaves a holder without room to renew or release.
	MaxCalls = 4096
	// batchBytes keeps a batch inside one datagram.
	batchBytes = 1000
)

// Client is any member's side of locks. It repeats its programs' calls to
// whoever holds the lease, until each is answered or has run out of time.
type Client struct {
	lease time.Duration
	rand  *rand.Rand

	lastID uint64
	calls  []*call
	// waits remembers how long each session has been asking, across its calls,
	// so that a new leader can put the queue back in order.
	waits    map[sessionKey]wait
	pruneAt  time.Time
	outcomes []Outcome
}

// Outcome ends a call. Its Result is nil if no leader answered in time.
type Outcome struct {
	Ticket uint64
	Result *wire.LockResult
	// Accepted is true if the call had options, and went to a leader that knows them.
	Accepted bool
}

// Leader is the holder of the lease. Its Term is zero if none is known.
type Leader struct {
	Term         uint64
	Name         string
	KnowsOptions bool
	KnowsRetries bool
}

type wait struct{ since, lapses time.Time }

type call struct {
	ticket  uint64
	msg     *wire.LockCall
	session sessionKey
	term    uint64
	// waitUntil ends the wait once a leader has queued the call; expires, if none has.
	since, waitUntil, expires, resendAt time.Time
	queued, ended                       bool
	needsOptions, accepted              bool
}

// NewClient returns a client with no calls.
func NewClient(lease time.Duration, rand *rand.Rand) *Client {
	return &Client{lease: lease, rand: rand}
}

// Call starts a call that has passed Check. It may wait in the queue for waitFor,
// and for a leader for timeout, if that is longer. With needsOptions it is refused
// if the first leader that it would go to does not know its options.
func (k *Client) Call(now time.Time, ticket uint64, msg *wire.LockCall, waitFor, timeout time.Duration, needsOptions bool) {
	if k.full(msg.Op) {
		k.outcomes = append(k.outcomes, Outcome{Ticket: ticket, Result: &wire.LockResult{State: wire.LockResult_STATE_REFUSED,
			Reason: fmt.Sprintf("%d such requests about locks are open on this member, "+problem.AtLimit+": try again shortly", MaxCalls)}})
		return
	}
	if k.waits == nil {
		// A random start keeps the answers to an earlier boot from matching new calls.
		k.lastID, k.waits = k.rand.Uint64(), map[sessionKey]wait{}
	}
	k.lastID++
	msg.Id = k.lastID
	c := &call{
		ticket: ticket, msg: msg, session: sessionKey{msg.Name, string(msg.Session)},
		since: now, waitUntil: now.Add(waitFor), expires: now.Add(max(timeout, waitFor)),
		needsOptions: needsOptions && msg.Options != nil,
	}
	if w, ok := k.waits[c.session]; ok && now.Before(w.lapses) {
		c.since = w.since
	}
	for _, old := range k.calls {
		switch {
		case old.ended || old.session != c.session || msg.Op == wire.LockCall_OP_RENEW:
		case old.msg.Op == wire.LockCall_OP_RELEASE && msg.Op == wire.LockCall_OP_ACQUIRE:
			// That release could overtake it, and end a grant that is in use.
			k.end(now, c, &wire.LockResult{State: wire.LockResult_STATE_LOST, Reason: "this session was released: ask with a new one"})
			return
		case old.msg.Op == wire.LockCall_OP_ACQUIRE:
			c.since = old.since
			k.end(now, old, &wire.LockResult{State: wire.LockResult_STATE_WAITING, Reason: "a later request of this session took its place"})
		}
	}
	if msg.Op == wire.LockCall_OP_WITHDRAW || msg.Op == wire.LockCall_OP_RELEASE {
		delete(k.waits, c.session)
	}
	k.calls = append(k.calls, c)
}

func (k *Client) full(op wire.LockCall_Op) bool {
	if len(k.calls) < MaxCalls {
		return false
	}
	open := 0
	for _, c := range k.calls {
		if !c.ended && c.msg.Op == op {
			open++
		}
	}
	return open >= MaxCalls
}

// Due ends the calls that have run out, and returns those to send now.
func (k *Client) Due(now time.Time, to Leader) (due []*wire.LockCall) {
	for _, c := range k.calls {
		switch {
		case c.ended:
		case c.queued && !now.Before(c.waitUntil):
			k.end(now, c, &wire.LockResult{State: wire.LockResult_STATE_WAITING, Reason: heldByAnother})
		case !now.Before(c.expires):
			k.end(now, c, nil)
		case to.Term == 0:
		case c.needsOptions && !c.accepted && !to.KnowsOptions:
			// That leader would skip the options without a word, and obey the rest.
			k.end(now, c, &wire.LockResult{State: wire.LockResult_STATE_INVALID, Reason: fmt.Sprintf(
				`the leader %s is too old for a lock's priority, preempt and yield: upgrade it, pass leadership on with "muster transfer", or leave them out`, to.Name)})
		case c.msg.Retry && !to.KnowsRetries:
			// That leader would answer that the key has run, which passes for success. So
			// unlike the options, this is refused even if an earlier leader had taken it.
			k.end(now, c, &wire.LockResult{State: wire.LockResult_STATE_INVALID, Reason: fmt.Sprintf(
				`the leader %s is too old to retry a run: upgrade it, or pass leadership on with "muster transfer"`, to.Name)})
		case c.term != to.Term || !now.Before(c.resendAt):
			c.term, c.resendAt = to.Term, now.Add(min(k.lease/4, WaiterLife/4))
			c.accepted = c.accepted || to.KnowsOptions && c.msg.Options != nil
			if c.msg.Op == wire.LockCall_OP_ACQUIRE {
				c.msg.WaitedNs = int64(now.Sub(c.since))
			}
			due = append(due, c.msg)
		}
	}
	k.calls = slices.DeleteFunc(k.calls, func(c *call) bool { return c.ended })
	if !now.Before(k.pruneAt) {
		k.pruneAt = now.Add(WaiterLife)
		maps.DeleteFunc(k.waits, func(_ sessionKey, w wait) bool { return !now.Before(w.lapses) })
	}
	return due
}

// Receive takes the leader's answers.
func (k *Client) Receive(now time.Time, results []*wire.LockResult) {
	for _, r := range results {
		// Calls are in the order of their IDs, which may wrap.
		i, found := slices.BinarySearchFunc(k.calls, r.Id, func(c *call, id uint64) int { return cmp.Compare(int64(c.msg.Id-id), 0) })
		switch {
		case !found || k.calls[i].ended:
		case r.State == wire.LockResult_STATE_WAITING && now.Before(k.calls[i].waitUntil):
			k.calls[i].queued, k.calls[i].resendAt = true, now.Add(WaiterLife/4)
		default:
			k.end(now, k.calls[i], r)
		}
	}
}

func (k *Client) end(now time.Time, c *call, r *wire.LockResult) {
	switch r.GetState() {
	case wire.LockResult_STATE_HELD, wire.LockResult_STATE_SKIPPED, wire.LockResult_STATE_LOST, wire.LockResult_STATE_FREE:
	default: // Its program will ask again.
		if c.msg.Op == wire.LockCall_OP_ACQUIRE && len(k.waits) < MaxCalls {
			k.waits[c.session] = wait{c.since, now.Add(WaiterLife)}
		}
	}
	c.ended, k.outcomes = true, append(k.outcomes, Outcome{c.ticket, r, c.accepted})
}

// Outcomes returns the calls that have ended since it was last called.
func (k *Client) Outcomes() []Outcome {
	outcomes := k.outcomes
	k.outcomes = nil
	return outcomes
}

// Deadline is when Due is next needed; zero for never.
func (k *Client) Deadline(now time.Time) (at time.Time) {
	for _, c := range k.calls {
		if !c.ended {
			at = alarm.Next(now, at, c.resendAt, c.waitUntil, c.expires)
		}
	}
	return at
}

// Batches splits calls or results into groups that each fit a datagram.
func Batches[T proto.Message](items []T) (all [][]T) {
	start, size := 0, 0
	for i, item := range items {
		n := proto.Size(item) + 3
		if size += n; size > batchBytes && i > start {
			all, start, size = append(all, items[start:i]), i, n
		}
	}
	if start < len(items) {
		all = append(all, items[start:])
	}
	return all
}
