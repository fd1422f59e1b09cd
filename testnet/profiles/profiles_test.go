// Package profiles_test checks what each profile promises, on whole agents in simulated time.
package profiles_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lockclient"
	"github.com/muster/muster/internal/timings"
	"github.com/muster/muster/testnet/internal/link"
	"github.com/muster/muster/testnet/internal/sim"
)

var (
	wanFor    = flag.Duration("wan-for", time.Minute, "how long the members of wan are watched")
	wanSize   = flag.Int("wan-size", 7, "how many they are")
	failovers = flag.Int("failovers", 3, "leader kills that a lock must outlast, for each profile")
)

// run settles a cluster. At wan its round trips take 250 to 350 ms, and it loses 2% of all packets.
func run(t *testing.T, profile string, members int, test func(t *testing.T, c *sim.Cluster)) {
	sim.Run(t, sim.Options{Members: members, Configure: func(cfg *agent.Config) { cfg.Profile = profile }}, func(t *testing.T, c *sim.Cluster) {
		if profile == "wan" {
			spreadOut(c, 0.02)
		}
		c.AwaitSettled(time.Minute)
		time.Sleep(time.Second)
		test(t, c)
	})
}

func spreadOut(c *sim.Cluster, loss float64) {
	c.Heal()
	c.Damage(link.Rule{From: c.All(), To: c.All(), Delay: 125 * time.Millisecond, Jitter: 50 * time.Millisecond, Loss: loss})
}

func noFailures(t *testing.T, c *sim.Cluster, since time.Time) {
	t.Helper()
	for _, change := range c.Became(since, api.Failed) {
		t.Errorf("a member was failed: %v", change)
	}
}

func problem(c *sim.Cluster, member, code string) string {
	for _, p := range c.Status(member).Problems {
		if p.Code == code {
			return p.Message
		}
	}
	return ""
}

func TestEachProfileSurvivesItsPauseAndNoticesSilenceSoonAfter(t *testing.T) {
	for profile, want := range map[string]struct{ survives, notices time.Duration }{
		"fast": {120 * time.Millisecond, 150 * time.Millisecond},
		"lan":  {750 * time.Millisecond, 900 * time.Millisecond},
		"wan":  {3 * time.Second, 6 * time.Second},
	} {
		t.Run(profile, func(t *testing.T) {
			run(t, profile, 6, func(t *testing.T, c *sim.Cluster) {
				start := time.Now()
				for range 8 {
					c.Suspend("m6")
					time.Sleep(want.survives)
					c.Resume("m6")
					time.Sleep(2*want.survives + rand.N(want.survives))
				}
				noFailures(t, c, start)
				if profile == "wan" {
					// Each lost verdict is sent again half a second later, so under random
					// loss no limit holds every time. The pauses must leave no trace, though.
					spreadOut(c, 0)
				}
				c.PowerOff("m6")
				t.Logf("a silent host took %v", c.AwaitStatus(want.notices, "m6", api.Failed))
			})
		})
	}
}

func TestWANHasNoFalseFailureAndNoNeedlessElection(t *testing.T) {
	run(t, "wan", *wanSize, func(t *testing.T, c *sim.Cluster) {
		start := time.Now()
		time.Sleep(*wanFor)
		noFailures(t, c, start)
		for _, change := range c.Changes(start) {
			if change.Type == api.EventLeader {
				t.Errorf("the leader changed: %v", change)
			}
		}
		for _, name := range c.All() {
			if s := c.Status(name); len(s.Problems) > 0 || !s.Fresh {
				t.Errorf("%s has problems %v, and the leader's facts: %v", name, s.Problems, s.Fresh)
			}
		}
		t.Logf("%d suspicions in %v", len(c.Became(start, api.Suspect)), *wanFor)
	})
}

// hold takes a lock as "muster run" does, and returns the least time that its
// command has had left before SIGTERM was due.
func hold(t *testing.T, c *sim.Cluster, member string, ttl time.Duration) (slack func() time.Duration) {
	t.Helper()
	lock, err := lockclient.Acquire(t.Context(), lockclient.Request{Agent: c.Host(member).Client, Now: time.Now, Name: "job", TTL: ttl})
	if err != nil {
		t.Fatal(err)
	}
	pace, deadline, least := timings.UnderLock(ttl), lock.Deadline, ttl
	note := func(next time.Time) { least, deadline = min(least, time.Until(deadline)-pace.Grace-pace.Margin), next }
	ctx, stop := context.WithCancel(t.Context())
	var keeper sync.WaitGroup
	var lost atomic.Bool
	keeper.Go(func() { lost.Store(lock.Keep(ctx, note)) })
	return func() time.Duration {
		stop()
		keeper.Wait()
		if note(deadline); lost.Load() {
			return -ttl
		}
		return least
	}
}

func TestTheShortestTTLOutlastsAFailover(t *testing.T) {
	for _, profile := range []string{"fast", "lan", "wan"} {
		t.Run(profile, func(t *testing.T) {
			run(t, profile, 6, func(t *testing.T, c *sim.Cluster) {
				// Lost packets can cost an election any number of rounds, so under loss no TTL always suffices.
				if profile == "wan" {
					spreadOut(c, 0)
				}
				ttl := time.Duration(c.Status("m6").Timings.MinTTLMS) * time.Millisecond
				slack := hold(t, c, "m6", ttl)
				for range *failovers {
					leader := c.AwaitSettled(time.Minute)
					time.Sleep(rand.N(ttl))
					c.PowerOff(leader)
					c.AwaitLeader(ttl)
					time.Sleep(ttl / 2)
					c.Start(leader)
				}
				left := slack()
				if t.Logf("a TTL of %v left %v to spare", ttl, left); left <= 0 {
					t.Error("the command would have been ended")
				}
			})
		})
	}
}

func TestAClusterChangesProfileOneHostAtATime(t *testing.T) {
	for _, change := range [][2]string{{"lan", "fast"}, {"fast", "wan"}} {
		t.Run(change[0]+" to "+change[1], func(t *testing.T) {
			run(t, change[0], 5, func(t *testing.T, c *sim.Cluster) {
				start := time.Now()
				for i, name := range c.All() {
					c.Stop(name)
					c.Host(name).Config.Profile = change[1]
					c.Start(name)
					c.AwaitSettled(30 * time.Second)
					time.Sleep(2 * time.Second)
					for _, observer := range c.All() {
						if message := problem(c, observer, "timings-differ"); (message == "") != (i == 4) {
							t.Errorf("with %d of 5 changed, the problem of %s is %q", i+1, observer, message)
						}
					}
				}
				noFailures(t, c, start)
				want, _ := timings.Named(change[1])
				if got := c.Status("m1").Timings; got.Profile != want.Name || got.MinTTLMS != want.MinTTL.Milliseconds() {
					t.Errorf("the timings end as %+v", got)
				}
				c.PowerOff(c.AwaitLeader(time.Second))
				c.AwaitLeader(want.Lease + want.Lease/8)
			})
		})
	}
}

// All its watchers and witnesses are fast, and by their own timings would fail it six times over.
func TestFastMembersAllowASlowerOneItsPauses(t *testing.T) {
	run(t, "fast", 5, func(t *testing.T, c *sim.Cluster) {
		c.Add("slow", func(cfg *agent.Config) { cfg.Profile = "lan" })
		c.Start("slow")
		c.AwaitSettled(10 * time.Second)
		start := time.Now()
		time.Sleep(2 * time.Second)
		if doubts := c.Became(start, api.Suspect); len(doubts) > 0 {
			t.Errorf("its slower beats raised suspicion: %v", doubts)
		}
		for range 3 {
			c.Suspend("slow")
			time.Sleep(750 * time.Millisecond)
			c.Resume("slow")
			time.Sleep(time.Second + rand.N(time.Second))
		}
		noFailures(t, c, start)
		if message := problem(c, "m1", "timings-differ"); !strings.Contains(message, "slow has --fail-after 1.5s") {
			t.Errorf("the problem is %q", message)
		}
		// It is no voter, so it has no bearing on how long a failover takes.
		if s := c.Status("m1"); s.Timings.MinTTLMS != 600 || slices.ContainsFunc(s.Voters, func(v api.Voter) bool { return v.Name == "slow" }) {
			t.Errorf("the shortest TTL is %d ms, with the voters %v", s.Timings.MinTTLMS, s.Voters)
		}
		c.PowerOff("slow")
		c.AwaitStatus(time.Second, "slow", api.Failed)
	})
}
