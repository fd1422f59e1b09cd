package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/link"
	"github.com/muster/muster/testnet/internal/memnet"
	"github.com/muster/muster/testnet/internal/report"
	"github.com/muster/muster/testnet/internal/scenario"
	"github.com/muster/muster/testnet/internal/sim"
)

const (
	// answerWithin is how long a step waits for a starting agent's API.
	answerWithin = 5 * time.Second
	// soundDrift keeps any two healthy clocks within the 2% that leases allow for.
	soundDrift = 0.01
	// How often a member is asked whether it leads. Only real processes are
	// polled for their leases; in memory this just paces the store's writers.
	pollReal   = 20 * time.Millisecond
	pollMemory = 200 * time.Millisecond
)

// member is the truth about one member, as far as the steps have decided it.
type member struct {
	host
	config agent.Config
	state  report.State
	// alive is nil until the first start.
	alive     context.Context
	starting  bool
	clockRate float64
	// What steps have asked for, whether or not it came about.
	drained, held, leaving bool
	disk                   memnet.DiskFault
	// crash is set from a crash-in-save step until its exit has been noticed.
	crash *saveCrash
}

func (m *member) up() bool { return m.state == report.Running && m.alive.Err() == nil }

func (m *member) healthy() bool {
	return m.up() && !m.starting && !m.leaving && m.crash == nil && m.disk == memnet.DiskFault{} && math.Abs(m.clockRate-1) <= soundDrift
}

// up names the members that run and are not paused.
func (c *Cluster) up() []string {
	return slices.DeleteFunc(slices.Clone(c.names), func(name string) bool { return !c.members[name].up() })
}

func (c *Cluster) rules() []link.Rule {
	var rules []link.Rule
	for _, d := range c.damage {
		rules = append(rules, d.rules...)
	}
	return rules
}

// recordTruth notes the conditions for the checkers. Call it before a fault
// begins and after one ends, so that the record never understates a fault.
func (c *Cluster) recordTruth() {
	c.judgeVacancy()
	healthy := slices.DeleteFunc(slices.Clone(c.names), func(name string) bool { return !c.members[name].healthy() })
	c.history = append(c.history, check.Conditions{From: time.Now(), Rules: c.rules(), Healthy: healthy})
}

func (c *Cluster) setState(name string, state report.State) {
	c.members[name].state = state
	c.events = append(c.events, report.Event{At: time.Since(c.began), Kind: report.Process, Member: name, State: state})
	c.recordTruth()
}

// noticeExits finds the agents that ended unasked. Only a broken disk, a leave or a planned crash excuses that.
func (c *Cluster) noticeExits() {
	for _, name := range c.names {
		m := c.members[name]
		if m.state == report.Down || m.alive.Err() == nil {
			continue
		}
		c.setState(name, report.Down)
		text := fmt.Sprintf("%s exited: %s", name, m.exitReason())
		switch {
		case m.crash != nil && m.crash.hasStruck():
			m.crash = nil
			c.note(report.Note, nil, "%s lost its power during a save", name)
		case m.disk.Full || m.disk.Failing || m.leaving:
			c.note(report.Note, nil, "%s", text)
		default:
			c.violations = append(c.violations, check.Violation{At: time.Now(), Checker: check.AgentExit, Member: name, Message: text})
		}
	}
}

// start starts those of the members that are down, and waits until they answer.
func (c *Cluster) start(ctx context.Context, names []string) error {
	c.noticeExits()
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return c.members[name].state != report.Down })
	for _, name := range names {
		m := c.members[name]
		alive, err := m.start()
		if err != nil {
			return fmt.Errorf("start %s: %w", name, err)
		}
		m.alive, m.starting, m.held, m.leaving = alive, true, false, false
		c.setState(name, report.Running)
		c.observers.Go(func() { c.recorder.Follow(alive, name, m.client()) })
		c.observers.Go(func() { c.poll(alive, name, m.host) })
	}
	var errs []error
	deadline := time.Now().Add(answerWithin)
	for _, name := range names {
		m := c.members[name]
		// An agent that never answers shows up in the next check that needs it.
		_ = c.await(ctx, time.Until(deadline), func(context.Context) error {
			if m.up() && !m.disk.Hung && c.recorder.Member(name, name).Name == "" {
				return errors.New("no answer yet")
			}
			return nil
		})
		m.starting = false
		if h, ok := m.host.(*realHost); ok {
			errs = append(errs, h.startProgram())
		}
	}
	c.recordTruth()
	return errors.Join(errs...)
}

// end takes the members down, all at once.
func (c *Cluster) end(names []string, how func(host) error) error {
	c.noticeExits()
	done := make(chan error, len(names))
	for _, name := range names {
		c.setState(name, report.Down)
	}
	for _, name := range names {
		m := c.members[name]
		go func() {
			err := how(m.host)
			if m.disk != (memnet.DiskFault{}) && !errors.Is(err, sim.ErrStuck) {
				err = nil // An agent may well complain of its disk as it stops.
			}
			if err == nil && m.alive != nil {
				<-m.alive.Done()
			} else if err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
			done <- err
		}()
	}
	var errs []error
	for range names {
		errs = append(errs, <-done)
	}
	return errors.Join(errs...)
}

func (c *Cluster) pause(names []string, how func(host) error) error {
	var errs []error
	for _, name := range names {
		if m := c.members[name]; m.state != report.Down {
			c.setState(name, report.Frozen)
			errs = append(errs, how(m.host))
		}
	}
	return errors.Join(errs...)
}

func (c *Cluster) resume(names []string) error {
	var errs []error
	for _, name := range names {
		m := c.members[name]
		errs = append(errs, m.resume())
		if m.state == report.Frozen {
			c.setState(name, report.Running)
		}
	}
	return errors.Join(errs...)
}

// poll plays a program beside one run of an agent: it asks whether its member
// leads, and if so appends to the fenced store. Each write is made one answer
// after its read, so a frozen leader wakes up with a stale write in hand.
func (c *Cluster) poll(alive context.Context, name string, h host) {
	inMemory, every := c.opts.Network == scenario.Memory, pollReal
	if inMemory {
		every = pollMemory
	}
	var pending *check.Append
	for sleep.For(alive, every) == nil {
		if inMemory && pending == nil && !c.recorder.Leads(name) {
			continue
		}
		sent := time.Now()
		answer, err := h.client().Leader(alive)
		arrived := time.Now()
		if err != nil {
			continue
		}
		if answer.Self && !inMemory {
			// The agent held the lease at some instant before `arrived`, and
			// promises it until this long after `sent`.
			until := sent.Add(time.Duration(answer.ValidForMS) * time.Millisecond)
			c.leases.Claim(check.Lease{Member: name, Token: answer.Token, From: arrived, Until: until})
		}
		if pending != nil {
			c.store.Write(*pending)
			pending = nil
		}
		if answer.Self {
			pending = new(c.store.Read(name, answer.Token))
		}
	}
}
