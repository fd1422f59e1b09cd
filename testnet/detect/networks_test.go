package detect_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/link"
	"github.com/muster/muster/testnet/internal/sim"
)

func both(r link.Rule) []link.Rule {
	back := r
	back.From, back.To = r.To, r.From
	return []link.Rule{r, back}
}

func TestBlockedUDPIsCarriedByTCPAndNamed(t *testing.T) {
	one, all := []string{"m2"}, sim.Names(7)
	for name, rules := range map[string][]link.Rule{
		"at one member": both(link.Rule{From: one, To: all, Proto: link.UDP, Loss: 1}),
		"inbound only":  {{From: all, To: one, Proto: link.UDP, Loss: 1}},
		"everywhere":    {{From: all, To: all, Proto: link.UDP, Loss: 1}},
	} {
		test := func(t *testing.T, c *sim.Cluster, start time.Time) {
			leader := c.AwaitSettled(10 * time.Second)
			if p := awaitProblem(c, 5*time.Second, "m2", "udp-blocked"); !strings.Contains(p.Message, "UDP") || !strings.Contains(p.Message, " m") {
				t.Errorf("the problem names neither UDP nor a peer: %s", p.Message)
			}
			calm := time.Now()
			time.Sleep(15 * time.Second)
			noFailures(t, c, start)
			onlyAbout(t, c, calm, "")
			sameLeader(t, c, calm)

			c.Kill(leader)
			c.AwaitStatus(time.Second, leader, api.Failed)
			c.AwaitLeader(3 * time.Second)
			c.Heal()
			c.Start(leader)
			awaitNoProblem(c, 10*time.Second, "m2")
		}
		t.Run(name+" from the start", func(t *testing.T) {
			sim.Run(t, sim.Options{Members: 7}, func(t *testing.T, c *sim.Cluster) {
				c.Damage(rules...)
				test(t, c, time.Now())
			})
		})
		t.Run(name+" later", func(t *testing.T) {
			settled(t, 7, func(t *testing.T, c *sim.Cluster, _ string) {
				c.Damage(rules...)
				start := time.Now()
				time.Sleep(3 * time.Second)
				test(t, c, start)
			})
		})
	}
}

func TestFirewallThatRefusesTCPFailsNobody(t *testing.T) {
	settled(t, 5, func(t *testing.T, c *sim.Cluster, _ string) {
		start := time.Now()
		c.Damage(link.Rule{From: c.All(), To: c.All(), Proto: link.TCP, Reject: true})
		c.Start("m5")
		time.Sleep(time.Minute)
		for _, change := range c.Became(start, api.Failed) {
			if change.At.Sub(start) > time.Second || change.Member.Name != "m5" {
				t.Errorf("a running member was failed: %v", change)
			}
		}
		c.AwaitViews(0)
	})
}

func TestMemberThatHearsOnePeerSettles(t *testing.T) {
	settled(t, 11, func(t *testing.T, c *sim.Cluster, _ string) {
		start := time.Now()
		c.Damage(link.Rule{From: c.Up("m10", "m11"), To: []string{"m11"}, Loss: 1})
		time.Sleep(10 * time.Second)
		calm := time.Now()
		time.Sleep(time.Minute)

		onlyAbout(t, c, start, "m11")
		for _, change := range c.Became(calm, api.Alive, api.Suspect, api.Failed) {
			t.Errorf("still changing: %v", change)
		}
		if got := why(t, c, "m1", "m11"); got.Status != api.Alive {
			t.Errorf("m1 lists m11 as %s, though m10 reaches it", got.Status)
		}
		c.PowerOff("m11")
		c.AwaitStatus(2*time.Second, "m11", api.Failed)
	})
}

func TestOneDeadLinkFailsNobody(t *testing.T) {
	for name, rules := range map[string]func(link.Rule) []link.Rule{
		"one way":   func(r link.Rule) []link.Rule { r.Loss = 1; return []link.Rule{r} },
		"both ways": func(r link.Rule) []link.Rule { r.Loss = 1; return both(r) },
		"rejected":  func(r link.Rule) []link.Rule { r.Reject = true; return both(r) },
	} {
		t.Run(name, func(t *testing.T) {
			// Of three members, any two are neighbours.
			settled(t, 3, func(t *testing.T, c *sim.Cluster, leader string) {
				other, start := c.Up(leader)[0], time.Now()
				c.Damage(rules(link.Rule{From: []string{leader}, To: []string{other}})...)
				time.Sleep(3 * time.Second)
				calm := time.Now()
				time.Sleep(time.Minute)

				noFailures(t, c, start)
				onlyAbout(t, c, calm, "")
				if now := c.AwaitLeader(0); now != leader {
					t.Errorf("leadership moved from %s to %s", leader, now)
				}
				if by := why(t, c, leader, other).ReachedBy; !slices.Equal(by, c.Up(leader, other)) {
					t.Errorf("%s is reached by %v, want only the third member", other, by)
				}
			})
		})
	}
}

func TestDeafMemberDisturbsNoOther(t *testing.T) {
	settled(t, 8, func(t *testing.T, c *sim.Cluster, _ string) {
		start := time.Now()
		for range 3 {
			c.Damage(link.Rule{From: c.All(), To: []string{"m8"}, Loss: 1})
			time.Sleep(20 * time.Second)
			c.AwaitStatus(0, "m8", api.Failed)
			c.Heal()
			c.AwaitViews(2 * time.Second)
			time.Sleep(20 * time.Second)
		}
		onlyAbout(t, c, start, "m8")
		if got := statuses(c, start, "m1", "m8"); len(got) != 9 {
			t.Errorf("statuses %v, want suspect, failed and alive, three times", got)
		}
	})
}

func TestLossyMemberTurnsNotReadyAndStaysSo(t *testing.T) {
	settled(t, 8, func(t *testing.T, c *sim.Cluster, _ string) {
		start := time.Now()
		c.Damage(link.Rule{From: c.All(), To: []string{"m8"}, Loss: 0.8})
		awaitReason := func(want string) {
			c.Await(30*time.Second, func() error {
				for _, observer := range c.Up() {
					if got := c.Member(observer, "m8").Reason; got != want {
						return fmt.Errorf("%s gives m8 the reason %q, want %q", observer, got, want)
					}
				}
				return nil
			})
		}
		awaitReason("PacketLoss")
		held := time.Now()
		time.Sleep(time.Minute)

		noFailures(t, c, start)
		onlyAbout(t, c, start, "m8")
		for _, change := range events(c, held.Add(time.Nanosecond), api.EventReady, "", "m8") {
			t.Errorf("its readiness changed again: %v", change)
		}
		c.Heal()
		awaitReason("")
	})
}

func TestSlowNetworksFailNobody(t *testing.T) {
	for name, rule := range map[string]link.Rule{
		"150 ms round trips":    {Delay: 50 * time.Millisecond, Jitter: 50 * time.Millisecond},
		"repeated and shuffled": {Jitter: 20 * time.Millisecond, Duplicate: 0.3},
	} {
		t.Run(name, func(t *testing.T) {
			settled(t, 8, func(t *testing.T, c *sim.Cluster, _ string) {
				start := time.Now()
				rule.From, rule.To = c.All(), c.All()
				c.Damage(rule)
				time.Sleep(time.Minute)
				noFailures(t, c, start)

				c.PowerOff("m8")
				c.AwaitStatus(3*time.Second, "m8", api.Failed)
			})
		})
	}
}
