package lockclient

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/clock"
)

// slowAgent grants at once, and answers the first renewal after a second and no other.
type slowAgent struct{ renewals atomic.Int32 }

func (*slowAgent) AcquireLock(context.Context, string, api.AcquireRequest) (api.Grant, error) {
	return api.Grant{State: api.GrantHeld, Token: 1}, nil
}

func (a *slowAgent) RenewLock(context.Context, string, api.RenewRequest) (api.Grant, error) {
	if a.renewals.Add(1) > 1 {
		return api.Grant{}, ErrUnreachable
	}
	time.Sleep(time.Second)
	return api.Grant{State: api.GrantHeld, Token: 1, ValidForMS: 4900}, nil
}

func (*slowAgent) ReleaseLock(context.Context, string, api.ReleaseRequest) (api.Done, error) {
	return api.Done{}, nil
}

func (*slowAgent) AwaitLockNotice(context.Context, string, api.LockNoticeRequest) (api.LockNotice, error) {
	return api.LockNotice{}, ErrUnreachable
}

func holding(t *testing.T, now func() time.Time, work func(context.Context)) {
	lock, err := Acquire(t.Context(), Request{Agent: new(slowAgent), Now: now, Name: "job"})
	if err != nil {
		t.Fatal(err)
	}
	if lock.While(t.Context(), work) {
		t.Error("the lock counts as held throughout")
	}
}

func TestContextEndsCountedFromWhenTheRenewalWasSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := time.Now()
		holding(t, Now, func(ctx context.Context) {
			<-ctx.Done()
			if took := time.Since(sent); took != 4900*time.Millisecond || !errors.Is(context.Cause(ctx), ErrLost) {
				t.Errorf("ended after %v, because %v", took, context.Cause(ctx))
			}
		})
	})
}

func TestDoneClosesOnTimeWhenTimersAreSlewedSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Timers run 10% slow against this clock.
		start := time.Now()
		now := func() time.Time { return start.Add(time.Since(start) * 10 / 9) }
		holding(t, now, func(ctx context.Context) {
			<-ctx.Done()
			if late := now().Sub(start) - 4900*time.Millisecond; late < 0 || late > 200*time.Microsecond {
				t.Errorf("ended %v after the deadline", late)
			}
		})
	})
}

func TestNowIsTheLeaseClock(t *testing.T) {
	if before, now, after := clock.System.Now(), Now(), clock.System.Now(); now.Before(before) || now.After(after) {
		t.Errorf("read %v between %v and %v", now, before, after)
	}
}

func TestSuspendEndsTheContext(t *testing.T) {
	for name, ended := range map[string]func(context.Context) bool{
		"at once for Err": func(ctx context.Context) bool { return ctx.Err() != nil },
		"soon for Done": func(ctx context.Context) bool {
			select {
			case <-ctx.Done():
				return true
			case <-time.After(2 * clock.MaxNap):
				return false
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var asleep atomic.Int64
			holding(t, func() time.Time { return time.Now().Add(time.Duration(asleep.Load())) }, func(ctx context.Context) {
				synctest.Wait()
				if asleep.Store(int64(time.Minute)); !ended(ctx) {
					t.Errorf("the context did not end %s", name)
				}
			})
		})
	}
}
