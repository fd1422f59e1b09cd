package testnet

import (
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/sim"
)

var outage = flag.Duration("outage", 2*time.Minute, "how long members stay cut off, in simulated time")

const soon = 5 * time.Second

func awaitProblem(c *sim.Cluster, name, code string) (message string) {
	c.Await(soon, func() error {
		problems := c.Status(name).Problems
		i := slices.IndexFunc(problems, func(p api.Problem) bool { return p.Code == code })
		if i < 0 {
			return fmt.Errorf("%s has the problems %q, want %s", name, problems, code)
		}
		message = problems[i].Message
		return nil
	})
	return message
}

func awaitAllFailed(c *sim.Cluster) {
	for _, name := range c.All() {
		c.AwaitStatus(15*time.Second, name, api.Failed)
	}
}

func TestMembersCutOffForLongFindEachOtherAgain(t *testing.T) {
	sim.Run(t, sim.Options{Members: 4}, func(_ *testing.T, c *sim.Cluster) {
		c.AwaitSettled(soon)
		c.Isolate(c.All()...)
		awaitAllFailed(c)
		time.Sleep(*outage)
		c.Heal()
		c.AwaitSettled(soon)
	})
}

func TestReachingItselfIsNotJoining(t *testing.T) {
	sim.Run(t, sim.Options{Members: 2}, func(t *testing.T, c *sim.Cluster) {
		c.AwaitSettled(soon)
		c.Add("late", func(cfg *agent.Config) { cfg.Join = []string{"late", "m1"} })
		c.Isolate("late")
		c.Start("late")
		time.Sleep(time.Minute)
		awaitProblem(c, "late", "not-joined")
		if c.Status("late").CaughtUp {
			t.Fatal("a member that reached only itself says that it has caught up")
		}
		c.Heal()
		c.AwaitSettled(10 * time.Second)
	})
}

func TestTheLastSurvivorDoesNotSayThatItNeverJoined(t *testing.T) {
	sim.Run(t, sim.Options{Members: 2}, func(t *testing.T, c *sim.Cluster) {
		leader := c.AwaitSettled(soon)
		time.Sleep(time.Second)
		c.Kill(c.Up(leader)...)
		time.Sleep(15 * time.Second)
		s := c.Status(leader)
		if !s.Converged || slices.ContainsFunc(s.Problems, func(p api.Problem) bool { return p.Code == "not-joined" }) {
			t.Errorf("converged is %v, with the problems %v", s.Converged, s.Problems)
		}
	})
}

func TestClusterFormsAgainWhenStaleRecordsChange(t *testing.T) {
	byName := func(cfg *agent.Config) { cfg.Join = []string{"cluster.test"} }
	sim.Run(t, sim.Options{Members: 3, Configure: byName}, func(t *testing.T, c *sim.Cluster) {
		publish := func() {
			c.Net.SetRecords("cluster.test", c.Host("m1").Addr(), c.Host("m2").Addr(), c.Host("m3").Addr())
		}
		publish()
		id := c.Status(c.AwaitSettled(soon)).ClusterID
		c.Move(c.All()...)
		c.Start(c.All()...)
		time.Sleep(time.Minute)
		publish()
		if got := c.Status(c.AwaitSettled(10 * time.Second)).ClusterID; got != id {
			t.Fatalf("the cluster is %s, and was %s", got, id)
		}
	})
}

func TestSilentJoinAddressesDelayNeitherJoiningNorStopping(t *testing.T) {
	sim.Run(t, sim.Options{Members: 1}, func(t *testing.T, c *sim.Cluster) {
		c.AwaitSettled(soon)
		var silent []string
		for range 30 {
			silent = append(silent, c.NewAddr().String())
		}
		c.Add("patient", func(cfg *agent.Config) { cfg.Join = append(slices.Clone(silent), "m1") })
		c.Start("patient")
		c.AwaitViews(3 * time.Second)

		c.Add("hasty", func(cfg *agent.Config) { cfg.Join = silent })
		c.Start("hasty")
		time.Sleep(500 * time.Millisecond)
		asked := time.Now()
		c.Stop("hasty")
		if took := time.Since(asked); took > 500*time.Millisecond {
			t.Fatalf("stopping in the middle of a join took %v", took)
		}
	})
}

func TestAnotherClusterAtADepartedAddressStaysApart(t *testing.T) {
	for code, differ := range map[string]func(*agent.Config){
		"cluster-mismatch": func(*agent.Config) {},
		"label-mismatch":   func(cfg *agent.Config) { cfg.Cluster = "other" },
		"key-mismatch":     func(cfg *agent.Config) { cfg.Keys = [][]byte{[]byte("another 16 bytes")} },
	} {
		t.Run(code, func(t *testing.T) {
			sim.Run(t, sim.Options{Members: 3}, func(t *testing.T, c *sim.Cluster) {
				theirs, theirLeases := []string{"x1", "x2"}, new(check.Leases)
				for _, name := range theirs {
					c.Add(name, differ, func(cfg *agent.Config) { cfg.Join, cfg.Expect = theirs, 2 }).Leases = theirLeases
				}
				c.Start(theirs...)
				c.AwaitSettled(soon, "m1", "m2", "m3")
				c.AwaitSettled(soon, theirs...)

				c.PowerOff("m3")
				c.Kill("x2")
				addr := c.Host("m3").Addr()
				c.Host("x2").SetAddr(addr)
				c.Net.SetRecords("x2", addr)
				c.Start("x2")
				time.Sleep(15 * time.Second)

				c.AwaitSettled(0, "m1", "m2")
				c.AwaitSettled(0, theirs...)
				for _, change := range c.Changes(time.Time{}) {
					if name := change.Member.Name; name != "" && name[0] != change.Observer[0] {
						t.Fatalf("the clusters mixed: %v", change)
					}
				}
				if logs := c.Host("m1").Log.String() + c.Host("m2").Log.String(); !strings.Contains(logs, code) {
					t.Fatalf("nobody logged %s", code)
				}
			})
		})
	}
}

func TestMemberAtANewAddressIsListedOnce(t *testing.T) {
	for name, away := range map[string]time.Duration{"at once": 0, "after it failed": 3 * time.Second, "after SWIM gave up": 30 * time.Second} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Options{Members: 4}, func(t *testing.T, c *sim.Cluster) {
				c.AwaitSettled(soon)
				c.PowerOff("m4")
				time.Sleep(away)
				c.Move("m4")
				c.Start("m4")
				c.AwaitSettled(2 * time.Second)

				settled := time.Now().Add(time.Nanosecond)
				time.Sleep(15 * time.Second) // SWIM's verdict on the old address comes and goes.
				want := netip.AddrPortFrom(c.Host("m4").Addr(), sim.Port).String()
				if got := c.Member("m1", "m4").Addr; got != want {
					t.Errorf("m4 is listed at %s, want %s", got, want)
				}
				if doubts := c.Became(settled, api.Suspect, api.Failed); len(doubts) > 0 {
					t.Errorf("doubts after the move: %v", doubts)
				}
				c.AwaitSettled(0)
			})
		})
	}
}

func TestClusterFormsAgainFromStoredStateAlone(t *testing.T) {
	sim.Run(t, sim.Options{Members: 4}, func(_ *testing.T, c *sim.Cluster) {
		c.AwaitSettled(soon)
		c.Isolate(c.All()...)
		awaitAllFailed(c)
		time.Sleep(time.Minute)
		c.PowerOff(c.All()...)
		c.Heal()
		for _, name := range c.All() {
			c.Host(name).Config.Join, c.Host(name).Config.Expect = nil, 0
		}
		c.Start(c.All()...)
		c.AwaitSettled(soon)
	})
}

func TestWrongKeyIsNamedAndTheRightOneJoinsWithNoWipe(t *testing.T) {
	sim.Run(t, sim.Options{Members: 3}, func(_ *testing.T, c *sim.Cluster) {
		c.AwaitSettled(soon)
		late := c.Add("late", func(cfg *agent.Config) { cfg.Keys = [][]byte{[]byte("a wrong 16 bytes")} })
		c.Start("late")
		awaitProblem(c, "late", "key-mismatch")
		c.AwaitSettled(0, "m1", "m2", "m3")
		c.Stop("late")
		late.Config.Keys = [][]byte{sim.Key}
		c.Start("late")
		c.AwaitSettled(soon)
	})
}
