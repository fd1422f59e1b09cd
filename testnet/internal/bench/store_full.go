package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/kv"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/bench/figures"
	"github.com/muster/muster/testnet/internal/bench/load"
)

const (
	// fullValueBytes brings the most keys, with their names, to 99% of the most bytes.
	fullValueBytes = 820
	// buildUp lets the crowd's load build up before a fault.
	buildUp = 2 * time.Second

	killedRow = "Voter killed until every survivor says failed"
	silentRow = "Voter's host silent until every survivor says failed"
)

var storeCrowd = load.Crowd{Writers: manyClients, OfKeys: 800, OfPrefixes: 196, OfAll: 4}

// fullStore is the trial of a store at its limits.
type fullStore struct {
	*job
	generator *load.Remote
	// peaks has each host's highest resident memory so far, over all the agents that it has run.
	peaks   []int
	slowest time.Duration
}

func strainStore(ctx context.Context, j *job) (err error) {
	defer func() {
		// Whatever else failed then, the crash is the cause.
		if crash := j.Crashed(); crash != nil {
			err = fmt.Errorf("%w. An agent that passes the cap on its memory exits with status 134", crash)
		}
	}()
	generator, err := j.startLoad()
	if err != nil {
		return err
	}
	defer generator.Close()
	f := &fullStore{job: j, generator: generator, peaks: make([]int, j.size)}
	if err := j.command(ctx, 0, j.bench.Muster, "policy", "--voters", fmt.Sprint(storeVoters), "--replace-after", replaceAfter.String()); err != nil {
		return err
	}
	for _, i := range j.All() {
		if err := j.capMemory(ctx, i); err != nil {
			return err
		}
	}
	for _, step := range []func(context.Context, int) error{f.killWhileIdle, f.silenceWhileIdle} {
		if err := f.repeatOnFollower(ctx, step); err != nil {
			return err
		}
	}
	for _, keys := range []int{kv.MaxKeys / 10, kv.MaxKeys} {
		if err := f.timeWrites(ctx, keys); err != nil {
			return err
		}
	}
	for _, step := range []func(context.Context, int) error{f.replaceUnderLoad, f.silenceUnderLoad} {
		if err := f.repeatOnFollower(ctx, step); err != nil {
			return err
		}
	}
	return errors.Join(generator.Check(ctx, j.sockets(0)), f.notePeaks())
}

// awaitVoters waits until there are three healthy voters, and no other member has a seat.
func (f *fullStore) awaitVoters(ctx context.Context, without int) (voters []int, err error) {
	err = f.Poll(ctx, func() bool {
		status, err := f.Status(ctx)
		voters = f.healthyVoters(status)
		return err == nil && len(status.Voters) == storeVoters && len(voters) == storeVoters && !slices.Contains(voters, without)
	})
	if err != nil {
		return nil, fmt.Errorf("wait for %d healthy voters: %w", storeVoters, err)
	}
	return voters, nil
}

// repeatOnFollower picks a voter that does not lead, so that no fault excuses a lapse of
// the lease. run ends the victim's agent, and it is started again afterwards.
func (f *fullStore) repeatOnFollower(ctx context.Context, run func(ctx context.Context, victim int) error) error {
	return f.repeat(ctx, leaderRest, func() error {
		voters, err := f.awaitVoters(ctx, -1)
		if err != nil {
			return err
		}
		leader, err := f.Leader(ctx)
		if err != nil {
			return err
		}
		followers := slices.DeleteFunc(voters, func(i int) bool { return i == leader })
		victim := followers[rand.IntN(len(followers))]
		if err := run(ctx, victim); err != nil {
			return err
		}
		if err := errors.Join(f.Hosts[victim].Silence(false), f.Start(victim)); err != nil {
			return err
		}
		return errors.Join(f.capMemory(ctx, victim), f.notePeaks())
	})
}

func (f *fullStore) kill(ctx context.Context, row string, victim int) error {
	return f.time(ctx, row, func() error { return f.Kill(victim) }, cluster.Believe(f.AllBut(victim), []int{victim}, api.Failed))
}

func (f *fullStore) silence(ctx context.Context, row string, victim int) error {
	powerOff := func() error { return errors.Join(f.Hosts[victim].Silence(true), f.Kill(victim)) }
	return f.time(ctx, row, powerOff, cluster.Believe(f.AllBut(victim), []int{victim}, api.Failed))
}

func (f *fullStore) killWhileIdle(ctx context.Context, victim int) error {
	return f.kill(ctx, killedRow+", idle", victim)
}

func (f *fullStore) silenceWhileIdle(ctx context.Context, victim int) error {
	return f.silence(ctx, silentRow+", idle", victim)
}

func (f *fullStore) timeWrites(ctx context.Context, keys int) error {
	if err := f.Rest(ctx, leaderRest); err != nil {
		return err
	}
	sockets := f.sockets(f.All()...)
	if err := f.generator.Fill(ctx, sockets, keys, fullValueBytes); err != nil {
		return err
	}
	for range f.count {
		count, cost, err := f.costOf(func() (load.Count, error) { return f.generator.Write(ctx, sockets, manyClients, f.bench.spell()) })
		if err != nil {
			return err
		}
		row := fmt.Sprintf("%d keys, no watchers: ", keys)
		f.spread(fullStores, row+"writes a second", "", count.PerSecond())
		f.spread(fullStores, row+"processor time of all agents for a write", " µs", cost)
	}
	return nil
}

func (f *fullStore) silenceUnderLoad(ctx context.Context, victim int) error {
	return f.underLoad(ctx, victim, func() error { return f.silence(ctx, silentRow+", store full and busy", victim) })
}

func (f *fullStore) replaceUnderLoad(ctx context.Context, victim int) error {
	before, err := f.awaitVoters(ctx, -1)
	if err != nil {
		return err
	}
	err = f.underLoad(ctx, victim, func() error {
		start := time.Now()
		if err := f.kill(ctx, killedRow+", store full and busy", victim); err != nil {
			return err
		}
		// A spare that cannot catch up under the load is a result, and the other counts still matter.
		if _, err := f.awaitVoters(ctx, victim); err != nil && !errors.Is(err, cluster.ErrTimeout) {
			return err
		}
		f.sample(fmt.Sprintf("Voter killed until a spare votes, store full and busy, replace-after %s", replaceAfter), time.Since(start))
		return nil
	})
	if err != nil {
		return err
	}
	after, err := f.awaitVoters(ctx, victim)
	if err != nil {
		return err
	}
	newcomer := slices.DeleteFunc(after, func(i int) bool { return slices.Contains(before, i) })[0]
	// The leader answers every read, so only as the leader does the newcomer show its own copy.
	if err := f.command(ctx, newcomer, f.bench.Muster, "transfer", f.Hosts[newcomer].Name()); err != nil {
		return err
	}
	if _, err := f.Await(ctx, cluster.Leads([]int{newcomer})); err != nil {
		return fmt.Errorf("wait for the new voter to lead: %w", err)
	}
	if err := f.generator.Check(ctx, f.sockets(newcomer)); err != nil {
		return fmt.Errorf("check the new voter's keys: %w", err)
	}
	f.totalIn(fullStores, "New voters that had the latest value of every key", 1)
	// The host comes back as a new member, which is the next run's spare.
	return os.RemoveAll(f.Hosts[victim].DataDir())
}

// underLoad has the crowd use every member but the victim, and counts what goes wrong meanwhile.
func (f *fullStore) underLoad(ctx context.Context, victim int, fault func() error) error {
	f.TakeVerdicts()
	f.TakeElections()
	var outcome load.Outcome
	gaps, err := f.gapsDuring(ctx, func() (err error) {
		if err := f.generator.Gather(ctx, f.sockets(f.AllBut(victim)...), storeCrowd); err != nil {
			return err
		}
		if err := errors.Join(sleep.For(ctx, buildUp+rand.N(f.System.Period)), f.notePeaks()); err != nil {
			return err
		}
		if err := fault(); err != nil {
			return err
		}
		outcome, err = f.generator.Disperse(ctx)
		return err
	})
	if err != nil {
		return err
	}
	f.totalIn(fullStores, "Lapses of the lease", len(gaps))
	f.totalIn(fullStores, "Changes of leader, or leases got back", f.TakeElections())
	f.totalIn(fullStores, "Verdicts on members that were running", len(slices.DeleteFunc(f.TakeVerdicts(), func(v cluster.Verdict) bool { return v.On == victim })))
	f.totalIn(fullStores, "Writes and watches that ended in an error", outcome.Errors)
	if outcome.Errors > 0 {
		f.bench.progress.Printf("%s: the first of %d errors: %q", f.name, outcome.Errors, outcome.FirstError)
	}
	f.spread(fullStores, "Writes a second, with the watchers and the faults", "", outcome.Writes.PerSecond())
	f.slowest = max(f.slowest, outcome.Slowest)
	f.cell(fullStores, "The slowest of those writes").text = figures.Duration(f.slowest)
	return nil
}

// notePeaks must come before each kill, which takes the agent's record with it.
func (f *fullStore) notePeaks() error {
	for i, p := range f.Procs {
		peak, err := peakResident(p.Pid())
		if err != nil {
			return fmt.Errorf("read the peak memory of %s: %w", f.Hosts[i].Name(), err)
		}
		f.peaks[i] = max(f.peaks[i], peak)
		f.cell(fullStores, "Peak resident memory on "+f.Hosts[i].Name()).text = fmt.Sprintf("%.0f MB of %.0f MB", float64(f.peaks[i])/1e6, memoryCap/1e6)
	}
	return nil
}
