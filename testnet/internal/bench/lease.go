package bench

import (
	"context"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/testnet/internal/bench/cluster"
)

// gapsDuring runs f, and returns each time for which no muster agent said that
// it held the lease. There must be a holder before f, and one after.
//
// It asks again and again, because a lease runs out by the clock and not by an
// event. So each gap is overstated by about two milliseconds.
func (j *job) gapsDuring(ctx context.Context, f func() error) ([]time.Duration, error) {
	var agents []*client.Client
	for _, h := range j.Hosts {
		agent, err := client.New(client.Socket(h.Socket()))
		if err != nil {
			return nil, err
		}
		defer agent.Close()
		agents = append(agents, agent)
	}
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
	defer time.AfterFunc(cluster.Patience, cancel).Stop()
	return <-result, err
}

func findGaps(ctx context.Context, agents []*client.Client, holder int, lastHeld time.Time, finished <-chan struct{}) []time.Duration {
	var gaps []time.Duration
	for inGap := false; cluster.Sleep(ctx, time.Millisecond) == nil; {
		for range agents {
			sent := time.Now()
			if l, err := agents[holder].Leader(ctx); err != nil || !l.Self {
				inGap, holder = true, (holder+1)%len(agents)
				continue
			}
			if inGap {
				gaps = append(gaps, time.Since(lastHeld))
			}
			inGap, lastHeld = false, sent
			select {
			case <-finished:
				return gaps
			default:
			}
			break
		}
	}
	return append(gaps, time.Since(lastHeld))
}

func longest(gaps []time.Duration) time.Duration {
	var most time.Duration
	for _, gap := range gaps {
		most = max(most, gap)
	}
	return most
}
