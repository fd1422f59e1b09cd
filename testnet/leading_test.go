package testnet

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/link"
	"github.com/muster/muster/testnet/internal/sim"
)

// The other cases of leading and of keeping the quorum are files in scenarios/.

func TestPausedLeadersFirstAnswerIsThatItDoesNotLead(t *testing.T) {
	for name, pause := range map[string]func(*sim.Cluster, ...string){"frozen": (*sim.Cluster).Freeze, "suspended": (*sim.Cluster).Suspend} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Options{Members: 3}, func(t *testing.T, c *sim.Cluster) {
				old := c.AwaitSettled(soon)
				pause(c, old)
				c.AwaitLeader(soon)
				c.Isolate(old) // Only its clock can tell it.

				// The question is already waiting when it wakes.
				time.AfterFunc(time.Millisecond, c.Host(old).Resume)
				answer, err := c.Host(old).Client.Leader(t.Context())
				if err != nil || answer.Self || answer.ValidForMS != 0 {
					t.Fatalf("its first answer was %+v, %v", answer, err)
				}
			})
		})
	}
}

func TestLeaderDyingAtEachStepOfAReplacementLeavesAWholeQuorum(t *testing.T) {
	atEachEdge(t, sim.Options{Members: 7}, 6, func(t *testing.T, c *sim.Cluster, edge int) bool {
		old := c.AwaitSettled(soon)
		if _, err := c.Host(old).Client.SetPolicy(t.Context(), api.PolicyChange{ReplaceAfterMS: new(int64(1000))}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(200 * time.Millisecond)
		dead := slices.DeleteFunc(c.Up(old), func(name string) bool { return c.Member(old, name).Role != api.RoleVoter })[0]
		c.Kill(dead)
		select {
		case <-crashAt(c, edge, func(m *sim.Member) bool { return m.Name() == old }):
		case <-time.After(4 * time.Second):
			return false
		}
		next := c.AwaitLeader(3 * time.Second)
		c.Await(15*time.Second, func() error {
			s := c.Status(next)
			learning := slices.ContainsFunc(s.Voters, func(v api.Voter) bool { return v.State != api.VoterFull })
			if !s.Healthy || learning || len(s.Voters) != 5 || s.FailureTolerance != 2 {
				return fmt.Errorf("the voters are %+v", s.Voters)
			}
			return nil
		})
		return true
	})
}

func TestFreshMembersWithExpectJoinAClusterThatTheyHaveGreeted(t *testing.T) {
	for _, fresh := range [][]string{{"x1"}, {"x1", "x2"}} {
		sim.Run(t, sim.Options{Members: 3}, func(_ *testing.T, c *sim.Cluster) {
			c.AwaitSettled(soon)
			old := c.All()
			for _, name := range fresh {
				c.Add(name, func(cfg *agent.Config) { cfg.Join, cfg.Expect = slices.Concat(old, fresh), len(fresh) })
			}
			// They see one another well before they see the cluster.
			c.Damage(link.Rule{From: old, To: fresh, Delay: 200 * time.Millisecond})
			c.Start(fresh...)
			time.Sleep(3 * time.Second)
			c.Heal()
			c.AwaitSettled(soon)
		})
	}
}
