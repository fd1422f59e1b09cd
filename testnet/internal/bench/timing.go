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
)

const (
	// shortRest lets the gossip about the last run die down.
	shortRest = 400 * time.Millisecond
	// leaderRest outlasts the time for which a restarted voter will not vote.
	leaderRest = time.Second
	// trialBudget ends a slow trial early, unless the user chose the count. The tables give the runs made.
	trialBudget = 4 * time.Minute
)

// repeat makes each run on a whole and rested cluster.
func (j *job) repeat(ctx context.Context, rest time.Duration, run func() error) error {
	start := time.Now()
	for i := 0; i < j.count && (j.bench.Runs > 0 || time.Since(start) < trialBudget); i++ {
		if err := j.Rest(ctx, rest); err != nil {
			return err
		}
		if err := run(); err != nil {
			return err
		}
	}
	return nil
}

// time adds to a row how long it took from just before a fault until a condition held.
func (j *job) time(ctx context.Context, row string, fault func() error, until cluster.Condition) error {
	start := time.Now()
	if err := fault(); err != nil {
		return err
	}
	end, err := j.Await(ctx, until)
	switch {
	case errors.Is(err, cluster.ErrTimeout):
		j.sample(row, cluster.Timeout) // Dropping a slow run would flatter the system.
	case err != nil:
		return err
	default:
		j.sample(row, end.Sub(start))
	}
	return nil
}

func detectKill(ctx context.Context, j *job) error {
	row := fmt.Sprintf("SIGKILL until every survivor says failed, %d members", j.size)
	return j.repeat(ctx, shortRest, func() error {
		victim := rand.IntN(j.size)
		kill := func() error { return j.Kill(victim) }
		if err := j.time(ctx, row, kill, cluster.Believe(j.AllBut(victim), []int{victim}, api.Failed)); err != nil {
			return err
		}
		return j.Start(victim)
	})
}

func detectSilence(ctx context.Context, j *job) error {
	row := fmt.Sprintf("Silent host until every survivor says failed, %d members", j.size)
	if j.bridge {
		row += " on a bridge that drops ARP too"
	}
	return j.repeat(ctx, shortRest, func() error {
		victim := rand.IntN(j.size)
		powerOff := func() error { return j.PowerOff(victim) }
		if err := j.time(ctx, row, powerOff, cluster.Believe(j.AllBut(victim), []int{victim}, api.Failed)); err != nil {
			return err
		}
		return j.PowerOn(victim)
	})
}

func partitionAndHeal(ctx context.Context, j *job) error {
	cutRow := fmt.Sprintf("Half of %d cut off until each side says the other failed", j.size)
	healRow := fmt.Sprintf("Partition of %d healed until all views are whole", j.size)
	return j.repeat(ctx, time.Second, func() error {
		order := rand.Perm(j.size)
		a, b := order[:j.size/2], order[j.size/2:]
		cut := func() error { return j.Partition(a, b) }
		sameSide := func(v cluster.Verdict) bool { return slices.Contains(a, v.By) == slices.Contains(a, v.On) }

		j.TakeVerdicts()
		if err := j.time(ctx, cutRow, cut, cluster.Both(cluster.Believe(a, b, api.Failed), cluster.Believe(b, a, api.Failed))); err != nil {
			return err
		}
		if err := sleep.For(ctx, rand.N(j.System.HealPeriod)); err != nil {
			return err
		}
		j.tally(fmt.Sprintf("Half of %d cut off: on one's own side", j.size), j.TakeVerdicts(), sameSide)
		if err := j.time(ctx, healRow, func() error { return j.Net.SetRules(nil) }, cluster.AllAlive); err != nil {
			return err
		}
		// Stale verdicts may still be on their way.
		if err := j.Rest(ctx, time.Second); err != nil {
			return err
		}
		j.tally(fmt.Sprintf("Partition of %d healed: on one's own side", j.size), j.TakeVerdicts(), sameSide)
		return nil
	})
}

// repeatOnLeader is repeat for faults that strike the leader.
func (j *job) repeatOnLeader(ctx context.Context, run func(leader int) error) error {
	return j.repeat(ctx, leaderRest, func() error {
		leader, err := j.Leader(ctx)
		if err != nil {
			return err
		}
		return run(leader)
	})
}

func failOverAfterKill(ctx context.Context, j *job) error {
	return j.repeatOnLeader(ctx, func(old int) error {
		kill := func() error { return j.Kill(old) }
		if err := j.time(ctx, "Leader killed until the next one leads", kill, cluster.Leads(j.AllBut(old))); err != nil {
			return err
		}
		return j.Start(old)
	})
}

func failOverAfterCut(ctx context.Context, j *job) error {
	return j.repeatOnLeader(ctx, func(old int) error {
		cut := func() error { return j.Hosts[old].Silence(true) }
		if err := j.time(ctx, "Leader cut off until the next one leads", cut, cluster.Leads(j.AllBut(old))); err != nil {
			return err
		}
		return j.Hosts[old].Silence(false)
	})
}

func handOver(ctx context.Context, j *job) error {
	return j.repeatOnLeader(ctx, func(old int) error {
		stop := func() error { return j.Stop(old) }
		gaps, err := j.gapsDuring(ctx, func() error {
			return j.time(ctx, "Leader given SIGTERM until the next one leads", stop, cluster.Leads(j.AllBut(old)))
		})
		if err != nil {
			return err
		}
		j.sample("Leader given SIGTERM: time with no lease holder", longest(gaps))
		return j.Start(old)
	})
}

func startTogether(ctx context.Context, j *job) error {
	row := fmt.Sprintf("%d fresh agents started together until one leads", j.size)
	for range j.count {
		// The cluster before this one has warmed the page cache.
		if err := j.renewCluster(); err != nil {
			return err
		}
		if err := j.time(ctx, row, func() error { return j.Start(j.All()...) }, cluster.Leads(j.All())); err != nil {
			return err
		}
	}
	return nil
}

func listMembers(ctx context.Context, j *job) error {
	for range j.count {
		start := time.Now()
		if err := j.command(ctx, 0, j.System.ListArgs(j.Hosts[0])...); err != nil {
			return err
		}
		j.sample("The `members` command, from start to exit", time.Since(start))
	}
	return nil
}
