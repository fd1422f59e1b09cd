package sim

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/link"
	"github.com/muster/muster/testnet/internal/watch"
)

// Key is the gossip key of a simulated cluster.
var Key = []byte("a key for simulated members only")

// DefaultConfig is the configuration of one member of a cluster that starts
// with the given names. The first five found it, and all join the first three.
func DefaultConfig(name string, first []string) agent.Config {
	cfg := agent.Config{Name: name, Keys: [][]byte{Key}, Join: slices.Clone(first[:min(3, len(first))])}
	if founders := first[:min(5, len(first))]; slices.Contains(founders, name) {
		cfg.Expect = len(founders)
	}
	return cfg
}

// Options describes the cluster of a test.
type Options struct {
	// Members is how many agents start at once, named m1 to mN.
	Members int
	Seed    uint64
	// Configure changes the DefaultConfig of each member, which it knows by cfg.Name.
	Configure func(cfg *agent.Config)
	// Lean is for large clusters. It keeps few log lines, and no views or
	// changes until Watch is called.
	Lean bool
	// BreakLeases leaves Fleet.Leases to the test, which means to see it fail.
	BreakLeases bool
}

// Cluster is a fleet under test. It fails the test if leases overlap, a token
// falls or an agent exits unasked, and on any failure prints each member's
// view and the history. Its methods are for the test's own goroutine.
type Cluster struct {
	*Fleet
	*watch.Recorder

	t        *testing.T
	opts     Options
	began    time.Time
	names    []string
	byName   map[string]*tested
	faults   []link.Rule
	story    []entry
	watching bool
	watchers sync.WaitGroup
}

type tested struct {
	*Member
	alive   context.Context
	paused  bool
	mayExit bool
}

// Run starts a cluster in simulated time, and calls test at once.
func Run(t *testing.T, opts Options, test func(t *testing.T, c *Cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		logLimit := 2000
		if opts.Lean {
			logLimit = 20
		}
		c := &Cluster{
			Fleet: NewFleet(opts.Seed, logLimit), Recorder: watch.NewRecorder(),
			t: t, opts: opts, began: time.Now(), byName: map[string]*tested{}, watching: !opts.Lean,
		}
		defer c.finish()
		names := Names(opts.Members)
		for _, name := range names {
			c.Add(name)
		}
		c.Start(names...)
		test(t, c)
	})
}

func (c *Cluster) finish() {
	checkers := []*check.Leases{c.Leases}
	for _, name := range c.names {
		m := c.byName[name]
		c.checkExit(m)
		if !slices.Contains(checkers, m.Leases) {
			checkers = append(checkers, m.Leases)
		}
	}
	for _, leases := range checkers {
		for _, v := range leases.Violations() {
			if !c.opts.BreakLeases {
				c.t.Errorf("%s %s: %s", c.stamp(v.At), v.Checker, v.Message)
			}
		}
	}
	if c.t.Failed() {
		c.t.Log(c.Describe())
	}
	c.Close()
	c.watchers.Wait()
}

func (c *Cluster) checkExit(m *tested) {
	if err := m.Err(); err != nil && !m.mayExit {
		c.t.Errorf("%s exited: %v", m.Name(), err)
	}
}

// Add makes a host for a member, without starting it.
func (c *Cluster) Add(name string, changes ...func(*agent.Config)) *Member {
	cfg := DefaultConfig(name, Names(min(5, c.opts.Members)))
	if c.opts.Configure != nil {
		c.opts.Configure(&cfg)
	}
	for _, change := range changes {
		change(&cfg)
	}
	m := c.Fleet.Add(name, cfg)
	c.names = append(c.names, name)
	c.byName[name] = &tested{Member: m}
	return m
}

// Host returns a member by name: its Config, Client, Log, clock and disk.
func (c *Cluster) Host(name string) *Member { return c.tested(name).Member }

func (c *Cluster) tested(name string) *tested {
	m := c.byName[name]
	if m == nil {
		c.t.Fatalf("there is no member %q", name)
	}
	return m
}

// All names every member.
func (c *Cluster) All() []string { return slices.Clone(c.names) }

// Up names the members that run and are not frozen, less those given.
func (c *Cluster) Up(except ...string) []string {
	return slices.DeleteFunc(c.All(), func(name string) bool {
		m := c.byName[name]
		return !m.Running() || m.paused || slices.Contains(except, name)
	})
}

// Start starts or restarts members, with whatever their disks hold.
func (c *Cluster) Start(names ...string) {
	c.each("start", names, func(m *tested) {
		c.checkExit(m)
		m.alive, m.paused, m.mayExit = m.Start(), false, false
		c.follow(m)
	})
}

// Watch makes a Lean cluster record what every member believes about the
// subjects and the leader. Call it once.
func (c *Cluster) Watch(subjects ...string) {
	c.Only(append([]string{}, subjects...)...)
	c.watching = true
	for _, name := range c.names {
		c.follow(c.byName[name])
	}
	synctest.Wait()
}

func (c *Cluster) follow(m *tested) {
	if alive := m.alive; c.watching && alive != nil {
		c.watchers.Go(func() { c.Follow(alive, m.Name(), m.Client) })
	}
}

func (c *Cluster) each(verb string, names []string, do func(*tested)) {
	c.Notef("%s %s", verb, few(names))
	for _, name := range names {
		do(c.tested(name))
	}
}
