package detect_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/link"
	"github.com/muster/muster/testnet/internal/sim"
)

func TestLateGoodbyesDoNotOutliveARestart(t *testing.T) {
	settled(t, 25, func(t *testing.T, c *sim.Cluster, _ string) {
		twenty := c.All()[5:]
		c.Damage(link.Rule{From: twenty, To: c.All(), Proto: link.UDP, Delay: 3 * time.Second})
		c.Stop(twenty...)
		c.Heal()
		c.Start(twenty...)
		c.AwaitViews(2 * time.Second)
		back := time.Now()
		time.Sleep(10 * time.Second)

		onlyAbout(t, c, back, "")
		c.AwaitViews(0)
	})
}

func TestOldVerdictChangesNothingAfterARestart(t *testing.T) {
	settled(t, 7, func(t *testing.T, c *sim.Cluster, _ string) {
		c.Damage(link.Rule{From: c.Up("m7"), To: c.Up("m7"), Proto: link.UDP, Delay: 200 * time.Millisecond})
		time.Sleep(2 * time.Second)
		c.Kill("m7")
		time.Sleep(50 * time.Millisecond) // Its neighbours have announced, and nobody has heard.
		c.Start("m7")
		c.AwaitViews(100 * time.Millisecond)
		back := time.Now()
		time.Sleep(10 * time.Second)
		onlyAbout(t, c, back, "")
	})
}

// A suspended member misses news without anyone noticing its absence for long.
func TestMissedNewsIsRepairedWithinASecond(t *testing.T) {
	settled(t, 12, func(t *testing.T, c *sim.Cluster, leader string) {
		c.PowerOff("m9")
		c.AwaitStatus(2*time.Second, "m9", api.Failed)
		c.Suspend("m12")
		c.Kill(leader)
		c.PowerOff("m11")
		c.Stop("m10")
		c.Start("m9")
		time.Sleep(5 * time.Second)
		c.Resume("m12")

		next := c.AwaitLeader(0)
		c.Await(time.Second, func() error {
			for name, want := range map[string]api.Cause{leader: api.CauseCrashed, "m11": api.CauseUnreachable, "m10": api.CauseStopped, "m9": ""} {
				if got := c.Member("m12", name); got.Cause != want || got.Status == api.Suspect {
					return fmt.Errorf("m12 lists %s as %s (%s), want the cause %q", name, got.Status, got.Cause, want)
				}
			}
			if got := c.Member("m12", next).Role; got != api.RoleLeader {
				return fmt.Errorf("m12 lists %s as %s, want the leader", next, got)
			}
			return nil
		})
	})
}

func TestConvergedIsFalseWhileAMemberIsCutOff(t *testing.T) {
	settled(t, 5, func(t *testing.T, c *sim.Cluster, _ string) {
		converged := func(name string, want bool) func() error {
			return func() error {
				if members(t, c, name).Converged != want {
					return fmt.Errorf("%s: converged is not %v", name, want)
				}
				return nil
			}
		}
		c.Await(0, converged("m5", true))
		c.Isolate("m5")
		c.Await(2*time.Second, converged("m5", false))
		time.Sleep(10 * time.Second)
		c.Await(0, converged("m5", false))
		c.Await(0, converged("m1", true))
		c.Heal()
		c.Await(2*time.Second, converged("m5", true))
	})
}

func TestReadinessIsOneEventEachWay(t *testing.T) {
	settled(t, 5, func(t *testing.T, c *sim.Cluster, leader string) {
		name, start := c.Up(leader)[0], time.Now()
		agent := c.Host(name).Client
		for range 2 {
			if _, err := agent.SetHold(t.Context(), api.Hold{Reason: "Upgrade", Message: "new kernel"}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
		}
		if _, err := agent.ClearHold(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)

		for _, observer := range c.All() {
			got := events(c, start, api.EventReady, observer, name)
			if len(got) != 2 || got[0].Member.Ready || got[0].Member.Message != "new kernel" || !got[1].Member.Ready {
				t.Errorf("%s saw %v, want not ready and then ready", observer, got)
			}
		}
	})
}

func TestGoneMembersAreForgottenButNeverAVoter(t *testing.T) {
	settled(t, 7, func(t *testing.T, c *sim.Cluster, leader string) {
		voter := c.Up(leader)[0]
		policy := api.PolicyChange{ReplaceAfterMS: new(int64(0)), ForgetAfterMS: new((2 * time.Minute).Milliseconds())}
		if _, err := c.Host(leader).Client.SetPolicy(t.Context(), policy); err != nil {
			t.Fatal(err)
		}
		c.Kill(voter, "m6")
		c.Stop("m7")
		time.Sleep(time.Minute)
		c.Start(leader) // A restart does not set the clock back.
		time.Sleep(50 * time.Second)
		if got := members(t, c, leader).Members; len(got) != 7 {
			t.Fatalf("forgotten early: %v", got)
		}
		time.Sleep(20 * time.Second)

		for _, observer := range c.Up() {
			var names []string
			for _, m := range members(t, c, observer).Members {
				names = append(names, m.Name)
			}
			if !slices.Equal(names, sim.Names(5)) {
				t.Errorf("%s lists %v, want the five voters", observer, names)
			}
		}
	})
}
