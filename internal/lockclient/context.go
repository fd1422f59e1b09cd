package lockclient

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/clock"
	"github.com/muster/muster/internal/sleep"
)

// ErrLost is client.ErrLockLost.
var ErrLost = errors.New("the lock was lost")

// heldContext ends at a deadline that moves. Its Deadline is only its parent's,
// since callers take that for final.
type heldContext struct {
	context.Context
	cancel   context.CancelCauseFunc
	now      func() time.Time
	deadline atomic.Pointer[time.Time]
	lost     atomic.Bool
}

// Err reads the clock, so it is right at once after a pause.
func (c *heldContext) Err() error {
	c.check()
	return c.Context.Err()
}

// check ends the context if its time is up, and returns the time that is left.
func (c *heldContext) check() time.Duration {
	left := c.deadline.Load().Sub(c.now())
	if left <= 0 {
		c.lose()
	}
	return left
}

func (c *heldContext) lose() {
	c.lost.Store(true)
	c.cancel(ErrLost)
}

// While keeps the lock while work runs, with a context that ends with ctx, at
// the lock's deadline, or when the holder is asked to let go. It reports whether
// the lock was held throughout.
func (l *Lock) While(ctx context.Context, work func(context.Context)) (held bool) {
	c := &heldContext{now: l.req.Now}
	c.Context, c.cancel = context.WithCancelCause(ctx)
	defer c.cancel(nil)
	c.deadline.Store(&l.Deadline)
	// Renewals outlast ctx, since work may take a while to wind down.
	keeping, stop := context.WithCancel(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stop()
	helpers.Go(func() {
		if l.Keep(keeping, func(deadline time.Time) { c.deadline.Store(&deadline) }) {
			c.lose()
		}
	})
	helpers.Go(func() {
		for left := c.check(); left > 0 && sleep.For(keeping, clock.Nap(left)) == nil; {
			left = c.check()
		}
	})
	helpers.Go(func() {
		select {
		case <-l.LetGo():
			c.cancel(l.letGo.err())
		case <-keeping.Done():
		}
	})
	work(c)
	c.check()
	return !c.lost.Load()
}
