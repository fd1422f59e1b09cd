package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/procnet"
)

// ConsulTimings is what Consul lets an operator change.
type ConsulTimings struct {
	// Probe is gossip_lan's probe_interval, 1s by default. The probe timeout
	// and the gossip interval keep their default shares of it.
	Probe time.Duration
	// RaftMultiplier is 5 by default. 1 is the least, and what Consul advises for production.
	RaftMultiplier int
}

// Consul is five servers and any further members as clients, followed through
// their logs. Gossip is encrypted. Calls between servers are not, which saves Consul work.
func Consul(path string, t ConsulTimings) System {
	return System{
		Name: "Consul", Period: t.Probe, HealPeriod: 30 * time.Second, Lists: true, Elects: true, Socket: consulSocket,
		readLog: readConsulLog, watch: watchConsulWeb, config: consulServices, ready: consulServersAgree,
		args: func(c *Cluster, i int) []string {
			h := c.Hosts[i]
			args := []string{
				path, "agent", "-node", h.Name(), "-data-dir", h.DataDir(), "-bind", h.Addr().Addr().String(),
				"-encrypt", c.Net.Key(), "-retry-interval", joinRetry.String(),
				"-hcl", "disable_update_check = true",
				"-hcl", fmt.Sprintf("ports { serf_lan = %d, server = %d, http = %d, serf_wan = -1, dns = -1 }", h.Addr().Port(), h.Port(1).Port(), h.Port(2).Port()),
				"-hcl", fmt.Sprintf("addresses { http = %q }", "unix://"+consulSocket(h)),
				"-hcl", fmt.Sprintf("gossip_lan { probe_interval = %q, probe_timeout = %q, gossip_interval = %q }", t.Probe, t.Probe/2, t.Probe/5),
				"-hcl", fmt.Sprintf("performance { raft_multiplier = %d }", t.RaftMultiplier),
				// Otherwise a killed server is removed, and comes back without a vote.
				"-hcl", "autopilot { cleanup_dead_servers = false }",
			}
			if servers := min(Voters, len(c.Hosts)); i < servers {
				args = append(args, "-server", "-bootstrap-expect", fmt.Sprint(servers))
			}
			if c.System.Services != nil {
				args = append(args, "-config-file", configFile(h))
			}
			if dns := DNSAddr(h); c.System.DNS {
				args = append(args, "-domain", Domain, "-hcl", fmt.Sprintf("addresses { dns = %q }, ports { dns = %d }", dns.Addr(), dns.Port()))
			}
			for _, seed := range serfSeeds(c, i) {
				args = append(args, "-retry-join", seed)
			}
			return args
		},
	}
}

func consulSocket(h *procnet.Host) string { return filepath.Join(h.Dir(), "consul.sock") }

// readConsulLog names no leader: a follower logs that only when gossip brings
// the news, which may be never. So consulServersAgree asks.
func readConsulLog(line string, f *feed) {
	switch {
	case strings.Contains(line, "agent.server: cluster leadership acquired"):
		f.leader("", true)
	case strings.Contains(line, "agent.server: cluster leadership lost"):
		f.leader("", false)
	default:
		readSerfLog(line, f)
	}
}

func consulServersAgree(ctx context.Context, c *Cluster) bool {
	leaders := map[string]bool{}
	for _, h := range c.Hosts[:min(Voters, len(c.Hosts))] {
		leader, err := askConsulLeader(ctx, h)
		if err != nil || leader == "" {
			return false
		}
		leaders[leader] = true
	}
	return len(leaders) == 1
}

func askConsulLeader(ctx context.Context, h *procnet.Host) (leader string, err error) {
	agent := consulClient(h)
	defer agent.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err = askConsul(ctx, agent, "status/leader", &leader)
	return leader, err
}

// consulServices starts each check as passing, since its first run may be a whole interval away.
func consulServices(c *Cluster, i int) (file string) {
	for _, s := range c.services(i) {
		file += fmt.Sprintf("services { name = %q, port = %d, check { http = %q, interval = %q, status = \"passing\" } }\n", s.Name, s.Port, s.URL(), s.Every)
	}
	return file
}

// watchConsulWeb makes blocking queries, as Consul's own watches do.
func watchConsulWeb(ctx context.Context, h *procnet.Host, f *feed) {
	if f.cluster.System.Services == nil {
		return
	}
	agent := consulClient(h)
	defer agent.CloseIdleConnections()
	for index := ""; ctx.Err() == nil; {
		var checks []struct{ Node, Status string }
		var err error
		if index, err = askConsul(ctx, agent, "health/checks/"+Web.Name+"?index="+index, &checks); err != nil {
			_ = sleep.For(ctx, 250*time.Millisecond) // The agent, or its cluster, is still starting.
		}
		for _, check := range checks {
			f.web(check.Node, check.Status == "passing")
		}
	}
}

func consulClient(h *procnet.Host) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", consulSocket(h))
	}}}
}

// askConsul returns the index for the next blocking query.
func askConsul[T any](ctx context.Context, agent *http.Client, path string, answer *T) (index string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://consul/v1/"+path, nil)
	if err != nil {
		return "", err
	}
	resp, err := agent.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	return resp.Header.Get("X-Consul-Index"), json.NewDecoder(resp.Body).Decode(answer)
}
