package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/bench/figures"
	"github.com/muster/muster/testnet/internal/link"
)

const freezeFor = 8 * time.Second

func anyVerdict(cluster.Verdict) bool { return true }

func freeze(count int) func(context.Context, *job) error {
	return func(ctx context.Context, j *job) error {
		row := fmt.Sprintf("%d of %d frozen for %s", count, j.size, freezeFor)
		return j.repeat(ctx, shortRest, func() (err error) {
			victims := rand.Perm(j.size)[:count]
			j.TakeVerdicts()
			for _, i := range victims {
				err = errors.Join(err, j.Procs[i].Freeze())
			}
			err = errors.Join(err, sleep.For(ctx, freezeFor))
			for _, i := range victims {
				err = errors.Join(err, j.Procs[i].Thaw())
			}
			if err != nil {
				return err
			}
			// What a member says on waking counts too.
			err = j.Rest(ctx, time.Second)
			j.tally(row, j.TakeVerdicts(), anyVerdict)
			return err
		})
	}
}

// endure returns the verdicts given during one window that starts with a fault.
func (j *job) endure(ctx context.Context, fault func() error) ([]cluster.Verdict, error) {
	if err := j.Rest(ctx, time.Second); err != nil {
		return nil, err
	}
	j.TakeVerdicts()
	if err := fault(); err != nil {
		return nil, err
	}
	if err := sleep.For(ctx, j.bench.Window); err != nil {
		return nil, err
	}
	// A crashed agent gives no verdicts, and must not pass for a calm one.
	return j.TakeVerdicts(), j.Crashed()
}

func loseEverywhere(ctx context.Context, j *job) error {
	all := j.Names(j.All()...)
	verdicts, err := j.endure(ctx, func() error { return j.Net.SetRules([]link.Rule{{From: all, To: all, Loss: 0.1}}) })
	if err == nil {
		j.tally(fmt.Sprintf("10%% loss among %d for %s", j.size, j.bench.Window), verdicts, anyVerdict)
	}
	return err
}

func loseInbound(ctx context.Context, j *job) error {
	lossy := rand.IntN(j.size)
	var start time.Time
	var earlier int
	verdicts, err := j.endure(ctx, func() error {
		start, earlier = time.Now(), len(j.View(lossy).ReadyChanges)
		return j.Net.SetRules([]link.Rule{{From: j.Names(j.All()...), To: j.Names(lossy), Loss: 0.8}})
	})
	if err != nil {
		return err
	}
	row := fmt.Sprintf("80%% inbound loss at 1 of %d for %s: ", j.size, j.bench.Window)
	j.tally(row+"on healthy members, by healthy ones", verdicts, func(v cluster.Verdict) bool { return v.By != lossy && v.On != lossy })
	j.tally(row+"by the lossy one", verdicts, func(v cluster.Verdict) bool { return v.By == lossy })
	j.tally(row+"on the lossy one", verdicts, func(v cluster.Verdict) bool { return v.On == lossy })
	if j.system == muster {
		j.cell(mistakes, row+"its readiness").text = describeReadiness(j.View(lossy).ReadyChanges[earlier:], start)
	}
	return nil
}

func describeReadiness(changes []time.Time, start time.Time) string {
	switch len(changes) {
	case 0:
		return "stayed ready"
	case 1:
		return "not ready after " + figures.Duration(changes[0].Sub(start)) + ", and stayed so"
	}
	return fmt.Sprintf("changed %d times", len(changes))
}

// occupyCores lasts until the job's cluster is closed.
func occupyCores(j *job) error {
	_, err := cluster.Spin(j.Hosts[0])
	return err
}

func keepCoresBusy(ctx context.Context, j *job) error {
	verdicts, err := j.endure(ctx, func() error { return occupyCores(j) })
	if err == nil {
		j.tally(fmt.Sprintf("All cores busy under %d for %s", j.size, j.bench.Window), verdicts, anyVerdict)
	}
	return err
}
