package detect_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/sim"
)

func TestEachFaultIsNoticedInTimeAndNamed(t *testing.T) {
	for _, tc := range []struct {
		fault    func(*sim.Cluster, ...string)
		status   api.MemberStatus
		cause    api.Cause
		evidence string
		within   time.Duration
	}{
		{(*sim.Cluster).Kill, api.Failed, api.CauseCrashed, "refused", 30 * time.Millisecond},
		{(*sim.Cluster).PowerOff, api.Failed, api.CauseUnreachable, "no-answer", 1500 * time.Millisecond},
		{(*sim.Cluster).Freeze, api.Failed, api.CauseStalled, "accepted", 11500 * time.Millisecond},
		{(*sim.Cluster).Stop, api.Left, api.CauseStopped, "goodbye", 10 * time.Millisecond},
	} {
		t.Run(string(tc.cause), func(t *testing.T) {
			settled(t, 7, func(t *testing.T, c *sim.Cluster, leader string) {
				victim, start := c.Up(leader)[0], time.Now()
				tc.fault(c, victim)
				c.AwaitStatus(tc.within, victim, tc.status)

				wantCause(t, c, victim, tc.cause, c.Up()...)
				onlyAbout(t, c, start, victim)
				for _, observer := range c.Up() {
					detail := why(t, c, observer, victim)
					if !slices.ContainsFunc(detail.Evidence, func(e api.Evidence) bool { return e.Kind == tc.evidence }) || len(detail.ReachedBy) > 0 {
						t.Errorf("%s has the evidence %v and says that %v reach it; want %q and nobody", observer, detail.Evidence, detail.ReachedBy, tc.evidence)
					}
				}
			})
		})
	}
}

func TestFrozenProcessesAreSuspectedAndNotFailed(t *testing.T) {
	for _, count := range []int{1, 4} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			settled(t, 16, func(t *testing.T, c *sim.Cluster, _ string) {
				frozen, start := c.All()[16-count:], time.Now()
				c.Freeze(frozen...)
				time.Sleep(8 * time.Second)
				for _, name := range frozen {
					wantCause(t, c, name, api.CauseStalled, c.Up()...)
				}
				c.Resume(frozen...)
				c.AwaitViews(time.Second)
				time.Sleep(4 * time.Second)

				noFailures(t, c, start)
				for _, change := range c.Became(start, api.Suspect) {
					if slices.Contains(frozen, change.Observer) {
						t.Errorf("a member blamed another for its own pause: %v", change)
					}
				}
			})
		})
	}
}

func TestFrozenProcessThatIsKilledIsCrashedAtOnce(t *testing.T) {
	settled(t, 7, func(t *testing.T, c *sim.Cluster, _ string) {
		c.Freeze("m7")
		time.Sleep(3 * time.Second)
		c.Kill("m7")
		c.AwaitStatus(100*time.Millisecond, "m7", api.Failed)
		wantCause(t, c, "m7", api.CauseCrashed, c.Up()...)
	})
}

func TestSuspendedHostBlamesNobodyWhenItWakes(t *testing.T) {
	settled(t, 5, func(t *testing.T, c *sim.Cluster, _ string) {
		start := time.Now()
		c.Suspend("m5")
		time.Sleep(time.Minute)
		c.Resume("m5")
		c.AwaitViews(time.Second)
		for _, change := range c.Became(start, api.Suspect, api.Failed) {
			if change.Member.Name != "m5" {
				t.Errorf("a healthy member was doubted: %v", change)
			}
		}
	})
}

func TestBriefSilenceIsSuspectAndLastingSilenceIsFailed(t *testing.T) {
	settled(t, 3, func(t *testing.T, c *sim.Cluster, leader string) {
		victim, start := c.Up(leader)[0], time.Now()
		c.Isolate(victim)
		c.AwaitStatus(time.Second, victim, api.Suspect, leader)
		c.Heal()
		time.Sleep(5 * time.Second)
		c.PowerOff(victim)
		c.AwaitStatus(1500*time.Millisecond, victim, api.Failed)

		want := []api.MemberStatus{api.Suspect, api.Alive, api.Suspect, api.Failed}
		if got := statuses(c, start, leader, victim); !slices.Equal(got, want) {
			t.Errorf("statuses %v, want %v", got, want)
		}
		if history := why(t, c, leader, victim).History; len(history) != 1+len(want) {
			t.Errorf("history %v, want the join and then %v", history, want)
		}
	})
}

func TestMemberWithNoWitnessWaitsAndSaysItIsIsolated(t *testing.T) {
	settled(t, 2, func(t *testing.T, c *sim.Cluster, _ string) {
		c.PowerOff("m2")
		if took := c.AwaitStatus(6*time.Second, "m2", api.Failed); took < 4*time.Second {
			t.Errorf("failed after %v with no witness, want about 5s", took)
		}
		awaitProblem(c, 0, "m1", "isolated")
		c.Start("m2")
		c.AwaitViews(time.Second)
		awaitNoProblem(c, 5*time.Second, "m1")
	})
}

func TestQuickRestartIsAnEvent(t *testing.T) {
	settled(t, 5, func(t *testing.T, c *sim.Cluster, leader string) {
		victim, start := c.Up(leader)[0], time.Now()
		boot := c.Member(leader, victim).Boot
		c.Start(victim)
		time.Sleep(2 * time.Second)

		noFailures(t, c, start)
		for _, observer := range c.Up(victim) {
			if got := c.Member(observer, victim); got.Boot != boot+1 || got.Status != api.Alive {
				t.Errorf("the stream of %s ends with %+v, want boot %d and alive", observer, got, boot+1)
			}
		}
	})
}

func TestEveryMemberHasARecentSignOfLife(t *testing.T) {
	settled(t, 12, func(t *testing.T, c *sim.Cluster, _ string) {
		time.Sleep(time.Minute)
		for _, m := range members(t, c, "m12").Members {
			if m.LastHeardMS == nil || *m.LastHeardMS > 20_000 {
				t.Errorf("%s was last heard %v ms ago", m.Name, m.LastHeardMS)
			}
			if detail := why(t, c, "m12", m.Name); m.Name != "m12" && (*detail.LastHeardMS > 10 || len(detail.ReachedBy) != 4) {
				t.Errorf("why %s: heard %d ms ago and reached by %v, want now and four members", m.Name, *detail.LastHeardMS, detail.ReachedBy)
			}
		}
	})
}
