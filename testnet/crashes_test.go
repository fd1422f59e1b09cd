package testnet

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/testnet/internal/memnet"
	"github.com/muster/muster/testnet/internal/sim"
)

// crashAt powers a member off at one edge of one of its saves. It counts edges,
// the moments just before and just after a save, from the first at which
// `from` is true of some member. That member is the victim.
func crashAt(c *sim.Cluster, edge int, from func(*sim.Member) bool) <-chan string {
	crashed := make(chan string, 1)
	var mu sync.Mutex
	var victim *sim.Member
	for _, name := range c.All() {
		m := c.Host(name)
		m.OnSave(func(bool) {
			mu.Lock()
			defer mu.Unlock()
			if victim == nil && from(m) {
				victim = m
			}
			if victim != m {
				return
			}
			if edge--; edge == -1 {
				m.PowerOff()
				crashed <- name
			}
		})
	}
	return crashed
}

// atEachEdge runs a story for edge 0, 1, 2 and so on, until the story says that
// there was no such edge to crash at.
func atEachEdge(t *testing.T, opts sim.Options, atLeast int, story func(t *testing.T, c *sim.Cluster, edge int) (crashed bool)) {
	edge := 0
	for crashed := true; crashed && !t.Failed(); edge++ {
		t.Run(fmt.Sprint("edge ", edge), func(t *testing.T) {
			sim.Run(t, opts, func(t *testing.T, c *sim.Cluster) { crashed = story(t, c, edge) })
		})
	}
	if edge <= atLeast && !t.Failed() {
		t.Fatalf("crashed at only %d edges, want at least %d", edge-1, atLeast)
	}
}

func TestProposerCrashingAtEachStepFoundsOneCluster(t *testing.T) {
	// The proposer is the first to store anything about elections: its own pledge.
	pledged := func(m *sim.Member) bool {
		for key := range m.Stored() {
			if strings.HasPrefix(key, "leader/") {
				return true
			}
		}
		return false
	}
	opts := sim.Options{Members: 4, Configure: func(cfg *agent.Config) { cfg.Expect = 3 }}
	for _, away := range []time.Duration{0, 3 * time.Second} {
		t.Run(fmt.Sprint("away for ", away), func(t *testing.T) {
			atEachEdge(t, opts, 3, func(t *testing.T, c *sim.Cluster, edge int) bool {
				select {
				case proposer := <-crashAt(c, edge, pledged):
					time.Sleep(away)
					c.Start(proposer)
				case <-time.After(500 * time.Millisecond):
					return false
				}
				id := c.Status(c.AwaitSettled(10 * time.Second)).ClusterID
				for _, name := range c.All() {
					if got := c.Status(name).ClusterID; got != id || id == "" {
						t.Errorf("%s is in the cluster %q, and the leader in %q", name, got, id)
					}
				}
				return true
			})
		})
	}
}

func TestPowerFailingAtEachWriteOfAnElectionLosesNoPromise(t *testing.T) {
	atEachEdge(t, sim.Options{Members: 3}, 2, func(_ *testing.T, c *sim.Cluster, edge int) bool {
		old := c.AwaitSettled(soon)
		time.Sleep(2 * time.Second)
		c.Isolate(old)
		select {
		case name := <-crashAt(c, edge, func(m *sim.Member) bool { return m.Name() != old }):
			c.Start(name)
		case <-time.After(1200 * time.Millisecond):
			return false
		}
		c.Heal()
		c.AwaitSettled(soon)
		return true
	})
}

func TestVoterWithAFullDiskVotesOnlyOnceItIsCleared(t *testing.T) {
	sim.Run(t, sim.Options{Members: 3}, func(t *testing.T, c *sim.Cluster) {
		old := c.AwaitSettled(soon)
		full := c.Up(old)[0]
		c.Host(full).SetDiskFault(memnet.DiskFault{Full: true})
		c.Kill(old)
		killed := time.Now()
		if message := awaitProblem(c, full, "disk-failed"); !strings.Contains(message, "no space left") {
			t.Errorf("the problem does not name its cause: %s", message)
		}
		time.Sleep(10 * time.Second)
		for _, lease := range c.Leases.All() {
			if lease.From.After(killed) {
				t.Fatalf("%s was elected with a vote that could not be saved", lease.Member)
			}
		}
		c.Host(full).SetDiskFault(memnet.DiskFault{})
		c.AwaitSettled(10 * time.Second)
	})
}
