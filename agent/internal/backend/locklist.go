package backend

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/outcome"
	"github.com/muster/muster/leader"
)

func (b *locks) Locks(ctx context.Context) (api.Locks, error) {
	reply, err := classify(b.election.Do(ctx, changeTimeout, leader.Request{Op: leader.OpLocks}))
	return api.Locks{Locks: lockBodies(b.view.Load(), reply.Locks)}, err
}

func (b *locks) Lock(ctx context.Context, name string) (body api.Lock, found bool, err error) {
	name = strings.TrimSpace(name)
	reply, err := classify(b.election.Do(ctx, changeTimeout, leader.Request{Op: leader.OpLocks, Lock: name}))
	i := slices.IndexFunc(reply.Locks, func(l leader.Lock) bool { return l.Lock == name })
	if i < 0 {
		return api.Lock{}, false, err
	}
	body = lockBody(b.view.Load(), reply.Locks[i])
	body.Runs = []api.LockRun{}
	for _, run := range runsOf(reply.Locks[i]) {
		body.Runs = append(body.Runs, runBody(run))
	}
	return body, true, nil
}

func lockBodies(v *view.View, locks []leader.Lock) []api.Lock {
	bodies := make([]api.Lock, len(locks))
	for i, l := range locks {
		bodies[i] = lockBody(v, l)
	}
	return bodies
}

func lockBody(v *view.View, l leader.Lock) api.Lock {
	body := v.Lock(l.LockHolder)
	body.TTLMS, body.Waiters = l.TTL.Milliseconds(), append([]string{}, l.Waiters...)
	body.LetGo, body.Since, body.Once = l.LetGo, l.Began, l.Once
	if l.Member == "" {
		body.Reason = whyFree(l)
	}
	for _, s := range l.Standby {
		body.Standby = append(body.Standby, api.LockStandby(s))
	}
	if l.Last != nil {
		body.LastRun = new(runBody(*l.Last))
	}
	body.Failed = hasFailed(runsOf(l))
	body.Due = due(l.Began, l.Overdue) // A job may hang in its very first run.
	for _, run := range slices.Backward(runsOf(l)) {
		if !run.Unstarted {
			if at := due(run.Ended, run.Overdue); !at.IsZero() {
				body.Due = at
			}
			break
		}
	}
	return body
}

// hasFailed reports whether the last first try, or a retry since, has failed and not been
// made good. A retry makes good only its own key: Monday's success leaves Tuesday failed.
func hasFailed(runs []leader.LockRun) bool {
	judged := map[string]bool{}
	for _, run := range slices.Backward(runs) {
		if run.Unstarted {
			continue
		}
		if !judged[run.Once] && runBody(run).Failed {
			return true
		}
		if judged[run.Once] = true; !run.Retry {
			break
		}
	}
	return false
}

func due(from time.Time, within time.Duration) time.Time {
	if from.IsZero() || within <= 0 {
		return time.Time{}
	}
	return from.Add(within)
}

func runsOf(l leader.Lock) []leader.LockRun {
	if l.Last == nil {
		return nil
	}
	return append(slices.Clip(l.Earlier), *l.Last)
}

func runBody(run leader.LockRun) api.LockRun {
	return api.LockRun{
		Member: run.Member, Token: run.Token, Outcome: run.Outcome, Once: run.Once, Began: run.Began, Ended: run.Ended,
		Failed: !run.Unstarted && outcome.Failed(run.Outcome, run.Once != ""), Retry: run.Retry,
	}
}
