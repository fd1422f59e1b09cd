package sweep

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/bench/mix"
	"github.com/muster/muster/testnet/internal/procnet"
)

// A batch is the points that run side by side.
type batch []*point

// pack makes batches that are each expected to use at most budget cores. A
// setting that needs more runs alone. The cheap settings are the slow ones, so
// going by cost also keeps the long waits in the same batch.
func pack(points []*point, budget float64) []batch {
	var batches []batch
	for _, p := range slices.SortedStableFunc(slices.Values(points), func(a, b *point) int {
		return cmp.Compare(a.cost/float64(a.size), b.cost/float64(b.size))
	}) {
		i := slices.IndexFunc(batches, func(b batch) bool { return b.cost()+p.cost <= budget })
		if i < 0 {
			i, batches = len(batches), append(batches, nil)
		}
		batches[i] = append(batches[i], p)
	}
	return batches
}

func (b batch) cost() (sum float64) {
	for _, p := range b {
		sum += p.cost
	}
	return sum
}

// each runs f at once for all points that have not failed, and waits.
func (b batch) each(f func(*point) error) {
	var wg sync.WaitGroup
	for _, p := range b {
		if p.err == nil {
			wg.Go(func() { p.err = f(p) })
		}
	}
	wg.Wait()
}

// measure takes all points through each step together. Starting an agent is
// hard work, and none is started while any cluster's false alarms are counted.
func (b batch) measure(ctx context.Context, o Options) (err error) {
	defer func() {
		for _, p := range b {
			err = errors.Join(err, p.close())
		}
	}()
	// Started all at once, the clusters starve each other, and some never form.
	for _, p := range b {
		p.err = p.start(ctx)
	}
	if err := underLoad(ctx, func() { b.each(func(p *point) error { return p.countFalseAlarms(ctx, o.MixFor) }) }); err != nil {
		return err
	}
	for _, p := range b {
		for _, other := range b {
			if other != p {
				p.neighbours += other.cpu
			}
		}
	}
	return underLoad(ctx, func() { b.each(func(p *point) error { return p.timeFaults(ctx, o.Runs) }) })
}

// underLoad plays the mix's load once for the whole machine while f runs.
func underLoad(ctx context.Context, f func()) error {
	// The network's keeper ends the busy loops, however this program ends.
	net, err := procnet.New(procnet.Loopback, "load")
	if err != nil {
		return err
	}
	loading, stop := context.WithCancel(ctx)
	played := make(chan error)
	go func() {
		played <- mix.Play(loading, mix.Loads(), func(e mix.Event) error { return occupy(loading, net.Hosts()[0], e.For) })
	}()
	f()
	stop()
	return errors.Join(<-played, net.Close())
}

func occupy(ctx context.Context, h *procnet.Host, d time.Duration) error {
	loops, err := cluster.Spin(h)
	_ = sleep.For(ctx, d) // The load ends early with the step.
	for _, loop := range loops {
		err = errors.Join(err, loop.Kill())
	}
	return err
}
