package backend

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/election"
	"github.com/muster/muster/agent/internal/httpapi"
	"github.com/muster/muster/agent/internal/locksession"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/problem"
	"github.com/muster/muster/internal/timings"
	"github.com/muster/muster/leader"
)

const (
	// acquireTimeout is how long past its wait a request for a lock is answered
	// at the latest. Clients take a longer silence for a frozen agent.
	acquireTimeout = 2 * time.Second
	// standbyEvery is how often the leader is told why a session does not wait. It
	// forgets that after two seconds, and a new leader never knew.
	standbyEvery = 500 * time.Millisecond
	// holdersTimeout is how long a new watcher's snapshot waits for the locks.
	holdersTimeout = 300 * time.Millisecond
)

var grantStates = map[leader.LockState]api.GrantState{
	leader.LockHeld: api.GrantHeld, leader.LockWaiting: api.GrantWaiting, leader.LockFree: api.GrantWaiting,
	leader.LockSkipped: api.GrantSkipped, leader.LockLost: api.GrantLost,
}

// locks answers the routes for locks.
type locks struct {
	view     *view.Publisher
	election *election.Loop
	sessions *locksession.Table
}

func (b *locks) MinTTL() time.Duration { return b.view.Load().Self().Timings.MinTTL }

func (b *locks) askLock(ctx context.Context, timeout time.Duration, r leader.LockRequest) (api.Grant, error) {
	reply, err := classify(b.election.Lock(ctx, timeout, r))
	if err != nil {
		return api.Grant{}, err
	}
	g := reply.Grant
	grant := api.Grant{State: grantStates[g.State], Token: g.Token, ValidForMS: g.ValidFor.Milliseconds(), LetGo: g.LetGo}
	grant.Accepted = g.Accepted && r.Op != leader.LockRenew
	if grant.State != api.GrantHeld {
		grant.Reason = reply.Message
	}
	if g.State == leader.LockWaiting {
		grant.Cause = api.WaitHeld
	}
	return grant, nil
}

// leaderOptions picks out those that the leader obeys. The service is this agent's to watch.
func leaderOptions(o api.LockOptions) leader.LockOptions {
	out := leader.LockOptions{Priority: int32(o.Priority), Yield: o.Yield}
	if after := fromMS(o.PreemptMS); after != nil {
		out.Preempt, out.PreemptAfter = true, *after
	}
	return out
}

// AcquireLock keeps the session in the queue only while this member is ready, its
// service is healthy, and its program is there to be told.
func (b *locks) AcquireLock(ctx context.Context, name string, req api.AcquireRequest) (grant api.Grant, err error) {
	if b.election.Crowded() {
		return api.Grant{State: api.GrantWaiting, Reason: election.ErrBusy.Error(), Cause: api.WaitBusy}, nil
	}
	v := b.view.Load()
	req.TTLMS = cmp.Or(req.TTLMS, (max(timings.DefaultTTL, sharedMinTTL(v)) + time.Millisecond - 1).Milliseconds())
	accepted, done := b.sessions.Acquiring(locksession.KeyOf(name, req.Session), req)
	defer func() { done(grant) }()
	r := leader.LockRequest{
		Op: leader.LockAcquire, Name: name, Session: req.Session, TTL: *fromMS(&req.TTLMS), Wait: *fromMS(&req.WaitMS),
		Once: req.Once, Retry: req.Retry, Overdue: *fromMS(&req.OverdueMS),
		Options: leaderOptions(req.LockOptions), NeedsOptions: !req.BestEffort && !accepted,
	}
	if why := whyStandBy(v, req.Service); why != "" {
		return b.standBy(ctx, r, req.Service, why)
	}
	return b.queue(ctx, r, req.Service)
}

func (b *locks) queue(ctx context.Context, r leader.LockRequest, service string) (api.Grant, error) {
	whileHealthy, cancel := context.WithCancel(ctx)
	defer cancel()
	var why string
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer cancel()
		awaitHealth(whileHealthy, b.view, func(v *view.View) bool {
			why = whyStandBy(v, service)
			return why != ""
		})
	})
	grant, err := b.askLock(whileHealthy, r.Wait+acquireTimeout, r)
	cancel()
	watcher.Wait()
	switch {
	case err == nil, errors.As(err, new(httpapi.Invalid)):
		return grant, err
	case why != "" || ctx.Err() != nil:
		b.election.OfferLock(leader.LockRequest{Op: leader.LockWithdraw, Name: r.Name, Session: r.Session, Standby: why})
		return api.Grant{State: api.GrantWaiting, Reason: cmp.Or(why, "the agent is stopping"), Cause: api.WaitNotReady}, nil
	case errors.Is(err, election.ErrNoAnswer):
		err = errors.New(`no leader has answered; see "muster status"`)
	case errors.Is(err, election.ErrBusy) || strings.Contains(err.Error(), problem.AtLimit):
		return api.Grant{State: api.GrantWaiting, Reason: err.Error(), Cause: api.WaitBusy}, nil
	}
	return api.Grant{State: api.GrantWaiting, Reason: err.Error(), Cause: api.WaitNoLeader}, nil
}

// standBy answers for a session that may not wait, once it may or its wait is over.
// Meanwhile it keeps telling the leader why, for the list of locks.
func (b *locks) standBy(ctx context.Context, r leader.LockRequest, service, why string) (api.Grant, error) {
	waiting, cancel := context.WithTimeout(ctx, r.Wait)
	defer cancel()
	r.Op, r.Standby = leader.LockWithdraw, why
	// The grant may have come just before the member's health went.
	grant, err := b.askLock(ctx, acquireTimeout, r)
	if errors.As(err, new(httpapi.Invalid)) || grant.State == api.GrantHeld {
		return grant, err
	}
	for waiting.Err() == nil {
		untilRepeat, stop := context.WithTimeout(waiting, standbyEvery)
		changed := awaitHealth(untilRepeat, b.view, func(v *view.View) bool { return whyStandBy(v, service) != why })
		if stop(); changed {
			break
		}
		if !b.election.Crowded() {
			b.election.OfferLock(r)
		}
	}
	return api.Grant{State: api.GrantWaiting, Reason: why, Cause: api.WaitNotReady, Accepted: grant.Accepted}, nil
}

// RenewLock renews a holder whose service has failed like any other. Its work may
// take a while to stop, and must be covered until it has.
func (b *locks) RenewLock(ctx context.Context, name string, req api.RenewRequest) (api.Grant, error) {
	options, done := b.sessions.Renewing(locksession.KeyOf(name, req.Session), req)
	grant, err := b.askLock(ctx, changeTimeout, leader.LockRequest{
		Op: leader.LockRenew, Name: name, Session: req.Session, Token: req.Token, Options: leaderOptions(options),
	})
	if done(grant); grant.State == api.GrantHeld {
		grant.LetGo = cmp.Or(whyLetGo(b.view.Load(), options.Service), grant.LetGo)
	}
	return grant, err
}

func (b *locks) LockSelf(name string) api.LockSelf { return b.sessions.Held(name) }

func (b *locks) ReleaseLock(ctx context.Context, name string, req api.ReleaseRequest) (api.Done, error) {
	b.sessions.Releasing(locksession.KeyOf(name, req.Session), req.Token)
	_, err := b.askLock(ctx, changeTimeout, leader.LockRequest{
		Op: leader.LockRelease, Name: name, Session: req.Session, Token: req.Token,
		Outcome: req.Outcome, Unstarted: req.Unstarted, Ended: time.Now(),
	})
	return api.Done{Message: "released this session's claim on the lock " + name}, err
}

// FollowLocks has the leader push the holders to this member until stop is
// called. That costs the leader a little, so it is only done for a watcher.
func (b *locks) FollowLocks(ctx context.Context) (stop func()) {
	b.election.AddLockWatchers(1)
	if v := b.view.Load(); v.State.Holders == nil && v.State.Leader != 0 {
		select {
		case <-v.SameHoldersKnown.Done():
		case <-time.After(patience(b.view, holdersTimeout)):
		case <-ctx.Done():
		}
	}
	return func() { b.election.AddLockWatchers(-1) }
}
