package bench

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
)

// gapsDuring runs f, and returns each time for which no muster agent said that
// it held the lease. There must be a holder before f, and one after.
//
// It asks again and again, because a lease runs out by the clock and not by an
// event. So each gap is overstated by about two milliseconds.
func (j *job) gapsDuring(ctx context.Context, f func() error) ([]time.Duration, error) {
	agents, closeAgents, err := j.clients()
	if err != nil {
		return nil, err
	}
	defer closeAgents()
	holder, err := j.Leader(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	finished, result := make(chan struct{}), make(chan []time.Duration)
	lastHeld := time.Now()
	go func() { result <- findGaps(ctx, agents, holder, lastHeld, finished) }()
	if err = f(); err != nil {
		cancel()
	}
	close(finished)
	defer time.AfterFunc(cluster.Timeout, cancel).Stop()
	return <-result, err
}

// findGaps asks only the holder until it says no.
func findGaps(ctx context.Context, agents []*client.Client, holder int, lastHeld time.Time, finished <-chan struct{}) []time.Duration {
	// nextHolder's watchers are waited for here, so that no gap includes that wait.
	var watchers sync.WaitGroup
	defer watchers.Wait()
	var gaps []time.Duration
	for sleep.For(ctx, time.Millisecond) == nil {
		sent := time.Now()
		if l, err := agents[holder].Leader(ctx); err != nil || !l.Self {
			holder = nextHolder(ctx, &watchers, agents)
			gaps, lastHeld = append(gaps, time.Since(lastHeld)), time.Now()
			continue
		}
		lastHeld = sent
		select {
		case <-finished:
			return gaps
		default:
		}
	}
	return append(gaps, time.Since(lastHeld))
}

// nextHolder watches all agents at once, since one that is starting is slow to
// answer. Polling them would take the processors from the election.
func nextHolder(ctx context.Context, watchers *sync.WaitGroup, agents []*client.Client) int {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found := make(chan int, len(agents))
	for i, agent := range agents {
		watchers.Go(func() {
			for ok := true; ok; ok = sleep.For(ctx, 5*time.Millisecond) == nil {
				for e, err := range agent.Watch(ctx, api.EventLeader) {
					if err == nil && e.Leader != nil && e.Leader.Self {
						found <- i
						return
					}
				}
			}
		})
	}
	select {
	case i := <-found:
		return i
	case <-ctx.Done():
		return 0
	}
}

// countLapses watches a leader for a time, and counts how often it loses the lease.
// A watch that ends early is an error, since its count would pass for a calm leader's.
func countLapses(ctx context.Context, leader *client.Client, window time.Duration) (lapses int, err error) {
	err = during(ctx, func(ctx context.Context, g *errgroup.Group) error {
		g.Go(func() error {
			held := true
			for e, err := range leader.Watch(ctx, api.EventLeader) {
				if err != nil {
					return fmt.Errorf("watch the leader: %w", err)
				}
				if e.Leader == nil {
					continue
				}
				if held && !e.Leader.Self {
					lapses++
				}
				held = e.Leader.Self
			}
			return nil
		})
		return sleep.For(ctx, window)
	})
	return lapses, err
}

func longest(gaps []time.Duration) time.Duration {
	var most time.Duration
	for _, gap := range gaps {
		most = max(most, gap)
	}
	return most
}
