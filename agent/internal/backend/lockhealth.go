package backend

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/agent/internal/election"
	"github.com/muster/muster/agent/internal/locksession"
	"github.com/muster/muster/agent/internal/readiness"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/leader"
)

// movePoll is how often a drain asks whether the locks have moved.
const movePoll = 40 * time.Millisecond

// whyStandBy says why a session with this service, or none, may not wait for a lock.
func whyStandBy(v *view.View, service string) string {
	if reason := v.Self().Reason; reason != "" {
		return "this member is not ready (" + reason + ")"
	}
	if service == "" {
		return ""
	}
	switch in := v.LocalService(service); {
	case in == nil:
		return "this member has no service " + service
	case in.Healthy():
		return ""
	case in.Message == "":
		return fmt.Sprintf("service %s is not healthy (%s)", service, in.Reason)
	default:
		return fmt.Sprintf("service %s is not healthy (%s)", service, strings.Join(strings.Fields(in.Message), " "))
	}
}

// whyLetGo says why a holder with this service, or none, should let go. A check
// that has yet to run is no reason: every restart of the agent would move the lock.
func whyLetGo(v *view.View, service string) string {
	if service == "" {
		return ""
	}
	if in := v.LocalService(service); in != nil && (in.Reason == api.ReasonNotChecked || in.Reason == readiness.ReasonCheckPending) {
		return ""
	}
	return whyStandBy(v, service)
}

// awaitHealth waits until the view passes a test, and reports whether it did. It
// looks again at each change to this member's readiness or services.
func awaitHealth(ctx context.Context, views *view.Publisher, passes func(*view.View) bool) bool {
	for v := views.Load(); !passes(v); v = views.Load() {
		select {
		case <-v.SameReadiness.Done():
		case <-v.SameLocalServices.Done():
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (b *locks) AwaitLockNotice(ctx context.Context, req api.LockNoticeRequest) (notice api.LockNotice) {
	ctx, cancel := context.WithTimeout(ctx, *fromMS(&req.WaitMS))
	defer cancel()
	awaitHealth(ctx, b.view, func(v *view.View) bool {
		notice.LetGo = whyLetGo(v, req.Service)
		return notice.LetGo != ""
	})
	return notice
}

// whyFree says why a lock has no holder.
func whyFree(l leader.Lock) string {
	switch {
	case len(l.Waiters) > 0:
		return "it has waiters, but their members are down, or the grant is still being saved"
	case len(l.Standby) > 0:
		return "no program that wants it may wait for it: each one's member is not ready, or its service is not healthy"
	}
	return "no program waits for it"
}

// awaitMoves waits until no lock is left to move off a drained member, and reports
// whether there was any.
func awaitMoves(ctx context.Context, loop *election.Loop, member string) (waited bool, err error) {
	err = fmt.Errorf("%s is drained, but the leader has not said whether its locks have moved; ask again", member)
	for ctx.Err() == nil {
		if reply, unanswered := loop.Do(ctx, changeTimeout, leader.Request{Op: leader.OpLocks, MovingFrom: member}); unanswered == nil {
			i := slices.IndexFunc(reply.Locks, func(l leader.Lock) bool { return l.MovingFrom == member })
			if i < 0 {
				return waited, nil
			}
			err = fmt.Errorf(`%s is drained, but the lock %s has not moved off it yet; see "muster locks", and ask again or give --wait`, member, reply.Locks[i].Lock)
		}
		waited = true
		_ = sleep.For(ctx, movePoll)
	}
	return waited, err
}

// ignoredOptions is a problem while the leader is too old for the options of a lock here.
func ignoredOptions(v *view.View, sessions *locksession.Table) []api.Problem {
	if v.State.IgnoresLockOptions == "" {
		return nil
	}
	names := sessions.WithOptions()
	if len(names) == 0 {
		return nil
	}
	const shown = 5
	if len(names) > shown {
		names = append(names[:shown], fmt.Sprintf("and %d more", len(names)-shown))
	}
	return []api.Problem{{Code: "lock-options-ignored", Message: fmt.Sprintf(
		`the leader %s is too old for priority, preempt and yield, so waiters are served in order and no holder is asked to let go (locks: %s): upgrade it, or pass leadership on with "muster transfer"`,
		v.State.IgnoresLockOptions, strings.Join(names, ", "))}}
}
