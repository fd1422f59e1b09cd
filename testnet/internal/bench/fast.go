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
)

// stayCalm counts the false alarms of one window in which no member fails.
func stayCalm(what string, load func(*job) error) func(context.Context, *job) error {
	return func(ctx context.Context, j *job) error {
		verdicts, err := j.endure(ctx, func() error {
			j.TakeElections()
			return load(j)
		})
		if err == nil {
			// A leader that was lost at the very end has no successor yet.
			err = j.Settle(ctx)
		}
		if err != nil {
			return err
		}
		row := fmt.Sprintf("%d members, %s for %s", j.size, what, j.bench.Window)
		j.tally(row, verdicts, anyVerdict)
		j.cell(elections, row).text = fmt.Sprint(j.TakeElections())
		return nil
	}
}

func noLoad(*job) error { return nil }

// killLeadersUnderLocks keeps a "muster run" on every member but the leader,
// each with a lock of its own at the shortest TTL that the agents allow.
func killLeadersUnderLocks(ctx context.Context, j *job) error {
	status, err := j.Status(ctx)
	if err != nil {
		return err
	}
	ttl := time.Duration(status.Timings.MinTTLMS) * time.Millisecond
	holders := map[int]*holder{}
	kills, held, lost := 0, 0, 0
	// A holder exits within a TTL of its last renewal, so each count follows a rest of that length.
	countLost := func() {
		for member, h := range holders {
			held++
			if h.exited() {
				lost++
				delete(holders, member)
			}
		}
	}
	err = j.repeat(ctx, ttl, func() error {
		countLost()
		leader, err := j.Leader(ctx)
		if err != nil {
			return err
		}
		if err := j.holdBesideLeader(ctx, holders, leader, ttl); err != nil {
			return err
		}
		// The newest holder has just renewed, and the kill must find it anywhere between two renewals.
		if err := errors.Join(sleep.For(ctx, rand.N(ttl/5)), j.Kill(leader)); err != nil {
			return err
		}
		kills++
		if _, err := j.Await(ctx, cluster.Leads(j.AllBut(leader))); err != nil {
			return fmt.Errorf("waited for the next leader: %w", err)
		}
		return j.Start(leader)
	})
	if err == nil {
		err = j.Rest(ctx, ttl)
	}
	if countLost(); kills > 0 {
		j.countLocks(fmt.Sprintf("Locks lost in %d kills of the leader (%s TTL)", kills, figures.Duration(ttl)), lost, held)
	}
	return err
}

// holdBesideLeader ends the leader's holder, whose agent is about to die, and
// starts one on each other member that has none.
func (j *job) holdBesideLeader(ctx context.Context, holders map[int]*holder, leader int, ttl time.Duration) error {
	if h := holders[leader]; h != nil {
		delete(holders, leader)
		if err := h.Kill(); err != nil {
			return err
		}
	}
	for _, member := range j.AllBut(leader) {
		if holders[member] != nil {
			continue
		}
		h, err := j.startHolder(member, fmt.Sprint("lock", time.Now().UnixNano()), ttl)
		if err != nil {
			return err
		}
		holders[member] = h
		if err := j.awaitStart(ctx, h); err != nil {
			return err
		}
	}
	return nil
}
