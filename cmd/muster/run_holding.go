package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/muster/internal/supervise"
	"github.com/muster/muster/internal/lockclient"
	"github.com/muster/muster/internal/timings"
)

// holding is the right to run for a while: a lock, or the leader's lease.
type holding struct {
	token    uint64
	deadline time.Time
	// keep is as lockclient.Lock.Keep.
	keep    func(ctx context.Context, extend func(time.Time)) (lost bool)
	release func(outcome string)
	will    []byte
	// letGo and whyLetGo are as a Lock's LetGo and LetGoReason. A lease has neither.
	letGo    <-chan struct{}
	whyLetGo func() string
}

func (r *runner) setPace(pace timings.Holder) {
	pace.Grace = cmp.Or(r.c.Duration("grace"), pace.Grace)
	r.pace = pace
}

// paceByLease asks a member that has just been found to lead how long its lease is.
// An agent of the first release does not say, and its lease is never a short one.
func (r *runner) paceByLease(ctx context.Context) error {
	s, err := ask(ctx, queryLimit, r.agent.Status)
	r.setPace(timings.UnderLease(cmp.Or(time.Duration(s.Timings.LeaseMS)*time.Millisecond, timings.LAN.Lease)))
	return err
}

func (r *runner) least() time.Duration { return r.pace.Grace + r.pace.Margin + r.pace.StartUp }

// acquire waits for the lock. A TTL that was once accepted can become too short, as
// agents restart with a slower profile. That is no fault in the command line, and a
// service under --restart must outlast it, so it goes on with the shortest that is allowed.
func (r *runner) acquire(ctx context.Context) (*lockclient.Lock, error) {
	for ttl := r.c.Duration("ttl"); ; {
		lock, err := lockclient.Acquire(ctx, lockclient.Request{
			Agent: r.agent, Now: supervise.Now, Name: r.name, TTL: ttl,
			Once: r.c.String("once"), Retry: r.c.Bool("retry"), Overdue: r.c.Duration("overdue"),
			Options: r.options, Wait: r.wait, AgentTimeout: r.agentTimeout, Least: r.least(),
			Waiting: func(reason string) {
				r.accepted = true
				r.waiting(reason)
			},
		})
		if r.accepted = r.accepted || err == nil; exitCode(err) != exitUsage || !r.accepted || !r.c.Bool("restart") {
			return lock, err
		}
		status, unanswered := ask(ctx, queryLimit, r.agent.Status)
		switch least := time.Duration(status.Timings.MinTTLMS) * time.Millisecond; {
		case unanswered != nil: // The next try waits for the agent.
		case ttl == 0 || least <= ttl:
			return nil, err
		default:
			r.stderr.note("the agents now allow no TTL below %v, so that takes the place of --ttl %v", least, r.ttl)
			ttl = least
		}
		time.Sleep(restartPause)
	}
}

func (r *runner) awaitLock(ctx context.Context) (holding, error) {
	lock, err := r.acquire(ctx)
	if err != nil {
		return holding{}, err
	}
	held := holding{token: lock.Token, deadline: lock.Deadline, keep: lock.Keep, release: func(outcome string) {
		if err := lock.Release(r.agent, outcome); err != nil && outcome != "lost" {
			r.stderr.note("cannot release the lock, so it will expire: %v", err)
		}
	}}
	held.letGo, held.whyLetGo = lock.LetGo(), lock.LetGoReason
	// Under --restart the next wait is no new request, and must outlast an older leader.
	r.options.BestEffort = true
	held.will, err = json.Marshal(will{r.c.String("socket"), lock.Claim})
	return held, err
}

// lease asks whether this member leads, and until when.
func (r *runner) lease(ctx context.Context) (api.Leader, time.Time, error) {
	sent := supervise.Now()
	l, err := ask(ctx, queryLimit, r.agent.Leader)
	return l, sent.Add(time.Duration(l.ValidForMS) * time.Millisecond), err
}

// awaitLease waits until this member leads, with enough of its lease to go.
func (r *runner) awaitLease(ctx context.Context) (holding, error) {
	began, agentTimeout := supervise.Now(), r.agentTimeout
	for roomy := began; ; {
		l, deadline, err := r.lease(ctx)
		if err == nil && l.Self {
			err = r.paceByLease(ctx)
		}
		now, reason, cause := supervise.Now(), "this member does not lead", causeNotLeader
		switch {
		case err != nil && (!errors.Is(err, client.ErrUnreachable) || agentTimeout > 0 && now.Sub(began) >= agentTimeout):
			return holding{}, err
		case err != nil:
			reason, cause, roomy = err.Error(), lockclient.NoAgent, now
		case !l.Self:
			agentTimeout, roomy = 0, now
		case deadline.Sub(now) > r.least():
			return holding{token: l.Token, deadline: deadline, keep: r.keepLease(l.Token), release: func(string) {}}, nil
		case now.Sub(roomy) > queryLimit:
			return holding{}, usagef("the leader's lease is too short for --grace %v; lower that, or raise the agents' --lease", r.pace.Grace)
		}
		limit := time.Minute
		if r.wait != nil {
			if limit = min(limit, *r.wait-now.Sub(began)); limit <= 0 {
				return holding{}, lockclient.GaveUp{After: *r.wait, Reason: reason, Cause: cause}
			}
		}
		r.waiting(reason)
		if err != nil || l.Self {
			time.Sleep(pollEvery)
		} else {
			r.awaitElection(ctx, limit)
			roomy = supervise.Now()
		}
	}
}

// awaitElection returns when the agent says that it leads, or goes away.
func (r *runner) awaitElection(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for ev, err := range r.agent.Watch(ctx, api.EventLeader) {
		if err == nil && ev.Leader != nil && ev.Leader.Self {
			return
		}
	}
	time.Sleep(pollEvery) // An agent that refuses watchers does so at once.
}

// keepLease polls, since renewals of the lease are not events.
func (r *runner) keepLease(token uint64) func(context.Context, func(time.Time)) bool {
	return func(ctx context.Context, extend func(time.Time)) bool {
		for ; ctx.Err() == nil; time.Sleep(r.pace.RenewEvery) {
			if l, deadline, err := r.lease(ctx); err == nil {
				if !l.Self || l.Token != token {
					return true
				}
				extend(deadline)
			}
		}
		return false
	}
}
