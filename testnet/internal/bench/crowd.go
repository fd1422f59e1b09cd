package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/bench/figures"
)

// crowdRest is how long a crowd is watched after it has converged, in case it falls apart again.
const crowdRest = 3 * time.Second

// gatherCrowd has every member look for all the others at one instant, in the three
// ways in which that happens: a first start, a start after a power cut, and a heal.
func gatherCrowd(ctx context.Context, j *job) error {
	for run := range j.count {
		if run > 0 {
			if err := j.renewCluster(); err != nil {
				return err
			}
		}
		for _, phase := range []func(context.Context, *job) error{startCrowd, restartCrowd, healCrowd} {
			if err := phase(ctx, j); err != nil {
				return err
			}
		}
	}
	return nil
}

func startCrowd(ctx context.Context, j *job) error {
	return j.startAtOnce(ctx, fmt.Sprintf("%d fresh agents start at once", j.size))
}

func restartCrowd(ctx context.Context, j *job) error {
	if err := j.KillAll(); err != nil {
		return err
	}
	return j.startAtOnce(ctx, fmt.Sprintf("%d killed agents restart at once", j.size))
}

func (j *job) startAtOnce(ctx context.Context, what string) error {
	release, err := j.StartHeld(j.All()...)
	if err != nil {
		return err
	}
	// After a restart, to call a member failed that is not back yet is no mistake.
	wrong := func(v cluster.Verdict) bool { return v.WasAlive }
	return j.converge(ctx, what, release, wrong)
}

func healCrowd(ctx context.Context, j *job) error {
	order := rand.Perm(j.size)
	a, b := order[:j.size/2], order[j.size/2:]
	row := fmt.Sprintf("Half of %d cut off until each side says the other failed", j.size)
	cut := func() error { return j.Partition(a, b) }
	if err := j.time(ctx, row, cut, cluster.Both(cluster.Believe(a, b, api.Failed), cluster.Believe(b, a, api.Failed))); err != nil {
		return err
	}
	if err := sleep.For(ctx, rand.N(j.System.HealPeriod)); err != nil {
		return err
	}
	sameSide := func(v cluster.Verdict) bool { return slices.Contains(a, v.By) == slices.Contains(a, v.On) }
	return j.converge(ctx, fmt.Sprintf("Partition of %d heals", j.size), func() error { return j.Net.SetRules(nil) }, sameSide)
}

// converge records the time, the bytes and the wrong verdicts from an event
// until every view is whole, and all name one leader where there is one.
func (j *job) converge(ctx context.Context, what string, event func() error, wrong func(cluster.Verdict) bool) error {
	before, err := j.sentBytes()
	if err != nil {
		return err
	}
	converged := cluster.Condition(cluster.AllAlive)
	if j.System.Elects {
		converged = cluster.Both(converged, cluster.OneLeader)
	}
	row := what + ", until all have converged"
	if err := j.time(ctx, row, event, converged); err != nil {
		return err
	}
	after, err := j.sentBytes()
	if err != nil {
		return err
	}
	sent := func(i int) float64 { return float64(after[i]-before[i]) / 1000 }
	j.average(traffic, what+": sent, mean of all", "%.0f KB", mean(j.All(), sent))
	j.average(traffic, what+": sent, busiest member", "%.0f KB", slices.Max(each(j.All(), sent)))

	samples := j.cell(timings, row).samples
	took := samples[len(samples)-1]
	j.bench.progress.Printf("%s of %s: %s: %s", j.name, j.system, row, figures.Duration(took))
	if took >= cluster.Timeout {
		err = errors.New("the crowd did not converge, so the rest of the trial was left out")
	} else {
		err = j.Rest(ctx, crowdRest)
	}
	j.tally(what, j.TakeVerdicts(), wrong)
	return err
}

func (j *job) sentBytes() ([]uint64, error) {
	var sent []uint64
	for _, h := range j.Hosts {
		t, err := h.Traffic()
		if err != nil {
			return nil, err
		}
		sent = append(sent, t.SentBytes)
	}
	return sent, nil
}
