package bench

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/procnet"
)

func (b *bench) runStages(ctx context.Context) {
	together(ctx, b.where(func(j *job) bool { return j.stage == calibrating && j.system != tuned }))
	together(ctx, b.where(func(j *job) bool { return j.stage == calibrating && j.system == tuned }))

	isAlone := func(j *job) bool { return j.stage == alone || j.stage == musterAlone && j.system == muster }
	inTurn(ctx, b.where(isAlone))
	inRounds(ctx, b.where(func(j *job) bool { return j.stage == rounds }))

	inLanes(ctx, b.where(func(j *job) bool { return j.stage == quiet || j.stage == quietAndLong }))

	shared := func(j *job) bool { return j.stage == beside || j.stage == musterAlone && j.system != muster }
	// Stock Serf mostly waits, so several of its clusters fit beside the others' small ones.
	// With every large cluster at once, two cores are overloaded and each system looks worse than it is.
	var wg sync.WaitGroup
	wg.Go(func() {
		inLanes(ctx, b.where(func(j *job) bool { return shared(j) && j.system != serf && !j.large() }))
	})
	wg.Go(func() {
		together(ctx, b.where(func(j *job) bool { return shared(j) && j.system == serf && !j.large() }))
	})
	severalAtOnce(ctx, b.where(func(j *job) bool { return shared(j) && j.system == serf && j.large() }))
	wg.Wait()
	inLanes(ctx, b.where(func(j *job) bool { return shared(j) && j.system != serf && j.large() }))

	for _, name := range Trials() {
		together(ctx, b.where(func(j *job) bool { return j.stage == last && j.name == name }))
	}
}

// large reports whether the job's cluster takes a good share of a core.
func (j *job) large() bool { return j.size >= 16 }

func severalAtOnce(ctx context.Context, jobs []*job) {
	var running errgroup.Group
	running.SetLimit(5)
	for _, j := range jobs {
		running.Go(func() error { together(ctx, []*job{j}); return nil })
	}
	_ = running.Wait() // Each job keeps its own error.
}

// inLanes gives each system one small and one large cluster at a time, besides its long trials.
func inLanes(ctx context.Context, jobs []*job) {
	type lane struct {
		system, longTrial string
		large             bool
	}
	lanes := map[lane][]*job{}
	for _, j := range jobs {
		l := lane{system: j.system, large: j.large()}
		if j.stage == quietAndLong {
			l.longTrial = j.name
		}
		lanes[l] = append(lanes[l], j)
	}
	var wg sync.WaitGroup
	for _, jobs := range lanes {
		wg.Go(func() { inTurn(ctx, jobs) })
	}
	wg.Wait()
}

func inTurn(ctx context.Context, jobs []*job) {
	for _, j := range jobs {
		together(ctx, []*job{j})
	}
}

// inRounds lets a machine's changes of pace fall on every system alike. Each round starts with another.
func inRounds(ctx context.Context, jobs []*job) {
	for round := 0; len(jobs) > 0 && round < jobs[0].count; round++ {
		for i := range jobs {
			if j := jobs[(round+i)%len(jobs)]; j.err == nil {
				j.Cluster = nil // The last round has closed it.
				together(ctx, []*job{j})
			}
		}
	}
}

// together measures only once every cluster is up, since starting one is hard work.
func together(ctx context.Context, jobs []*job) {
	var wg sync.WaitGroup
	for _, j := range setUpAll(ctx, jobs) {
		wg.Go(func() { j.measure(ctx) })
	}
	wg.Wait()
}

func setUpAll(ctx context.Context, jobs []*job) []*job {
	for _, j := range jobs {
		if j.err = ctx.Err(); j.err == nil {
			j.err = j.setUp(ctx)
		}
	}
	return jobs
}

func (j *job) setUp(ctx context.Context) error {
	system, err := contenderNamed(j.system).build(j)
	if err != nil {
		return err
	}
	system.Flags, system.Services, system.DNS, system.Outsider = j.flags, j.services, j.dns, j.services != nil || j.store
	kind := j.bench.kind
	if j.loopback {
		kind = procnet.Loopback
	} else if j.bridge {
		kind = procnet.Bridge
	}
	if j.Cluster, err = cluster.New(kind, system, j.size); err != nil {
		return err
	}
	if j.cold {
		return nil
	}
	return j.StartInTurn(ctx)
}

// renewCluster replaces the job's cluster with one that has never run.
func (j *job) renewCluster() error {
	if err := j.Close(); err != nil {
		return err
	}
	fresh, err := cluster.New(j.Net.Kind(), j.System, j.size)
	if err == nil {
		j.Cluster = fresh
	}
	return err
}

func (j *job) measure(ctx context.Context) {
	start := time.Now()
	if j.err == nil && !j.cold {
		j.err = j.Settle(ctx)
	}
	if j.err == nil {
		j.bench.progress.Printf("%s of %s: started", j.name, j.system)
		before := readTicks()
		j.err = j.run(ctx, j)
		j.noteStolen(before, readTicks())
	}
	if j.Cluster != nil {
		j.err = errors.Join(j.err, j.Close())
	}
	if ctx.Err() == nil {
		j.bench.progress.Printf("%s of %s: %v after %s", j.name, j.system, cmp.Or(j.err, errors.New("done")), time.Since(start).Round(time.Second))
	}
}

// noteStolen adds one round to the job's processor time, since its rows hold the samples of all rounds.
func (j *job) noteStolen(before, after ticks) {
	j.elapsed.add(before, after)
	for _, c := range j.cells {
		c.stolen = j.elapsed.stolenShare()
	}
}
