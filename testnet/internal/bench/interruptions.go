package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/bench/figures"
)

const (
	// stutter is how long a starved agent is stopped in each second.
	stutter = 150 * time.Millisecond
	// briefOutage is the longest silence that the lan profile promises to sit out.
	briefOutage = 750 * time.Millisecond
)

// detectWhileStarved is detectSilence on hosts that keep losing their processors.
func detectWhileStarved(ctx context.Context, j *job) error {
	j.TakeVerdicts()
	starving, stop := context.WithCancel(ctx)
	var starvers errgroup.Group
	for _, i := range j.All() {
		starvers.Go(func() error { return starve(starving, j.Cluster, i) })
	}
	what := fmt.Sprintf("%d members, each stopped for %s in every second", j.size, figures.Duration(stutter))
	// Long enough for every agent to have noticed that it is starved.
	err := sleep.For(ctx, 3*time.Second)
	if err == nil {
		err = j.repeat(ctx, shortRest, func() error {
			victim := rand.IntN(j.size)
			// The victim still runs, so a verdict on it so far is as wrong as any other.
			wrong := j.TakeVerdicts()
			powerOff := func() error { return j.PowerOff(victim) }
			if err := j.time(ctx, "Silent host among "+what, powerOff, cluster.Believe(j.AllBut(victim), []int{victim}, api.Failed)); err != nil {
				return err
			}
			err := errors.Join(j.PowerOn(victim), j.Settle(ctx))
			for _, v := range j.TakeVerdicts() {
				if v.On != victim {
					wrong = append(wrong, v)
				}
			}
			j.tally(what, wrong, anyVerdict)
			return err
		})
	}
	stop()
	return errors.Join(err, starvers.Wait())
}

// starve keeps a rhythm of its own for each member, as separate hosts would.
func starve(ctx context.Context, c *cluster.Cluster, member int) error {
	for next := time.Now().Add(rand.N(time.Second)); sleep.For(ctx, time.Until(next)) == nil; next = next.Add(time.Second) {
		if err := c.Pause(member, stutter); err != nil {
			return err
		}
	}
	return nil
}

func surviveOutage(ctx context.Context, j *job) error {
	row := fmt.Sprintf("1 of %d cut off for %s", j.size, figures.Duration(briefOutage))
	j.TakeVerdicts()
	var longest time.Duration
	return j.repeat(ctx, 0, func() error {
		lasted, err := j.CutOff(rand.IntN(j.size), briefOutage)
		if err != nil {
			return err
		}
		longest = max(longest, lasted)
		// Serf's suspicion runs for 6 periods at 32 members.
		err = j.Rest(ctx, max(time.Second, 7*j.System.Period))
		j.tally(row, j.TakeVerdicts(), anyVerdict)
		// On a busy machine the cut ends late, and a verdict may then be right.
		j.cell(mistakes, row+": the longest cut, as it was made").text = figures.Duration(longest)
		return err
	})
}
