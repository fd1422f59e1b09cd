// Package sim runs whole agents on the memory network, in simulated time.
// Fleet starts and ends them; Cluster adds what a Go test needs.
package sim

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/client"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/memnet"
)

// Port is every simulated member's gossip port.
const Port = 7946

const (
	// stopLimit is how long an agent may take to return once it is told to.
	stopLimit = 30 * time.Second
	// linger outlasts the goroutines that Serf leaves behind when it shuts down.
	linger = 5 * time.Minute
)

// ErrStuck is the error of an agent that had to be killed.
var ErrStuck = fmt.Errorf("still running %v after it was told to stop", stopLimit)

// Fleet is a set of agents on one memory network. Make and use it inside a
// synctest bubble.
type Fleet struct {
	Net *memnet.Network
	// Leases hears of every lease, exactly and in true time.
	Leases *check.Leases

	addrs    int
	members  []*Member
	running  sync.WaitGroup
	logLimit int
}

// Member is a host and the agent that it runs.
type Member struct {
	*memnet.Host
	// Config is used at each start. Logger and Host are filled in then, and so is
	// Bind if it is empty.
	Config agent.Config
	// Leases is the fleet's. Replace it for the members of a second cluster.
	Leases *check.Leases
	// Client reaches the agent, across restarts.
	Client *client.Client
	Log    *Log

	fleet *Fleet
	mu    sync.Mutex
	run   *run
}

// run is one life of an agent.
type run struct {
	process *memnet.Process
	stop    context.CancelFunc
	// alive ends when the process is killed or has exited.
	alive context.Context
	die   context.CancelFunc
	err   error // Set before alive ends, if the agent exited with it.
}

// NewFleet makes an empty network. logLimit is how many lines each member keeps.
func NewFleet(seed uint64, logLimit int) *Fleet {
	return &Fleet{Net: memnet.New(seed), Leases: new(check.Leases), logLimit: logLimit}
}

// Names returns m1 to mN.
func Names(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = "m" + strconv.Itoa(i+1)
	}
	return names
}

// NewAddr returns an address that no host has had.
func (f *Fleet) NewAddr() netip.Addr {
	f.addrs++
	return netip.AddrFrom4([4]byte{10, 0, byte(f.addrs / 250), byte(f.addrs%250 + 1)})
}

// Add makes a host whose name resolves to it. It does not start the agent.
func (f *Fleet) Add(name string, cfg agent.Config) *Member {
	m := &Member{Host: f.Net.AddHost(name, f.NewAddr()), Config: cfg, Leases: f.Leases, Log: &Log{limit: f.logLimit}, fleet: f}
	f.Net.SetRecords(name, m.Addr())
	var err error
	if m.Client, err = client.New(client.Dialer(m.DialAPI)); err != nil {
		panic(fmt.Sprintf("sim: make a client: %v", err))
	}
	f.members = append(f.members, m)
	return m
}

// Close kills every agent and waits until their goroutines have ended.
func (f *Fleet) Close() {
	for _, m := range f.members {
		m.PowerOff()
		_ = m.Client.Close()
	}
	f.running.Wait()
	time.Sleep(linger)
	f.Net.Close()
}

func (m *Member) current() *run {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.run
}

// DialAPI opens a bare connection to the agent's API. Tests use it for what no client would send.
func (m *Member) DialAPI(ctx context.Context) (net.Conn, error) {
	if r := m.current(); r != nil {
		return r.process.DialAPI(ctx)
	}
	return nil, net.ErrClosed
}

// Start runs the agent, after killing the one that runs now. The context that
// it returns ends with the process.
func (m *Member) Start() context.Context {
	m.Kill()
	name, leases := m.Name(), m.Leases
	r := &run{process: m.Spawn(func(token uint64, until time.Time) {
		leases.Claim(check.Lease{Member: name, Token: token, From: time.Now(), Until: until})
	})}
	r.alive, r.die = context.WithCancel(context.Background())
	ctx, stop := context.WithCancel(r.alive)
	r.stop = stop

	cfg := m.Config
	cfg.Bind = cmp.Or(cfg.Bind, netip.AddrPortFrom(m.Addr(), Port).String())
	ctx = r.process.Seam().Into(ctx)
	cfg.Logger = slog.New(m.Log.handler(r.alive))
	m.mu.Lock()
	m.run = r
	m.mu.Unlock()
	m.fleet.running.Go(func() {
		err := agent.Run(ctx, cfg)
		r.process.Kill()
		m.mu.Lock()
		defer m.mu.Unlock()
		if r.alive.Err() == nil {
			r.err = err
			r.die()
		}
	})
	return r.alive
}

// Kill is SIGKILL. The process is cut off before it is told, so no goodbye leaves.
func (m *Member) Kill() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.run != nil {
		m.run.process.Kill()
		m.run.die()
	}
}

// PowerOff kills the agent and silences its host until the next Start.
func (m *Member) PowerOff() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.Host.PowerOff()
	if m.run != nil {
		m.run.die()
	}
}

// Stop is SIGTERM. It thaws the agent and waits for it to exit.
func (m *Member) Stop() error {
	r := m.current()
	if r == nil || r.alive.Err() != nil {
		return nil
	}
	m.Resume()
	r.stop()
	select {
	case <-r.alive.Done():
		return m.Err()
	case <-time.After(stopLimit):
		m.Kill()
		return ErrStuck
	}
}

// Running reports whether the agent's process exists. It may be frozen.
func (m *Member) Running() bool {
	r := m.current()
	return r != nil && r.alive.Err() == nil
}

// Err is the error with which the agent last exited by itself, if it did.
func (m *Member) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.run == nil {
		return nil
	}
	return m.run.err
}

// Move gives the host a new address, and points its name there. Start it again afterwards.
func (m *Member) Move() {
	m.SetAddr(m.fleet.NewAddr())
	m.fleet.Net.SetRecords(m.Name(), m.Addr())
}
