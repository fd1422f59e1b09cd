package runner

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/muster/muster/internal/lockclient"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/scenario"
)

const (
	// holderLeases is the holders' TTL, in leases: near the least, so that
	// faults often outlast it.
	holderLeases = 3
	// grantTTLs is how many TTLs a recovered cluster has to grant a lock. A dead
	// holder may take one, and a dead waiter that gets the lock another.
	grantTTLs = 5
)

func (c *Cluster) holderTTL() time.Duration {
	var ttl time.Duration
	for _, m := range c.members {
		t := scenario.Timings(m.config)
		ttl = max(ttl, t.MinTTL, holderLeases*t.Lease)
	}
	return ttl
}

// startHolders gives each member a program for each of the scenario's locks.
// They reach only their own agent and read its clock, and so share its faults.
func (c *Cluster) startHolders() (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	for i, name := range c.names {
		for n := range c.scenario.Locks {
			req := lockclient.Request{Agent: c.members[name].client(), Name: fmt.Sprint("lock", n+1), TTL: c.holderTTL()}
			random := rand.New(rand.NewPCG(c.opts.Seed, uint64(i<<16+n)))
			c.observers.Go(func() {
				for sleep.For(ctx, 10*time.Millisecond) == nil {
					c.holdOnce(ctx, name, req, random)
				}
			})
		}
	}
	return stop
}

// holdOnce takes a lock for a while. It claims all the time that it was promised,
// unless it releases the lock. Now and then it does not, as if it were killed.
func (c *Cluster) holdOnce(ctx context.Context, member string, req lockclient.Request, random *rand.Rand) {
	clock := c.members[member].leaseClock()
	req.Now = clock.Now
	lock, err := lockclient.Acquire(ctx, req)
	if err != nil {
		return
	}
	deadline := clock.TrueTime(lock.Deadline)
	setUntil := c.locks.Begin(check.Holding{Lock: req.Name, Member: member, Token: lock.Token, From: time.Now(), Until: deadline})
	c.writeFenced(ctx, member, req, lock.Token, random)
	working, stop := context.WithTimeout(ctx, time.Duration(random.Int64N(int64(2*req.TTL))))
	defer stop()
	lost := lock.Keep(working, func(next time.Time) {
		// A renewal after a gap claims the gap too, since the token is the same.
		deadline = clock.TrueTime(next)
		setUntil(deadline)
	})
	if lost || ctx.Err() != nil || random.IntN(5) == 0 {
		return
	}
	if now := time.Now(); now.Before(deadline) {
		setUntil(now)
	}
	_ = lock.Release(req.Agent, "done") // Failing that, it expires.
}

// awaitGrants requires each lock to find a holder again after the faults.
func (c *Cluster) awaitGrants(ctx context.Context) error {
	since, within := time.Now(), grantTTLs*c.holderTTL()
	err := c.await(ctx, within, func(context.Context) error {
		granted := map[string]bool{}
		for _, t := range c.locks.All() {
			if t.From.After(since) && t.Until.After(t.From) { // One that had expired on arrival was of no use.
				granted[t.Lock] = true
			}
		}
		if len(granted) < c.scenario.Locks {
			return fmt.Errorf("only %d of %d locks found a new holder", len(granted), c.scenario.Locks)
		}
		return nil
	})
	if err != nil {
		return c.unmet(ctx, check.Recovery, "%v after the cluster had recovered: %v", within, err)
	}
	return nil
}
