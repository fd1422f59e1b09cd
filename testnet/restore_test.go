package testnet

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/testnet/internal/sim"
)

// A copy from one run ago starts with the very boot that the cluster saw last.
func TestADataDirectoryFromOneRunAgoIsRefused(t *testing.T) {
	sim.Run(t, sim.Options{Members: 3}, func(t *testing.T, c *sim.Cluster) {
		c.AwaitSettled(10 * time.Second)
		c.Stop("m3")
		backup := c.Host("m3").Stored()
		c.Start("m3")
		c.AwaitSettled(10 * time.Second)
		c.Stop("m3")

		c.Host("m3").SetStored(backup)
		c.Start("m3")
		if err := c.AwaitExit(5*time.Second, "m3"); !strings.Contains(err.Error(), "old copy") {
			t.Errorf("m3 exited with %v", err)
		}
	})
}
