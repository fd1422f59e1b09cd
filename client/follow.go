package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/muster/muster/api"
)

const (
	// reconnectPause follows a stream that broke.
	reconnectPause  = 100 * time.Millisecond
	defaultReadyTTL = 5 * time.Second
)

// Follow is [Client.Watch] across the agent's restarts. When the agent goes
// away it yields one error that matches [ErrUnreachable], and carries on with a
// new snapshot when the agent is back. Any other error is the last pair, such
// as that of ctx.
func (c *Client) Follow(ctx context.Context, types ...api.EventType) iter.Seq2[api.Event, error] {
	return func(yield func(api.Event, error) bool) {
		for away := false; ; {
			for ev, err := range c.Watch(ctx, types...) {
				if err != nil && (ctx.Err() != nil || !errors.Is(err, ErrUnreachable)) {
					yield(ev, cmp.Or(ctx.Err(), err))
					return
				}
				if (err == nil || !away) && !yield(ev, err) {
					return
				}
				away = err != nil
			}
			select {
			case <-time.After(reconnectPause):
			case <-ctx.Done():
			}
		}
	}
}

// KeepReady renews the named readiness lease until ctx ends, across the agent's
// restarts. It then lets the lease expire, so this member is not ready from ttl
// after its program has stopped or died. Zero selects 5 seconds. It returns the
// error of ctx, or the agent's refusal.
func (c *Client) KeepReady(ctx context.Context, name string, ttl time.Duration) error {
	// At least each second, since a restarted agent knows nothing of the lease.
	every := min(max(cmp.Or(ttl, defaultReadyTTL)/3, time.Millisecond), time.Second)
	tick := time.NewTicker(every)
	defer tick.Stop()
	for ctx.Err() == nil {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		_, err := c.RenewReadyLease(attempt, name, ttl)
		if cancel(); err != nil && !errors.Is(err, ErrUnreachable) {
			return err
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
