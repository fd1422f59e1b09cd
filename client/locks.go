package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lockclient"
)

// agentTimeout is how long Lead gives an agent that is still starting.
const agentTimeout = 5 * time.Second

// ErrLockLost matches the error of a Lead whose lock ended before its function
// did. It is also the [context.Cause] of that function's context.
var ErrLockLost = lockclient.ErrLost

// ErrLetGo matches the error of a Lead whose function was told to stop because of
// [WhileHealthy], [Preempt] or [Yield], and the [context.Cause] of its context. That
// error says why, and matches [ErrLockLost] too.
var ErrLetGo = lockclient.ErrLetGo

// LeadOption changes how Lead holds its lock.
type LeadOption struct{ apply func(*lockclient.Request) }

// TTL sets how long the lock outlasts its last renewal, which is 5 seconds by
// default. A shorter one passes a dead holder's lock on sooner, and is lost in a
// shorter outage.
func TTL(ttl time.Duration) LeadOption {
	return LeadOption{func(r *lockclient.Request) { r.TTL = ttl }}
}

// WhileHealthy has Lead wait only while the named service is healthy on this
// member, and let go when it is not.
func WhileHealthy(service string) LeadOption {
	return LeadOption{func(r *lockclient.Request) { r.Service = service }}
}

// Priority serves this waiter before those with a lower one. The default is 0.
func Priority(priority int) LeadOption {
	return LeadOption{func(r *lockclient.Request) { r.Priority = priority }}
}

// Preempt lets go for a waiter of higher priority, once that has waited for this
// long without a break.
func Preempt(after time.Duration) LeadOption {
	return LeadOption{func(r *lockclient.Request) { r.Preempt = &after }}
}

// Yield lets go when this member is drained or not ready, if another can take over.
func Yield() LeadOption {
	return LeadOption{func(r *lockclient.Request) { r.Yield = true }}
}

// BestEffort accepts a leader that is too old for [Priority], [Preempt] and
// [Yield], and so ignores them. Without it, Lead is refused under such a leader.
func BestEffort() LeadOption {
	return LeadOption{func(r *lockclient.Request) { r.BestEffort = true }}
}

// Lead waits for the named lock, calls work once while it holds it, and then
// releases it. It takes its turn only while this member is ready.
//
// The context of work ends with ctx, or at the lock's deadline if no renewal
// has come by then. From the deadline on another program may hold the lock, so
// work must stop at once. No process can promise that, as it may be paused:
// send token with each write, and have the store refuse any lower than the
// highest it has seen.
//
// The context also ends when the holder is asked to let go. The lock is then
// renewed until work returns.
//
// Lead returns the error of work, which also matches [ErrLockLost] if the lock
// ended first. It fails with [ErrUnreachable] if the agent does not answer in
// the first 5 seconds; after that it outlasts the agent's restarts.
func (c *Client) Lead(ctx context.Context, name string, work func(ctx context.Context, token uint64) error, opts ...LeadOption) (err error) {
	req := lockclient.Request{Agent: c, Now: lockclient.Now, Name: name, AgentTimeout: agentTimeout}
	for _, opt := range opts {
		opt.apply(&req)
	}
	lock, err := lockclient.Acquire(ctx, req)
	if err != nil {
		return err
	}
	ctx, release := c.bind(ctx)
	defer release()
	var cause error
	held := lock.While(ctx, func(ctx context.Context) {
		err = work(ctx, lock.Token)
		cause = context.Cause(ctx)
	})
	outcome := "failed"
	switch {
	case !held && (err == nil || errors.Is(err, context.Canceled) || errors.Is(err, ErrLockLost)):
		outcome, err = "lost", ErrLockLost
	case !held:
		outcome, err = "lost", fmt.Errorf("%w: %w", ErrLockLost, err)
	case lock.LetGoReason() != "" && errors.Is(cause, ErrLetGo):
		if outcome = lockclient.LetGoOutcome(lock.LetGoReason()); err == nil || errors.Is(err, context.Canceled) || errors.Is(err, ErrLetGo) {
			err = cause
		} else {
			err = fmt.Errorf("%w: %w", cause, err)
		}
	case err == nil:
		outcome = "done"
	case ctx.Err() != nil:
		outcome = "stopped"
	}
	_ = lock.Release(c, outcome) // Failing that, it expires.
	return err
}

// Locks lists the locks with their holders, waiters and last runs. It asks the
// leader, and is refused when there is none.
func (c *Client) Locks(ctx context.Context) (api.Locks, error) {
	return call[api.Locks](ctx, c, http.MethodGet, "/v1/locks", nil)
}

// Lock returns one lock with its last 20 runs. It asks the leader. A name that the
// leader does not know is refused with status 404.
func (c *Client) Lock(ctx context.Context, name string) (api.Lock, error) {
	path, err := lockPath(name)
	if err != nil {
		return api.Lock{}, err
	}
	return call[api.Lock](ctx, c, http.MethodGet, path, nil)
}

// LockSelf says whether a program on this member holds a lock at this instant.
// If none does, the error is a [RefusedError] with status 503.
func (c *Client) LockSelf(ctx context.Context, name string) (api.LockSelf, error) {
	path, err := lockPath(name)
	if err != nil {
		return api.LockSelf{}, err
	}
	return call[api.LockSelf](ctx, c, http.MethodGet, path+"/self", nil)
}

// AcquireLock makes one request for a lock. Most programs want [Client.Lead].
func (c *Client) AcquireLock(ctx context.Context, name string, req api.AcquireRequest) (api.Grant, error) {
	grant, err := sendLock[api.Grant](ctx, c, name, "acquire", req)
	var refused *RefusedError
	if errors.As(err, &refused) && strings.Contains(refused.Message, "unknown field") {
		refused.Message = "this agent is too old for a lock's service, priority, preempt, yield, retry and overdue: upgrade and restart it, or leave them out"
	}
	return grant, err
}

// RenewLock renews a lock once. Only its answer says for how long it is safe to act.
func (c *Client) RenewLock(ctx context.Context, name string, req api.RenewRequest) (api.Grant, error) {
	return sendLock[api.Grant](ctx, c, name, "renew", req)
}

// AwaitLockNotice waits for a holder's service to fail. A renewal says so too,
// but only when the next one is due.
func (c *Client) AwaitLockNotice(ctx context.Context, name string, req api.LockNoticeRequest) (api.LockNotice, error) {
	return sendLock[api.LockNotice](ctx, c, name, "notice", req)
}

// ReleaseLock gives up a lock, or a place in its queue.
func (c *Client) ReleaseLock(ctx context.Context, name string, req api.ReleaseRequest) (api.Done, error) {
	return sendLock[api.Done](ctx, c, name, "release", req)
}

func sendLock[Answer, Request any](ctx context.Context, c *Client, name, op string, req Request) (none Answer, err error) {
	path, err := lockPath(name)
	if err != nil {
		return none, err
	}
	return send[Answer](ctx, c, http.MethodPost, path+"/"+op, req)
}

func lockPath(name string) (string, error) {
	if name == "" || name == "/" { // No path can carry these to the agent, which refuses the other bad names.
		return "", &RefusedError{StatusCode: http.StatusBadRequest, Code: api.CodeInvalid, Message: fmt.Sprintf("%q cannot name a lock; choose another name", name)}
	}
	return "/v1/locks/" + segment(name), nil
}
