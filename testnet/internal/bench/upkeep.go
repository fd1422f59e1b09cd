package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/procnet"
)

const (
	replaceAfter = 3 * time.Second
	// reboot is how long a drained member stays down.
	reboot = 500 * time.Millisecond
	// checkInterval is the agent's own.
	checkInterval = 2 * time.Second
)

// voters waits for the cluster to be whole, and lists the members with a vote.
func (j *job) voters(ctx context.Context) ([]int, error) {
	if err := j.Settle(ctx); err != nil {
		return nil, err
	}
	status, err := j.Status(ctx)
	return j.healthyVoters(status), err
}

func (j *job) healthyVoters(status api.Status) []int {
	return slices.DeleteFunc(j.All(), func(i int) bool {
		return !slices.ContainsFunc(status.Voters, func(v api.Voter) bool {
			return v.Name == j.Hosts[i].Name() && v.State == api.VoterFull && v.Healthy
		})
	})
}

// loseVoters kills voters for good until no spare is left, and then one more.
func loseVoters(ctx context.Context, j *job) error {
	if err := j.command(ctx, 0, j.bench.Muster, "policy", "--replace-after", replaceAfter.String()); err != nil {
		return err
	}
	voters, err := j.voters(ctx)
	if err != nil {
		return err
	}
	for alive := j.size - 1; alive >= cluster.Voters-1; alive-- {
		// A promotion is a change of voters too. Let it end before the next kill.
		if err := sleep.For(ctx, leaderRest+rand.N(j.System.Period)); err != nil {
			return err
		}
		leader, err := j.Leader(ctx)
		if err != nil {
			return err
		}
		victim, start := voters[rand.IntN(len(voters))], time.Now()
		gaps, err := j.gapsDuring(ctx, func() error {
			if err := j.Kill(victim); err != nil {
				return err
			}
			return j.Poll(ctx, func() bool {
				status, err := j.Status(ctx)
				voters = j.healthyVoters(status)
				return err == nil && !slices.Contains(voters, victim) && status.FailureTolerance == min(alive, cluster.Voters)-status.Quorum
			})
		})
		if err != nil {
			return fmt.Errorf("with %d members left: %w", alive, err)
		}
		if alive >= cluster.Voters {
			j.sample(fmt.Sprintf("Voter of %d killed for good until tolerance is back, replace-after %s", j.size, replaceAfter), time.Since(start))
		}
		if victim != leader {
			j.total("Lapses of the lease while a dead follower is replaced", len(gaps))
		}
	}
	return nil
}

// restartAll has every member ask for a drain at once, and restart when it gets one.
func restartAll(ctx context.Context, j *job) error {
	row := fmt.Sprintf("All %d restart, gated on drain: ", j.size)
	return j.repeat(ctx, leaderRest, func() error {
		before, err := j.voters(ctx)
		if err != nil {
			return err
		}
		var after []int
		start := time.Now()
		gaps, err := j.gapsDuring(ctx, func() (err error) {
			g, groupCtx := errgroup.WithContext(ctx)
			for _, i := range j.All() {
				g.Go(func() error { return j.drainAndRestart(groupCtx, i) })
			}
			if err := g.Wait(); err != nil {
				return err
			}
			after, err = j.voters(ctx)
			return err
		})
		if err != nil {
			return err
		}
		j.sample(row+"until all are back", time.Since(start))
		j.sample(row+"longest time with no lease holder", longest(gaps))
		j.total(row+"voters replaced", len(slices.DeleteFunc(before, func(i int) bool { return slices.Contains(after, i) })))
		return nil
	})
}

func (j *job) drainAndRestart(ctx context.Context, i int) error {
	if err := j.command(ctx, i, j.bench.Muster, "drain", "--wait", cluster.Timeout.String(), j.Hosts[i].Name()); err != nil {
		return err
	}
	return errors.Join(j.Stop(i), sleep.For(ctx, reboot), j.Start(i))
}

func sickFile(h *procnet.Host) string { return filepath.Join(h.Dir(), "sick") }

func checkFlags(h *procnet.Host) []string {
	return []string{"--check", "test ! -e '" + strings.ReplaceAll(sickFile(h), "'", `'\''`) + "'"}
}

func failCheck(ctx context.Context, j *job) error {
	return j.repeatOnLeader(ctx, func(old int) error {
		if err := sleep.For(ctx, rand.N(checkInterval)); err != nil {
			return err
		}
		sicken := func() error { return os.WriteFile(sickFile(j.Hosts[old]), nil, 0o600) }
		if err := j.time(ctx, "Leader's check starts failing until a ready member leads", sicken, cluster.Leads(j.AllBut(old))); err != nil {
			return err
		}
		if err := os.Remove(sickFile(j.Hosts[old])); err != nil {
			return err
		}
		return j.Poll(ctx, func() bool { return !j.View(old).NotReady })
	})
}
