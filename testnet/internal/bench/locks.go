package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/muster/muster/internal/sleep"
)

const (
	// shortTTL is the least that either system allows at its defaults.
	shortTTL   = 2 * time.Second
	defaultTTL = 5 * time.Second
	manyLocks  = 1000
)

// countLocks adds to a row of the table of locks.
func (j *job) countLocks(row string, n, of int) {
	c := j.cell(locking, row)
	c.count, c.runs = c.count+n, c.runs+of
	c.text = fmt.Sprintf("%d of %d", c.count, c.runs)
}

// bystanders waits for a whole cluster, and returns its leader and two other members.
func (j *job) bystanders(ctx context.Context) (leader, one, another int, err error) {
	if err = j.Rest(ctx, 0); err == nil {
		leader, err = j.Leader(ctx)
	}
	return leader, (leader + 1) % j.size, (leader + 2) % j.size, err
}

// lockFaults divides its runs among the faults. Each fault is made once, and strikes one lock for each of its runs.
func lockFaults(ctx context.Context, j *job) error {
	type fault struct {
		name       string
		make       func(c contest, member int) error
		undo       func(member int) error
		onlyMuster bool
	}
	signal := func(sig syscall.Signal, watcher bool) func(contest, int) error {
		return func(c contest, _ int) error { return c.signal(sig, watcher) }
	}
	faults := []fault{
		{name: "wrapper killed", make: signal(syscall.SIGKILL, false)},
		{name: "wrapper frozen", make: signal(syscall.SIGSTOP, false)},
		{name: "watcher killed", make: signal(syscall.SIGKILL, true), onlyMuster: true},
		{name: "watcher frozen", make: signal(syscall.SIGSTOP, true), onlyMuster: true},
		{name: "agent killed", make: func(_ contest, i int) error { return j.Kill(i) }, undo: func(i int) error { return j.Start(i) }},
		{name: "agent frozen", make: func(_ contest, i int) error { return j.Procs[i].Freeze() }, undo: func(i int) error { return j.Procs[i].Thaw() }},
		{name: "host cut off", make: func(_ contest, i int) error { return j.Hosts[i].Silence(true) }, undo: func(i int) error { return j.Hosts[i].Silence(false) }},
	}
	for _, f := range faults {
		if f.onlyMuster && j.system != muster {
			continue
		}
		_, victim, other, err := j.bystanders(ctx)
		if err != nil {
			return err
		}
		err = j.contend(ctx, (j.count+len(faults)-1)/len(faults), victim, other, shortTTL, func(c contest) error {
			if err := errors.Join(f.make(c, victim), j.awaitStart(ctx, c.waiters...)); err != nil {
				return err
			}
			for _, w := range c.waiters {
				j.countLocks("Two commands at once: "+f.name, min(w.start.Load().busy, 1), 1)
			}
			if f.undo != nil {
				return f.undo(victim)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return nil
}

// timeSuccession times how long after fault each waiter's command starts.
func (j *job) timeSuccession(ctx context.Context, row string, c contest, fault func() error) error {
	start := time.Now()
	if err := errors.Join(fault(), j.awaitStart(ctx, c.waiters...)); err != nil {
		return err
	}
	for _, w := range c.waiters {
		j.sample(row, w.start.Load().at.Sub(start))
	}
	return nil
}

func lockKill(ctx context.Context, j *job) error {
	for range j.count {
		_, victim, other, err := j.bystanders(ctx)
		if err != nil {
			return err
		}
		if err := j.contend(ctx, 1, victim, other, shortTTL, func(c contest) error {
			return j.timeSuccession(ctx, "Lock holder killed, until the next command starts (2 s TTL)", c, func() error { return c.signal(syscall.SIGKILL, false) })
		}); err != nil {
			return err
		}
	}
	return nil
}

// lockCut holds its locks at once. They are taken in turn, so the cut finds
// each at a different point between two renewals.
func lockCut(ctx context.Context, j *job) error {
	for _, whose := range []string{"Lock holder's host", "Lock holder's host, which leads,"} {
		leader, victim, other, err := j.bystanders(ctx)
		if err != nil {
			return err
		}
		if whose != "Lock holder's host" {
			victim = leader
		}
		if err := j.contend(ctx, j.count, victim, other, shortTTL, func(c contest) error {
			err := j.timeSuccession(ctx, whose+" cut off, until the next command starts (2 s TTL)", c, func() error { return j.Hosts[victim].Silence(true) })
			return errors.Join(err, j.Hosts[victim].Silence(false))
		}); err != nil {
			return err
		}
	}
	return nil
}

func lockKeep(ctx context.Context, j *job) error {
	for _, row := range []string{"the leader is killed", "the local agent is stopped and started"} {
		leader, home, other, err := j.bystanders(ctx)
		if err != nil {
			return err
		}
		victim, end, down := leader, j.Kill, defaultTTL
		if row != "the leader is killed" {
			victim, end, down = home, j.Stop, 0
		}
		if err := j.contend(ctx, j.count, home, other, defaultTTL, func(c contest) error {
			if err := errors.Join(end(victim), sleep.For(ctx, down), j.Start(victim), sleep.For(ctx, defaultTTL*3/2-down)); err != nil {
				return err
			}
			for i, h := range c.holders {
				lost := 0
				if h.exited() || c.waiters[i].start.Load() != nil {
					lost = 1
				}
				j.countLocks("Locks lost when "+row+" (5 s TTL)", lost, 1)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// lockMany holds its locks from this process, each through its own member's agent.
func lockMany(ctx context.Context, j *job) error {
	var programs sync.WaitGroup
	defer programs.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	agents, closeAgents, err := j.clients()
	if err != nil {
		return err
	}
	defer closeAgents()
	var held, ended atomic.Int64
	for i := range manyLocks {
		programs.Go(func() {
			defer ended.Add(1)
			_ = agents[i%j.size].Lead(ctx, fmt.Sprint("lock", i), func(ctx context.Context, _ uint64) error { // Any end counts as a loss.
				held.Add(1)
				<-ctx.Done()
				return nil
			})
		})
	}
	if err := j.Poll(ctx, func() bool { return held.Load() == manyLocks }); err != nil {
		return fmt.Errorf("%d of %d locks were granted, and %d programs gave up: %w", held.Load(), manyLocks, ended.Load(), err)
	}
	if err := j.Rest(ctx, 3*time.Second); err != nil {
		return err
	}
	leader, err := j.Leader(ctx)
	if err != nil {
		return err
	}
	before, err := j.lastWrites()
	if err != nil {
		return err
	}
	lapses, watchErr := countLapses(ctx, agents[leader], j.bench.Window)
	after, err := j.lastWrites()
	if err := errors.Join(watchErr, err, j.Crashed()); err != nil {
		return err
	}
	maps.DeleteFunc(after, func(path string, at time.Time) bool { return at.Equal(before[path]) })
	row := fmt.Sprintf("1,000 locks on %d members for %v: ", j.size, j.bench.Window)
	j.countLocks(row+"locks lost", int(ended.Load()), manyLocks)
	j.countLocks(row+"files written", len(after), len(before))
	j.cell(locking, row+"lapses of the lease").text = fmt.Sprint(lapses)
	return nil
}

// lastWrites says when each file in the data directories was last written.
func (j *job) lastWrites() (map[string]time.Time, error) {
	times := map[string]time.Time{}
	for _, h := range j.Hosts {
		files, err := filesIn(h.DataDir())
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			times[filepath.Join(h.DataDir(), file.Name())] = file.ModTime()
		}
	}
	return times, nil
}
