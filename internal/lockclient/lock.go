// Package lockclient is a program's side of a lock: it waits for the lock, renews it
// and works out until when it is safe to act. Client.Lead and "muster run" share it.
package lockclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/internal/timings"
)

const (
	// retryPause follows a call that failed, while no lock is at stake.
	retryPause = 50 * time.Millisecond
	// maxWait is the longest that one request waits, and answerTimeout how
	// much longer the agent may take to say so.
	maxWait       = 20 * time.Second
	answerTimeout = 3 * time.Second
)

var (
	// ErrUnreachable is client.ErrUnreachable, which cannot be imported here.
	ErrUnreachable = errors.New("the agent cannot be reached")
	// ErrSkipped means that the lock has been granted for the once-key before.
	ErrSkipped = errors.New("already run")

	// ErrExpired means that the grant ended before it could be used.
	ErrExpired = errors.New(`the lock was granted, but could not be renewed; see "muster status"`)
)

// NoAgent is the cause of a wait that the agent does not answer.
const NoAgent api.WaitCause = "no-agent"

// GaveUp is the error of a wait that ran out.
type GaveUp struct {
	After  time.Duration
	Reason string
	// Cause is empty if the agent is too old to give one.
	Cause api.WaitCause
}

func (e GaveUp) Error() string { return fmt.Sprintf("gave up after %v: %s", e.After, e.Reason) }

// Agent is the part of a client.Client that locks need.
type Agent interface {
	AcquireLock(ctx context.Context, name string, req api.AcquireRequest) (api.Grant, error)
	RenewLock(ctx context.Context, name string, req api.RenewRequest) (api.Grant, error)
	ReleaseLock(ctx context.Context, name string, req api.ReleaseRequest) (api.Done, error)
	AwaitLockNotice(ctx context.Context, name string, req api.LockNoticeRequest) (api.LockNotice, error)
}

// Request says which lock to wait for.
type Request struct {
	Agent Agent
	// Now reads a clock that counts suspend and is never slewed.
	Now  func() time.Time
	Name string
	TTL  time.Duration
	Once string
	// Retry and Overdue are as in an api.AcquireRequest.
	Retry   bool
	Overdue time.Duration
	Options
	// Wait limits the wait. Nil is for ever.
	Wait *time.Duration
	// AgentTimeout is how long the agent has to answer for the first time. After
	// that, or if it is zero, Acquire outlasts the agent's absence.
	AgentTimeout time.Duration
	// Least is how long a lock must still be valid to be worth returning.
	Least time.Duration
	// Waiting, if set, is told why the lock is not held yet.
	Waiting func(reason string)
}

// Claim is all that it takes to release a lock.
type Claim struct {
	Name, Session string
	Token         uint64
}

// Lock is a lock that was granted.
type Lock struct {
	Claim
	// Deadline is from the first renewal. Keep reports the later ones.
	Deadline time.Time
	req      Request
	renewed  time.Time
	letGo    *letGo
}

// ttl paces the renewals. The agent's own default is never shorter.
func (l *Lock) ttl() time.Duration { return cmp.Or(l.req.TTL, timings.DefaultTTL) }

func (l *Lock) pace() timings.Holder { return timings.UnderLock(l.ttl()) }

// Acquire waits for a lock. If it fails, it has left the queue.
func Acquire(ctx context.Context, req Request) (*Lock, error) {
	for began := req.Now(); ; {
		l := &Lock{Claim: Claim{Name: req.Name, Session: rand.Text()}, req: req, letGo: newLetGo()}
		err := l.queue(ctx, began)
		if err == nil {
			err = l.confirm(ctx)
		}
		if err == nil {
			return l, nil
		}
		// If the release fails, the claim expires.
		released := errors.Is(err, ErrSkipped) || l.Release(req.Agent, NeverStarted) == nil
		// A grant that was not given back may have used up the once-key, which must not pass for a run.
		again := errors.Is(err, ErrExpired) && req.Once == "" || errors.Is(err, ErrLetGo) && (req.Once == "" || released)
		if !again || req.Wait != nil && req.Now().Sub(began) >= *req.Wait {
			return nil, err
		}
		req.AgentTimeout, req.Options = 0, l.req.Options
	}
}

// NeverStarted is the outcome of a holder that did nothing with its lock.
const NeverStarted = "never started"

// queue asks until the lock is granted. The first request does not wait, so
// that there is a reason to show.
func (l *Lock) queue(ctx context.Context, began time.Time) error {
	r := &l.req
	for wait := time.Duration(0); ; {
		asked := r.Now()
		grant, err := within(ctx, wait+answerTimeout, func(ctx context.Context) (api.Grant, error) {
			return r.Agent.AcquireLock(ctx, l.Name, api.AcquireRequest{
				Session: l.Session, TTLMS: ceilMS(r.TTL), WaitMS: ceilMS(wait), LockOptions: r.body(),
				Once: r.Once, Retry: r.Retry, OverdueMS: ceilMS(r.Overdue),
			})
		})
		waited := r.Now().Sub(began)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			r.AgentTimeout, r.BestEffort = 0, r.BestEffort || grant.Accepted
		case !errors.Is(err, ErrUnreachable), r.AgentTimeout > 0 && waited >= r.AgentTimeout:
			return err
		default:
			grant.Reason, grant.Cause = err.Error(), NoAgent
		}
		early := err != nil || r.Now().Sub(asked) < min(wait, retryPause)
		switch wait = maxWait; {
		case grant.State == api.GrantHeld:
			l.Token = grant.Token
			return nil
		case grant.State == api.GrantLost:
			return ErrExpired
		case grant.State == api.GrantSkipped:
			return ErrSkipped
		case r.Wait != nil && waited >= *r.Wait:
			return GaveUp{After: *r.Wait, Reason: grant.Reason, Cause: grant.Cause}
		case r.Wait != nil:
			wait = min(wait, *r.Wait-waited)
		}
		if err != nil {
			wait = 0 // An agent that is back is to be noticed within AgentTimeout.
		}
		if early {
			_ = sleep.For(ctx, retryPause)
		}
		if r.Waiting != nil {
			r.Waiting(grant.Reason)
		}
	}
}

// confirm gets the first deadline. A grant brings none, as it may have been on
// its way for any time.
func (l *Lock) confirm(ctx context.Context) error {
	for began := l.req.Now(); ctx.Err() == nil && l.req.Now().Sub(began) < l.ttl(); _ = sleep.For(ctx, l.pace().Retry) {
		switch state, deadline := l.renew(ctx); {
		case state == api.GrantLost:
			return ErrExpired
		case l.LetGoReason() != "":
			return l.letGo.err()
		case state == api.GrantHeld && deadline.Sub(l.req.Now()) > l.req.Least:
			l.Deadline = deadline
			return nil
		}
	}
	return cmp.Or(ctx.Err(), ErrExpired)
}

// renew returns no state if there was no answer. The deadline counts from
// before the request left, so no delay after that can stretch it.
func (l *Lock) renew(ctx context.Context) (api.GrantState, time.Time) {
	sent := l.req.Now()
	grant, err := within(ctx, l.ttl()/2, func(ctx context.Context) (api.Grant, error) {
		return l.req.Agent.RenewLock(ctx, l.Name, api.RenewRequest{Session: l.Session, Token: l.Token, LockOptions: l.req.body()})
	})
	if err != nil {
		return "", time.Time{}
	}
	if grant.State == api.GrantHeld {
		l.renewed = sent
		l.letGo.ask(grant.LetGo)
	}
	return grant.State, sent.Add(time.Duration(grant.ValidForMS) * time.Millisecond)
}

// Keep renews the lock and calls extend with each new deadline. It returns when
// ctx ends, or with true when the lock is known to be lost. Silence is not
// that: the caller must watch the deadline. A request to let go is not either,
// and the renewals go on while the caller stops its work.
func (l *Lock) Keep(ctx context.Context, extend func(deadline time.Time)) (lost bool) {
	ctx, stop := context.WithCancel(ctx)
	var listener sync.WaitGroup
	defer listener.Wait()
	defer stop()
	listener.Go(func() { l.awaitNotice(ctx) })
	for sleep.For(ctx, max(l.pace().Retry, l.renewEvery()-l.req.Now().Sub(l.renewed))) == nil {
		switch state, deadline := l.renew(ctx); state {
		case api.GrantHeld:
			extend(deadline)
		case api.GrantLost:
			return true
		}
	}
	return false
}

// Release passes the lock on. The work that it covered must have ended.
func (c Claim) Release(agent Agent, outcome string) error {
	timeout := answerTimeout
	if c.Token == 0 {
		timeout = time.Second
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	for {
		_, err := agent.ReleaseLock(ctx, c.Name, api.ReleaseRequest{Session: c.Session, Token: c.Token, Outcome: outcome, Unstarted: outcome == NeverStarted})
		// A place in the queue is not worth waiting for an agent to come back.
		if !errors.Is(err, ErrUnreachable) || c.Token == 0 || sleep.For(ctx, retryPause) != nil {
			return err
		}
	}
}

func within(ctx context.Context, limit time.Duration, call func(context.Context) (api.Grant, error)) (api.Grant, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return call(ctx)
}

func ceilMS(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }
