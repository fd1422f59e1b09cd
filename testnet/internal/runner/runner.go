// Package runner plays a scenario on any of the three networks, and has the
// same checkers judge it.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/kvload"
	"github.com/muster/muster/testnet/internal/link"
	"github.com/muster/muster/testnet/internal/report"
	"github.com/muster/muster/testnet/internal/scenario"
	"github.com/muster/muster/testnet/internal/sim"
	"github.com/muster/muster/testnet/internal/watch"
)

const (
	// startWithin is how long a new cluster has to settle before its first step.
	startWithin = 30 * time.Second
	// checkWithin is how long the scenario's check may run.
	checkWithin = time.Minute
)

// Options says how to run a scenario.
type Options struct {
	// Network must be given. For Memory, call from inside a synctest bubble.
	Network scenario.Network
	// Seed decides which packets are lost in memory.
	Seed uint64
	// OldClock times leases and locks in memory by a clock that is slewed, as
	// earlier versions did. It shows that a scenario can tell the two apart.
	OldClock bool
	// Muster is the program for real processes. Empty looks beside this one, then on PATH.
	Muster string
	// Progress, if set, hears of each step, with the time since the start.
	Progress func(at time.Duration, text string)
}

// Cluster is a running scenario. One goroutine at a time may use it.
type Cluster struct {
	scenario *scenario.Scenario
	opts     Options
	network  network
	began    time.Time
	names    []string
	members  map[string]*member
	labels   map[string][]string
	// damage holds the rules in force, by the fault that made them.
	damage []*damage
	// atFault is the newest lease as of the latest fault.
	atFault  check.Lease
	wipes    int
	services services
	// judgedVacancy is the start of the last time without a leader that was reported.
	judgedVacancy time.Time
	// load is nil without clients of the store. calls is nil until they have stopped.
	load  *kvload.Load
	calls *check.Calls
	// cutShort is true if the run ended before its last step.
	cutShort bool

	recorder   *watch.Recorder
	leases     *check.Leases
	locks      check.Locks
	addresses  check.Addresses
	store      check.Store
	history    check.History
	events     []report.Event
	violations []check.Violation
	observers  sync.WaitGroup
}

type damage struct {
	rules []link.Rule
	// event indexes the fault in Cluster.events.
	event int
}

// Run plays a scenario to its end, or to the first expectation that fails. An
// error means that it could not be played; a broken promise is in the Result.
// If ctx ends, the Result has the run so far, and its report says so.
func Run(ctx context.Context, s *scenario.Scenario, opts Options) (Result, error) {
	c, err := Open(s, opts)
	if err != nil {
		return Result{}, err
	}
	err = c.play(ctx)
	c.cutShort = err != nil
	if errors.Is(err, ErrUnmet) {
		err = nil
	}
	interrupted := err != nil && ctx.Err() != nil
	result, closeErr := c.Close()
	result.Report.Interrupted = interrupted
	return result, errors.Join(err, closeErr)
}

// ErrUnmet matches the error of a step that ended in a violation.
var ErrUnmet = errors.New("not met")

// Open makes the network, with no agent running yet.
func Open(s *scenario.Scenario, opts Options) (*Cluster, error) {
	if err := s.RunsOn(opts.Network); err != nil {
		return nil, err
	}
	c := &Cluster{
		scenario: s, opts: opts, names: s.Names(), members: map[string]*member{}, labels: map[string][]string{},
		recorder: watch.NewRecorder(), leases: new(check.Leases), services: services{instances: map[check.Instance]*instance{}},
	}
	configs := configure(s)
	if opts.Network == scenario.Memory {
		memory := newMemoryNetwork(opts, configs)
		c.network, c.leases = memory, memory.fleet.Leases
	} else {
		processes, err := newRealNetwork(s, opts, configs)
		if err != nil {
			return nil, err
		}
		c.network = processes
	}
	c.began = time.Now()
	for _, cfg := range configs {
		c.members[cfg.Name] = &member{host: c.network.host(cfg.Name), config: cfg, state: report.Down, clockRate: 1}
		c.events = append(c.events, report.Event{Kind: report.Process, Member: cfg.Name, State: report.Down})
	}
	return c, nil
}

// configure adds whom each member joins, and who founds the cluster unless the file says.
func configure(s *scenario.Scenario) []agent.Config {
	var voters, others []string
	foundersNamed := false
	for _, m := range s.Members {
		foundersNamed = foundersNamed || m.Flags.Expect > 0
		switch {
		case m.Down:
		case m.Flags.NoVote:
			others = append(others, m.Flags.Name)
		default:
			voters = append(voters, m.Flags.Name)
		}
	}
	configs := make([]agent.Config, len(s.Members))
	for i, m := range s.Members {
		configs[i] = m.Flags
		configs[i].Join = sim.DefaultConfig(m.Flags.Name, slices.Concat(voters, others)).Join
		if !foundersNamed {
			configs[i].Expect = sim.DefaultConfig(m.Flags.Name, voters).Expect
		}
	}
	return configs
}

func (c *Cluster) play(ctx context.Context) (err error) {
	if err := c.Start(ctx); err != nil {
		return err
	}
	defer c.startLoad()()
	defer c.startHolders()()
	stopVIP, err := c.startVIP()
	if err != nil {
		return err
	}
	// What kept the address from being judged is also the likely cause of any violation.
	defer func() { err = cmp.Or(stopVIP(), err) }()
	for _, step := range c.scenario.Steps {
		if err := c.Step(ctx, step); err != nil {
			return err
		}
	}
	if err := c.recoverAll(ctx); err != nil {
		return err
	}
	return c.runCheck(ctx)
}

// Start starts the members, and waits until they agree and have a leader.
func (c *Cluster) Start(ctx context.Context) error {
	var first []string
	for _, m := range c.scenario.Members {
		if !m.Down {
			first = append(first, m.Flags.Name)
		}
	}
	if err := c.start(ctx, first); err != nil {
		return err
	}
	for _, name := range first {
		if m := c.members[name]; m.alive.Err() != nil {
			return fmt.Errorf("%s did not start: %s", name, m.exitReason())
		}
	}
	if err := c.await(ctx, startWithin, c.settled); err != nil {
		return c.unmet(ctx, check.Start, "the cluster did not form within %v: %v", startWithin, err)
	}
	c.note(report.Note, nil, "%d members agree, and %s leads", len(first), c.lastLease().Member)
	return nil
}

// Step plays one step.
func (c *Cluster) Step(ctx context.Context, s scenario.Step) error {
	for range s.Repeat {
		if err := c.wait(ctx, s.After); err != nil {
			return err
		}
		if s.Fault != nil || s.Request != nil {
			c.catchCallsMidway()
		}
		pick := &picker{cluster: c}
		for _, label := range s.Let {
			c.labels[label.Name] = pick.one(label.Who)
		}
		if pick.err != nil {
			return c.unmet(ctx, check.Expectation, "line %d: %v", s.Line, pick.err)
		}
		var undo func() error
		var err error
		if s.Fault != nil {
			if undo, err = c.inflict(ctx, s.Fault, pick); err != nil {
				return err
			}
		}
		if s.Request != nil {
			if err := c.request(ctx, s.Request, pick); err != nil {
				return err
			}
		}
		ends := time.Now().Add(s.For)
		if s.Expect != nil {
			if err := c.expect(ctx, s.Expect, pick); err != nil {
				return err
			}
		}
		if s.For > 0 {
			if err := errors.Join(c.wait(ctx, time.Until(ends)), undo()); err != nil {
				return err
			}
		}
	}
	return nil
}

// recoverAll ends every fault, and requires one leader and equal views by the deadline.
func (c *Cluster) recoverAll(ctx context.Context) error {
	within := c.scenario.RecoverWithin
	if within == 0 {
		return nil
	}
	c.note(report.Fault, nil, "end all faults")
	ran := slices.DeleteFunc(slices.Clone(c.names), func(name string) bool { return c.members[name].alive == nil })
	if err := errors.Join(c.heal(), c.resume(ran), c.start(ctx, ran)); err != nil {
		return err
	}
	c.clearHolds(ctx)
	since := time.Now()
	if err := c.await(ctx, within, c.settled); err != nil {
		return c.unmet(ctx, check.Recovery, "%v after all faults ended: %v", within, err)
	}
	c.note(report.Note, nil, "recovered in %v, and %s leads", round(time.Since(since)), c.lastLease().Member)
	if err := c.awaitGrants(ctx); err != nil {
		return err
	}
	if err := c.finishLoad(ctx, within); err != nil {
		return err
	}
	return c.recoverServices(ctx, within)
}

// runCheck runs the scenario's check beside the first member that is up.
func (c *Cluster) runCheck(ctx context.Context) error {
	text := c.scenario.Check.Text
	if text == "" {
		return nil
	}
	h := c.members[append(c.up(), c.names[0])[0]].host.(*realHost)
	var output tail
	process, err := h.run(h.shell(text, &output))
	if err != nil {
		return err
	}
	select {
	case <-process.Done():
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(checkWithin):
		return c.unmet(ctx, check.UserCheck, "%q was still running after %v", text, checkWithin)
	}
	if status := process.Wait(); status != 0 {
		return c.unmet(ctx, check.UserCheck, "%q exited with status %d, %s", text, status, lastWords(output.lines()))
	}
	c.note(report.Note, nil, "check passed")
	return nil
}

// note records a step and returns its index in c.events.
func (c *Cluster) note(kind report.Kind, members []string, format string, args ...any) int {
	e := report.Event{At: time.Since(c.began), Kind: kind, Members: members, Text: plain(fmt.Sprintf(format, args...))}
	c.events = append(c.events, e)
	if c.opts.Progress != nil {
		c.opts.Progress(e.At, e.Text)
	}
	return len(c.events) - 1
}

// unmet records a violation that ends the run, unless the run was interrupted.
func (c *Cluster) unmet(ctx context.Context, checker, format string, args ...any) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	v := check.Violation{At: time.Now(), Checker: checker, Message: plain(fmt.Sprintf(format, args...))}
	c.violations = append(c.violations, v)
	return fmt.Errorf("%w: %s", ErrUnmet, v.Message)
}

func round(d time.Duration) time.Duration { return d.Round(time.Millisecond) }
