package sweep

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/testnet/internal/bench/cluster"
)

// A setting is one system at one size with one set of timings. It is one point on the chart.
type setting struct {
	system cluster.System
	size   int
	// detection and failover describe the timings that bear on each. An empty one is not measured.
	detection, failover string
	// pace is the timing that the ladder varies.
	pace time.Duration
	// cost is the share of a core that the cluster is expected to use.
	cost float64
}

// name is what Options.Only takes, such as serf-32-200ms.
func (s setting) name() string {
	return fmt.Sprintf("%s-%d-%s", strings.ToLower(s.system.Name), s.size, s.pace)
}

// matches lets serf and serf-32 stand for the names that begin so.
func (s setting) matches(word string) bool {
	return s.name() == word || strings.HasPrefix(s.name(), word+"-")
}

const (
	small, large = cluster.Voters, 32

	ms = time.Millisecond
)

// Each ladder begins at its system's default. Its other steps are a factor of
// about 1.4 apart, so that no system gains from a finer search than another's.
// The large ladders stop earlier, where one cluster already takes most of a core.
var (
	failAfters = map[int][]time.Duration{
		small: {1500 * ms, 700 * ms, 500 * ms, 350 * ms, 250 * ms, 175 * ms},
		large: {1500 * ms, 700 * ms, 500 * ms, 350 * ms},
	}
	probeIntervals = map[int][]time.Duration{
		small: {time.Second, 140 * ms, 100 * ms, 70 * ms, 50 * ms, 35 * ms, 25 * ms},
		large: {time.Second, 280 * ms, 200 * ms, 140 * ms, 100 * ms},
	}
	electionTimeouts = []time.Duration{time.Second, 560 * ms, 400 * ms, 280 * ms, 200 * ms, 140 * ms}
)

func settings(p cluster.Programs) []setting {
	var all []setting
	for _, size := range []int{small, large} {
		for _, failAfter := range failAfters[size] {
			all = append(all, musterAt(p, size, failAfter))
		}
		for _, probe := range probeIntervals[size] {
			all = append(all, serfAt(p, size, probe))
		}
		for _, probe := range probeIntervals[size] {
			all = append(all, consulAt(p, size, probe))
		}
	}
	for _, timeout := range electionTimeouts {
		all = append(all, etcdAt(p, timeout))
	}
	return all
}

// musterAt keeps the lease at the share of --fail-after that the fast profile gives it.
func musterAt(p cluster.Programs, size int, failAfter time.Duration) setting {
	s := setting{system: cluster.Muster(p.Muster), size: size, pace: failAfter, detection: "lan", failover: "lan"}
	if lease := failAfter * 4 / 5; failAfter != failAfters[size][0] {
		s.system = s.system.With("--profile", "fast", "--fail-after", failAfter.String(), "--lease", lease.String())
		s.detection, s.failover = "fast, fail-after "+failAfter.String(), "fast, lease "+lease.String()
	}
	if size != small {
		s.failover = ""
	}
	s.cost = expectedCost(size, 0.002, 0.007, failAfter)
	return s
}

func serfAt(p cluster.Programs, size int, probe time.Duration) setting {
	system := cluster.TunedSerf(p.TunedSerf, float64(time.Second)/float64(probe))
	system.Name = "Serf"
	return setting{system: system, size: size, pace: probe, detection: "probe " + probe.String(), cost: expectedCost(size, 0.001, 0.0013, probe)}
}

// consulAt pairs the three slowest probes with three values of raft_multiplier,
// which has no bearing on gossip. None below 1 is allowed.
func consulAt(p cluster.Programs, size int, probe time.Duration) setting {
	s := setting{size: size, pace: probe, detection: "probe " + probe.String(), cost: expectedCost(size, 0.004, 0.0013, probe)}
	timings := cluster.ConsulTimings{Probe: probe, RaftMultiplier: 1}
	for i, multiplier := range []int{5, 2, 1} {
		if size == small && probe == probeIntervals[small][i] {
			timings.RaftMultiplier, s.failover = multiplier, fmt.Sprint("raft_multiplier ", multiplier)
		}
	}
	s.system = cluster.Consul(p.Consul, timings)
	return s
}

// etcdAt keeps ten heartbeats to a timeout, as etcd's defaults do. With
// pre-vote, a follower that was cut off does not depose a healthy leader.
func etcdAt(p cluster.Programs, timeout time.Duration) setting {
	system := cluster.Etcd(p.Etcd).With("--pre-vote",
		"--election-timeout", fmt.Sprint(timeout.Milliseconds()), "--heartbeat-interval", fmt.Sprint(timeout.Milliseconds()/10))
	return setting{system: system, size: small, pace: timeout, failover: "election timeout " + timeout.String(), cost: expectedCost(small, 0.003, 0.005, timeout)}
}

// expectedCost takes a member's share of a core when it does nothing, and the
// further share at a pace of one second. The results show what was really used.
func expectedCost(size int, fixed, atOneSecond float64, pace time.Duration) float64 {
	return float64(size) * (fixed + atOneSecond/pace.Seconds())
}
