package bench

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"

	"github.com/muster/muster/testnet/internal/procnet"
)

// describeSetting lists what the figures depend on.
func (b *bench) describeSetting(ctx context.Context) string {
	firstLine := func(args ...string) string {
		out, err := exec.CommandContext(ctx, args[0], args[1:]...).Output()
		if err != nil {
			return fmt.Sprintf("%s of unknown version (%v)", args[0], err)
		}
		line, _, _ := strings.Cut(string(out), "\n")
		return line
	}
	versions := []string{firstLine(b.Muster, "version")}
	// A Serf built from source misstates its own version.
	if info, err := buildinfo.ReadFile(b.Serf); err == nil {
		versions = append(versions, "Serf "+info.Main.Version)
	}
	if b.Etcd != "" {
		versions = append(versions, strings.Replace(firstLine(b.Etcd, "--version"), " Version:", "", 1))
	}
	network := "one network namespace a member"
	if b.kind == procnet.Loopback {
		network = "loopback"
	}
	return fmt.Sprintf(`# Benchmarks

- Machine: %d cores%s, %s.
- Programs: %s. All run at their defaults, with encryption, but for tuned Serf.
- Network: %s.
- Times run from just before the fault until the news reaches this program, by muster's watch stream or the peer's log.
`, runtime.NumCPU(), processor(), firstLine("uname", "-srm"), strings.Join(versions, "; "), network)
}

// ticks is the machine's processor time so far.
type ticks struct{ all, stolen uint64 }

// readTicks gives zeros except on Linux.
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

// stolenSince is the share of processor time that a hypervisor has withheld.
func (t ticks) stolenSince(start ticks) string {
	if t.all == start.all {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(t.stolen-start.stolen)/float64(t.all-start.all))
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // Only Linux has it.
	if m := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); m != nil {
		return " of " + string(m[1])
	}
	return ""
}
