package sweep

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/procnet"
)

const (
	// startLimit allows for all clusters of a batch starting their members at once.
	startLimit = time.Minute
	// A started cluster has wholeLimit and wholePeriods to become whole, which allows for Consul's first election.
	wholeLimit, wholePeriods = 15 * time.Second, 30
	// runLimit is for one timed run, with the wait for a whole cluster before it.
	runLimit = 30 * time.Second
	// A setting that takes seconds over each run stops after timingBudget, once it has made fewestRuns.
	timingBudget = 10 * time.Second
	fewestRuns   = 3
	mostRuns     = 15
	// rest lets the news of the last run die down.
	rest = 300 * time.Millisecond
)

// errNeverWhole is the result of a setting that is too fast for this machine.
var errNeverWhole = errors.New("its cluster did not become whole, even before any trouble")

// outcome is how fast a setting was at one job, and how often it was wrong.
type outcome struct {
	times       []time.Duration
	falseAlarms int
}

// A point is a setting, with its cluster and what was measured on it.
type point struct {
	setting
	cluster *cluster.Cluster

	// counted is true once the false alarms are known.
	counted               bool
	detections, failovers outcome
	// These hold for the time in which false alarms were counted. cpu and
	// neighbours are the shares of a core that this cluster and the others used.
	cpu, neighbours float64
	longestOutage   time.Duration

	// unsettled is true if timed runs were given up, as the cluster did not become whole.
	unsettled bool
	err       error
}

func (p *point) start(ctx context.Context) (err error) {
	if p.cluster, err = cluster.New(procnet.Namespaces, p.system, p.size); err != nil {
		return err
	}
	starting, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	if err = p.cluster.StartInTurn(starting); err == nil {
		resting, cancel := context.WithTimeout(ctx, wholeLimit+wholePeriods*p.system.Period)
		defer cancel()
		err = p.cluster.Rest(resting, time.Second)
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		// Its flapping would load the clusters beside it.
		return errors.Join(errNeverWhole, p.close())
	}
	return err
}

func (p *point) close() error {
	if p.cluster == nil {
		return nil
	}
	return p.cluster.Close()
}

// countFalseAlarms plays the mix with no member failing. A false failure is one
// member being called failed, however many others say so.
func (p *point) countFalseAlarms(ctx context.Context, d time.Duration) error {
	c := p.cluster
	before, err := cpuTime(c)
	if err != nil {
		return errors.Join(c.Crashed(), err)
	}
	c.TakeVerdicts()
	c.TakeElections()
	start := time.Now()
	if p.longestOutage, err = underMix(ctx, c, func() error { return sleep.For(ctx, d) }); err != nil {
		return err
	}
	after, err := cpuTime(c)
	// A crashed agent raises no alarms, and must not pass for a calm one.
	if err := errors.Join(c.Crashed(), err); err != nil {
		return err
	}
	p.cpu = (after - before).Seconds() / time.Since(start).Seconds()
	// The last events may still have their effect.
	if err := sleep.For(ctx, time.Second); err != nil {
		return err
	}
	p.counted, p.detections.falseAlarms, p.failovers.falseAlarms = true, falseFailures(c.TakeVerdicts()), c.TakeElections()
	return nil
}

// falseFailures counts, for each subject, as many as its most frequent accuser gave.
func falseFailures(verdicts []cluster.Verdict) (sum int) {
	type pair struct{ by, on int }
	given, most := map[pair]int{}, map[int]int{}
	for _, v := range verdicts {
		given[pair{v.By, v.On}]++
		most[v.On] = max(most[v.On], given[pair{v.By, v.On}])
	}
	for _, n := range most {
		sum += n
	}
	return sum
}

func cpuTime(c *cluster.Cluster) (sum time.Duration, err error) {
	for _, i := range c.All() {
		used, err := c.CPUTime(i)
		if err != nil {
			return 0, err
		}
		sum += used
	}
	return sum, nil
}

// timeFaults powers hosts off under the mix. With runs at 0 it goes by the budget.
func (p *point) timeFaults(ctx context.Context, runs int) error {
	c := p.cluster
	_, err := underMix(ctx, c, func() error {
		start := time.Now()
		for run := 0; run < runs || runs == 0 && run < mostRuns && (run < fewestRuns || time.Since(start) < timingBudget); run++ {
			if p.detection != "" {
				failed := func(i int) cluster.Condition { return cluster.Believe(c.AllBut(i), []int{i}, api.Failed) }
				if err := p.timePowerOff(ctx, &p.detections, func() int { return rand.IntN(p.size) }, failed); err != nil {
					return err
				}
			}
			if p.failover != "" {
				replaced := func(i int) cluster.Condition { return cluster.Leads(c.AllBut(i)) }
				if err := p.timePowerOff(ctx, &p.failovers, c.LatestLeader, replaced); err != nil {
					return err
				}
			}
		}
		return nil
	})
	// That a setting is too fast to stay whole is a result, and no fault of the sweep.
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		p.unsettled = true
		return nil
	}
	return err
}

func (p *point) timePowerOff(ctx context.Context, o *outcome, choose func() int, noticed func(victim int) cluster.Condition) error {
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	if err := p.cluster.Rest(ctx, rest); err != nil {
		return err
	}
	victim, start := choose(), time.Now()
	if err := p.cluster.PowerOff(victim); err != nil {
		return err
	}
	end, err := p.cluster.Await(ctx, noticed(victim))
	if errors.Is(err, context.DeadlineExceeded) {
		o.times = append(o.times, time.Since(start)) // Dropping a slow run would flatter the system.
	}
	if err != nil {
		return err
	}
	// News from before the fault was a false alarm, and is no measure of speed.
	if end.After(start) {
		o.times = append(o.times, end.Sub(start))
	}
	return p.cluster.PowerOn(victim)
}
