package detect_test

import (
	"errors"
	"testing"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/sim"
)

func awaitConverged(t *testing.T, c *sim.Cluster, within time.Duration, name string) {
	t.Helper()
	c.Await(within, func() error {
		if !members(t, c, name).Converged {
			return errors.New(name + " has not converged")
		}
		return nil
	})
}

func TestTheLastMemberIsNotIsolatedOnceTheOtherIsRemoved(t *testing.T) {
	sim.Run(t, sim.Options{Members: 1}, func(t *testing.T, c *sim.Cluster) {
		c.Add("m2", func(cfg *agent.Config) { cfg.Expect = 0 })
		c.Start("m2")
		c.AwaitSettled(10 * time.Second)
		c.PowerOff("m2")
		c.AwaitStatus(7*time.Second, "m2", api.Failed)
		awaitProblem(c, 0, "m1", "isolated")

		if _, err := c.Host("m1").Client.Remove(t.Context(), "m2"); err != nil {
			t.Fatal(err)
		}
		awaitConverged(t, c, 10*time.Second, "m1")
	})
}

func TestALongFailAfterDoesNotDelayFoundingOrConvergence(t *testing.T) {
	patient := func(cfg *agent.Config) { cfg.FailAfter = time.Hour }
	sim.Run(t, sim.Options{Members: 3, Configure: patient}, func(t *testing.T, c *sim.Cluster) {
		c.AwaitSettled(5 * time.Second)
		c.Stop("m3")
		awaitConverged(t, c, 2*time.Second, "m1")
	})
}

func TestAGoodbyeReachesThoseWhoWereCutOffAtTheTime(t *testing.T) {
	settled(t, 7, func(t *testing.T, c *sim.Cluster, _ string) {
		c.Partition([]string{"m1", "m2", "m3", "m4", "m7"}, []string{"m5", "m6"})
		c.AwaitStatus(3*time.Second, "m7", api.Failed, "m5", "m6")
		c.Stop("m7")
		c.Heal()
		c.AwaitStatus(5*time.Second, "m7", api.Left)
	})
}

func TestARestartedAgentRemembersTheLatestTags(t *testing.T) {
	settled(t, 3, func(t *testing.T, c *sim.Cluster, _ string) {
		if _, err := c.Host("m3").Client.SetTags(t.Context(), api.TagsChange{Set: map[string]string{"rack": "r2"}}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		c.Kill("m1", "m3")
		c.Start("m1")
		c.AwaitStatus(3*time.Second, "m3", api.Failed, "m1")
		if got := c.Member("m1", "m3").Tags; got["rack"] != "r2" {
			t.Errorf("m3 has the tags %v", got)
		}
	})
}
