package cluster

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/serf/serf"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/procnet"
)

const joinRetry = 100 * time.Millisecond

// Serf is the stock agent at its defaults, followed through its log. That
// favours it: its event stream holds the same news back for 1 to 3 seconds.
func Serf(path string) System {
	return System{
		Name: "Serf", Period: time.Second, HealPeriod: 30 * time.Second, Lists: true,
		ListArgs: func(h *procnet.Host) []string { return []string{path, "members", "-rpc-addr", h.Port(1).String()} },
		args: func(c *Cluster, i int) []string {
			h := c.Hosts[i]
			args := []string{
				path, "agent", "-node", h.Name(), "-bind", h.Addr().String(), "-rpc-addr", h.Port(1).String(),
				"-encrypt", c.Net.Key(), "-retry-interval", joinRetry.String(),
			}
			for _, seed := range serfSeeds(c, i) {
				args = append(args, "-retry-join", seed)
			}
			return args
		},
		readLog: readSerfLog,
	}
}

// TunedSerf is Serf with every interval divided by speed. The stock agent has
// no such settings, so command must be one that calls RunTunedSerf.
func TunedSerf(command []string, speed float64) System {
	period := time.Duration(float64(time.Second) / speed)
	return System{
		Name: "Serf, tuned", Period: period, HealPeriod: 30 * period, Lists: true,
		args: func(c *Cluster, i int) []string {
			h := c.Hosts[i]
			return slices.Concat(command, []string{h.Name(), h.Addr().String(), strings.Join(serfSeeds(c, i), ","), c.Net.Key(), fmt.Sprint(speed)})
		},
		readLog: readSerfLog,
	}
}

// serfSeeds lists every earlier member: gossip loses some news in a burst of
// joins, and takes 30 s to repair it. Serf would count a join to itself.
func serfSeeds(c *Cluster, i int) []string {
	var seeds []string
	for _, other := range c.AllBut(i)[:max(i, 1)] {
		seeds = append(seeds, c.Hosts[other].Addr().String())
	}
	return seeds
}

var (
	serfEvent    = regexp.MustCompile(`\[INFO\] .*serf: EventMember(Join|Failed|Leave): (\S+)`)
	serfStatuses = map[string]api.MemberStatus{"Join": api.Alive, "Failed": api.Failed, "Leave": api.Left}
)

func readSerfLog(line string, f *feed) {
	if m := serfEvent.FindStringSubmatch(line); m != nil {
		f.status(m[2], serfStatuses[m[1]])
	}
}

// RunTunedSerf runs the Serf library with the arguments that TunedSerf gives, until ctx ends.
func RunTunedSerf(ctx context.Context, args []string, log io.Writer) error {
	if len(args) != 5 {
		return fmt.Errorf("got %d arguments, need NAME BIND JOIN KEY SPEED", len(args))
	}
	bind, err := netip.ParseAddrPort(args[1])
	if err != nil {
		return err
	}
	key, err := base64.StdEncoding.DecodeString(args[3])
	if err != nil {
		return err
	}
	speed, err := strconv.ParseFloat(args[4], 64)
	if err != nil {
		return err
	}
	conf := serf.DefaultConfig()
	ml := conf.MemberlistConfig
	conf.NodeName, conf.LogOutput, ml.LogOutput = args[0], log, log
	ml.BindAddr, ml.BindPort, ml.SecretKey = bind.Addr().String(), int(bind.Port()), key
	for _, d := range []*time.Duration{&ml.ProbeInterval, &ml.ProbeTimeout, &ml.GossipInterval, &ml.PushPullInterval, &conf.ReconnectInterval} {
		*d = time.Duration(float64(*d) / speed)
	}
	agent, err := serf.Create(conf)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		if joined, _ := agent.Join(strings.Split(args[2], ","), true); joined > 0 {
			break
		}
		_ = sleep.For(ctx, joinRetry)
	}
	<-ctx.Done()
	return agent.Shutdown()
}
