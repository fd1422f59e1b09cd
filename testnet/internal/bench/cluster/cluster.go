// Package cluster runs muster or one of its peers on test hosts, and follows what
// each member believes. All of them push their news, and it is timed on arrival.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/procnet"
)

// System is a program that forms clusters.
type System struct {
	Name string
	// Period is that of its probes or heartbeats, and HealPeriod that of its
	// search for lost members. Faults come at a random point in them.
	Period, HealPeriod time.Duration
	// Lists and Elects say whether it reports members, and a leader.
	Lists, Elects bool
	// ListArgs is the command that prints one agent's members.
	ListArgs func(h *procnet.Host) []string
	// Socket, unless nil, is the Unix socket on which a member serves its store.
	Socket func(h *procnet.Host) string

	// Flags, unless nil, gives further flags for a host's agent.
	Flags func(h *procnet.Host) []string

	// Services, unless nil, gives the instances that a member checks. DNS has every member serve them.
	Services func(member int) []Service
	DNS      bool
	// Outsider adds a host that is no member.
	Outsider bool

	args func(c *Cluster, i int) []string
	// config, unless nil, gives the text of the member's configFile.
	config func(c *Cluster, i int) string
	// One of these two follows a member.
	readLog func(line string, f *feed)
	watch   func(ctx context.Context, h *procnet.Host, f *feed)
	// ready is any further condition for a cluster to count as whole.
	ready func(ctx context.Context, c *Cluster) bool
}

// With returns the system with further flags for every agent.
func (s System) With(flags ...string) System {
	args := s.args
	s.args = func(c *Cluster, i int) []string { return append(args(c, i), flags...) }
	return s
}

// configFile ends as Consul requires. The others take any name.
func configFile(h *procnet.Host) string { return filepath.Join(h.Dir(), "config.hcl") }

// Timeout is the longest that anything is waited for.
const Timeout = 2 * time.Minute

// ErrTimeout means that Timeout ran out.
var ErrTimeout = errors.New("not within " + Timeout.String())

// Cluster is one system on a network of its own. Members are known by index.
// One goroutine at a time may use it, except to start and stop different members,
// and to pause or cut off any.
type Cluster struct {
	System System
	Net    *procnet.Network
	Hosts  []*procnet.Host
	// Outsider is nil unless the System asks for one.
	Outsider *procnet.Host
	// Procs holds each member's latest process.
	Procs []*procnet.Process

	feeds    []*feed
	watchers sync.WaitGroup

	silencing sync.Mutex
	silences  []int

	mu       sync.Mutex
	views    []View
	verdicts []Verdict
	// elections counts since TakeElections.
	elections, latestLeader int
}

// New makes the hosts m1 and up, and starts nothing.
func New(kind procnet.Kind, system System, size int) (*Cluster, error) {
	names := make([]string, size)
	for i := range names {
		names[i] = fmt.Sprint("m", i+1)
	}
	const outsider = "outsider"
	if system.Outsider {
		names = append(names, outsider)
	}
	net, err := procnet.New(kind, names...)
	if err != nil {
		return nil, err
	}
	c := &Cluster{System: system, Net: net, Hosts: net.Hosts()[:size], Outsider: net.Host(outsider)}
	c.Procs, c.feeds, c.silences = make([]*procnet.Process, size), make([]*feed, size), make([]int, size)
	for range size {
		c.views = append(c.views, emptyView(size))
	}
	return c, nil
}

// Close ends every process and removes the hosts.
func (c *Cluster) Close() error {
	for i := range c.Hosts {
		c.forget(i)
	}
	err := c.Net.Close()
	c.watchers.Wait()
	return err
}

// Start starts members, with whatever they stored before.
func (c *Cluster) Start(members ...int) error {
	for _, i := range members {
		follow, err := c.launch(i, procnet.Command{})
		if err != nil {
			return err
		}
		follow()
	}
	return nil
}

// StartInTurn starts each member once the one before it listens. Each then joins
// all earlier ones directly, and no view waits for gossip that may be lost. The
// pace also spares the clusters that are being measured meanwhile.
func (c *Cluster) StartInTurn(ctx context.Context) error {
	for _, i := range c.All() {
		if err := errors.Join(c.Start(i), sleep.For(ctx, 30*time.Millisecond)); err != nil {
			return err
		}
		listsItself := Believe([]int{i}, []int{i}, api.Alive)
		if err := c.Poll(ctx, func() bool { return !c.System.Lists || c.holds(listsItself) }); err != nil {
			return err
		}
	}
	return nil
}

// StartHeld readies members, and release starts them all at one instant. With
// Start, the first of a crowd would take the processors from the starting of the last.
func (c *Cluster) StartHeld(members ...int) (release func() error, err error) {
	gate, opener, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer gate.Close()
	var follows []func()
	for _, i := range members {
		follow, err := c.launch(i, procnet.Command{Args: []string{"sh", "-c", `read -r _; exec "$@"`, "sh"}, Stdin: gate})
		if err != nil {
			return nil, errors.Join(err, opener.Close())
		}
		follows = append(follows, follow)
	}
	return func() error {
		for _, follow := range follows {
			follow()
		}
		return opener.Close()
	}, nil
}

// launch adds a member's arguments to cmd and runs it. Its log is read at once,
// and its watch stream from when follow is called.
func (c *Cluster) launch(i int, cmd procnet.Command) (follow func(), err error) {
	c.forget(i)
	if c.System.config != nil {
		if err := os.WriteFile(configFile(c.Hosts[i]), []byte(c.System.config(c, i)), 0o600); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	f := &feed{cluster: c, member: i, cancel: cancel}
	cmd.Args, cmd.Stdout, cmd.Stderr = append(cmd.Args, c.System.args(c, i)...), f, f
	if c.System.Flags != nil {
		cmd.Args = append(cmd.Args, c.System.Flags(c.Hosts[i])...)
	}
	p, err := c.Hosts[i].Start(cmd)
	if err != nil {
		cancel()
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Procs[i], c.feeds[i] = p, f
	return func() {
		if c.System.watch != nil {
			c.watchers.Go(func() { c.System.watch(ctx, c.Hosts[i], f) })
		}
	}, nil
}

// Kill ends a member with SIGKILL.
func (c *Cluster) Kill(i int) error {
	c.forget(i)
	return c.Procs[i].Kill()
}

// Stop ends a member with SIGTERM.
func (c *Cluster) Stop(i int) error {
	c.forget(i)
	return c.Procs[i].Stop(Timeout)
}

// forget stops following a member's process, which is now free to end.
func (c *Cluster) forget(i int) {
	if c.feeds[i] == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.feeds[i].cancel()
	c.feeds[i].ended = true
	c.feeds[i] = nil
	c.views[i] = emptyView(len(c.Hosts))
}

// All lists every member.
func (c *Cluster) All() []int { return c.AllBut(-1) }

// AllBut lists every member but one.
func (c *Cluster) AllBut(one int) []int {
	var members []int
	for i := range c.Hosts {
		if i != one {
			members = append(members, i)
		}
	}
	return members
}

// Names turns indexes into names.
func (c *Cluster) Names(members ...int) []string {
	var names []string
	for _, i := range members {
		names = append(names, c.Hosts[i].Name())
	}
	return names
}

// Index turns a name into an index, which is -1 for no member.
func (c *Cluster) Index(name string) int {
	return slices.IndexFunc(c.Hosts, func(h *procnet.Host) bool { return h.Name() == name })
}

// services is empty unless the System has some.
func (c *Cluster) services(i int) []Service {
	if c.System.Services == nil {
		return nil
	}
	return c.System.Services(i)
}

// Await waits for a condition, and returns when the news that met it arrived.
// How often it looks has no bearing on that time.
func (c *Cluster) Await(ctx context.Context, met Condition) (time.Time, error) {
	var at time.Time
	err := c.Poll(ctx, func() (ok bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		at, ok = met(c.views)
		return ok
	})
	return at, err
}

// Poll waits for done, for what no member pushes. It fails if a member crashes.
func (c *Cluster) Poll(ctx context.Context, done func() bool) error {
	for start := time.Now(); !done(); {
		if err := c.Crashed(); err != nil {
			return err
		}
		if time.Since(start) > Timeout {
			return ErrTimeout
		}
		if err := sleep.For(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return c.Crashed()
}

// Crashed reports a process that ended when it was not meant to.
func (c *Cluster) Crashed() error {
	for i, f := range c.feeds {
		if f == nil {
			continue
		}
		select {
		case <-c.Procs[i].Done():
			return fmt.Errorf("%s on %s exited with status %d; its last words: %q", c.System.Name, c.Hosts[i].Name(), c.Procs[i].Wait(), f.lastLines())
		default:
		}
	}
	return nil
}

// Settle waits until all list all as alive and agree on a leader, as far as
// the system does either.
func (c *Cluster) Settle(ctx context.Context) error {
	missing := ""
	err := c.Poll(ctx, func() bool {
		switch {
		case c.System.Lists && !c.holds(AllAlive):
			missing = "every member to list every other as alive"
		case c.System.Elects && !c.holds(OneLeader):
			missing = "all members to agree on a leader"
		case c.System.ready != nil && !c.System.ready(ctx, c):
			missing = "all voters to be healthy"
		default:
			return true
		}
		return false
	})
	if errors.Is(err, ErrTimeout) {
		return fmt.Errorf("waited for %s: %w", missing, err)
	}
	return err
}

// Rest settles, waits for at least the given time, and returns at a random
// point in the system's period.
func (c *Cluster) Rest(ctx context.Context, least time.Duration) error {
	if err := c.Settle(ctx); err != nil {
		return err
	}
	if err := sleep.For(ctx, least+rand.N(c.System.Period)); err != nil {
		return err
	}
	return c.Settle(ctx)
}
