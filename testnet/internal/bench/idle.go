package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
)

func idle(ctx context.Context, j *job) error {
	// The gossip about the joins has ended after ten periods.
	if err := j.Rest(ctx, max(3*time.Second, 10*j.System.Period)); err != nil {
		return err
	}
	start := time.Now()
	before, err := j.usage()
	if err != nil {
		return err
	}
	if err := sleep.For(ctx, j.bench.Window); err != nil {
		return err
	}
	seconds := time.Since(start).Seconds()
	after, err := j.usage()
	if err = errors.Join(j.Crashed(), err); err != nil {
		return err
	}
	others, err := j.nonVoters(ctx)
	if err != nil {
		return err
	}

	sent := func(i int) float64 { return float64(after[i].sent-before[i].sent) / seconds / 1000 }
	cpu := func(i int) float64 { return (after[i].cpu - before[i].cpu).Seconds() / seconds * 100 }
	resident := func(i int) float64 { return float64(after[i].resident) / 1e6 }
	record := func(row, format string, value float64) {
		c := j.cell(costs, fmt.Sprintf("%d members: %s", j.size, row))
		c.value, c.text = value, fmt.Sprintf(format, value)
	}
	j.meanSent = mean(j.All(), sent)
	record("sent, mean of all", "%.2f KB/s", j.meanSent)
	if j.size > cluster.Voters {
		record("sent, mean of non-voters", "%.2f KB/s", mean(others, sent))
	}
	record("sent, busiest member", "%.2f KB/s", slices.Max(each(j.All(), sent)))
	// Tuned Serf is the library inside this program, so its memory says nothing about Serf's.
	if j.system != tuned {
		record("resident memory, mean", "%.1f MB", mean(j.All(), resident))
	}
	record("share of a core, mean", "%.2f%%", mean(j.All(), cpu))
	return nil
}

func (j *job) nonVoters(ctx context.Context) ([]int, error) {
	if j.system != muster && j.system != baseline {
		return j.All(), nil
	}
	voters, err := j.voters(ctx)
	return slices.DeleteFunc(j.All(), func(i int) bool { return slices.Contains(voters, i) }), err
}

func each(members []int, value func(int) float64) []float64 {
	var values []float64
	for _, i := range members {
		values = append(values, value(i))
	}
	return values
}

func mean(members []int, value func(int) float64) float64 {
	sum := 0.0
	for _, v := range each(members, value) {
		sum += v
	}
	return sum / float64(len(members))
}
