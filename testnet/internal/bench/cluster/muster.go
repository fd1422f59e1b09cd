package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/procnet"
)

// Voters is how many members found a cluster. It is also the default number of voters.
const Voters = 5

// Muster is the muster agent at its defaults, followed through its watch stream.
func Muster(path string) System {
	return System{
		Name: "muster", Period: 200 * time.Millisecond, HealPeriod: time.Second, Lists: true, Elects: true,
		ListArgs: func(h *procnet.Host) []string { return []string{path, "members", "--socket", h.Socket()} },
		args: func(c *Cluster, i int) []string {
			founders := c.Hosts[:min(Voters, len(c.Hosts))]
			args := c.Hosts[i].AgentArgs(path)
			for _, h := range founders {
				args = append(args, "--join", h.Addr().String())
			}
			if i < len(founders) {
				args = append(args, "--expect", fmt.Sprint(len(founders)))
			}
			if c.System.Services != nil {
				args = append(args, "--config", configFile(c.Hosts[i]))
			}
			if c.System.DNS {
				args = append(args, "--dns", DNSAddr(c.Hosts[i]).String())
			}
			return args
		},
		config: func(c *Cluster, i int) (file string) {
			for _, s := range c.services(i) {
				file += fmt.Sprintf("[[service]]\nname = %q\nport = %d\nhttp = \"/\"\ninterval = %q\n", s.Name, s.Port, s.Every)
			}
			return file
		},
		Socket: (*procnet.Host).Socket,
		watch:  watchMuster,
		ready:  votersHealthy,
	}
}

func watchMuster(ctx context.Context, h *procnet.Host, f *feed) {
	agent, err := client.New(client.Socket(h.Socket()))
	if err != nil {
		return // The agent refuses the same path, and says why.
	}
	defer agent.Close()
	var token uint64
	types := []api.EventType{api.EventMember, api.EventReady, api.EventForget, api.EventLeader}
	if f.cluster.System.Services != nil {
		types = append(types, api.EventService)
	}
	// A crowd takes seconds to start, and must not lose the processors to these retries.
	for start := time.Now(); sleep.For(ctx, min(5*time.Millisecond+time.Since(start)/20, 200*time.Millisecond)) == nil; {
		for e, err := range agent.Watch(ctx, types...) {
			if err != nil {
				break
			}
			readMusterServices(e, f)
			members := e.Members
			if e.Member != nil && e.Type != api.EventForget {
				members = append(members, *e.Member)
			}
			for _, m := range members {
				f.status(m.Name, m.Status)
				if m.Name == h.Name() {
					f.ready(m.Ready)
				}
			}
			if e.Leader != nil && e.Leader.Leader != nil {
				if e.Leader.Token != token { // An election, even if the same member won it.
					token = e.Leader.Token
					f.leader("", false)
				}
				f.leader(*e.Leader.Leader, e.Leader.Self)
			} else if e.Leader != nil {
				f.leader("", false)
			}
		}
	}
}

func readMusterServices(e api.Event, f *feed) {
	services := e.Services
	if e.Service != nil {
		services = append(services, *e.Service)
	}
	for _, s := range services {
		if s.Name == Web.Name {
			f.web(s.Member, s.Healthy && !s.Removed)
		}
	}
}

func votersHealthy(ctx context.Context, c *Cluster) bool {
	status, err := c.Status(ctx)
	learning := slices.ContainsFunc(status.Voters, func(v api.Voter) bool { return v.State != api.VoterFull })
	return err == nil && status.Healthy && !learning
}

// Status asks muster's leader how the voters are.
func (c *Cluster) Status(ctx context.Context) (api.Status, error) {
	leader, err := c.Leader(ctx)
	if err != nil {
		return api.Status{}, err
	}
	agent, err := client.New(client.Socket(c.Hosts[leader].Socket()))
	if err != nil {
		return api.Status{}, err
	}
	defer agent.Close()
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return agent.Status(ctx)
}
