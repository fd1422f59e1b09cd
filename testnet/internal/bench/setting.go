package bench

import (
	"context"
	"fmt"
	"os"

	"github.com/muster/muster/testnet/internal/procnet"
)

// describeSetting lists what the figures depend on.
func (b *bench) describeSetting(ctx context.Context) string {
	network := "one network namespace a member"
	if b.kind == procnet.Loopback {
		network = "loopback"
	}
	return fmt.Sprintf(`# Benchmarks

%s- All run at their defaults unless a row says otherwise, and Consul at a raft_multiplier of 1. Only keepalived has no encryption.
- Network: %s.
- Times run from just before the fault until the news reaches this program, by muster's watch stream or the peer's log.
`, b.Describe(ctx), network)
}

// ticks is an amount of the machine's processor time.
type ticks struct{ all, stolen uint64 }

// readTicks gives the time since boot, or zeros except on Linux.
func readTicks() ticks {
	stat, _ := os.ReadFile("/proc/stat")
	return parseTicks(string(stat))
}

func parseTicks(stat string) (t ticks) {
	var name string
	var user, nice, system, idle, iowait, irq, softirq uint64
	_, _ = fmt.Sscan(stat, &name, &user, &nice, &system, &idle, &iowait, &irq, &softirq, &t.stolen)
	t.all = user + nice + system + idle + iowait + irq + softirq + t.stolen
	return t
}

// add counts the time between two readings.
func (t *ticks) add(before, after ticks) {
	t.all += after.all - before.all
	t.stolen += after.stolen - before.stolen
}

// stolenShare is the share of the processor time that a hypervisor withheld.
func (t ticks) stolenShare() string {
	if t.all == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(t.stolen)/float64(t.all))
}
