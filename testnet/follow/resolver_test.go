// Package follow tests the gRPC resolver on networks that break.
package follow

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/client/resolver"
	"github.com/muster/muster/testnet/internal/memnet"
	"github.com/muster/muster/testnet/internal/sim"
)

const (
	token    = "a-token-for-this-test"
	grpcPort = 9000
)

// caller is a gRPC client on a host of its own. Each member's server has a host
// of its own too, so it answers whatever happens to the member's agent.
type caller struct {
	c       *sim.Cluster
	conn    *grpc.ClientConn
	servers map[string]string // Members' names by their servers' addresses.
}

func run(t *testing.T, members int, test func(t *testing.T, c *sim.Cluster, leader string)) {
	opts := sim.Options{Members: members, Configure: func(cfg *agent.Config) { cfg.HTTP, cfg.HTTPToken = "0.0.0.0", token }}
	sim.Run(t, opts, func(t *testing.T, c *sim.Cluster) { test(t, c, c.AwaitSettled(10*time.Second)) })
}

func connect(t *testing.T, c *sim.Cluster, target string, endpoints ...string) (_ *caller, hangUp func()) {
	spawn := func(name string) (*memnet.Process, netip.Addr) {
		h := c.Net.AddHost(name, c.NewAddr())
		return h.Spawn(nil), h.Addr()
	}
	cl, r := &caller{c: c, servers: map[string]string{}}, resolver.New(resolver.Token(token))
	srv := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(srv, health.NewServer())
	for _, name := range c.All() {
		process, ip := spawn(name + "-server")
		addr := netip.AddrPortFrom(ip, grpcPort)
		ln, err := process.Listen(addr)
		if err != nil {
			t.Fatal(err)
		}
		go func() { _ = srv.Serve(ln) }()
		cl.servers[addr.String()] = name
		r.AddOverride(name, addr.String())
	}
	for _, name := range endpoints {
		r.AddEndpoint(c.Host(name).Addr().String())
	}
	process, _ := spawn("caller")
	var err error
	cl.conn, err = grpc.NewClient(target, grpc.WithResolvers(r), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			return process.Dial(ctx, netip.MustParseAddrPort(addr))
		}))
	if err != nil {
		t.Fatal(err)
	}
	return cl, func() { cl.conn.Close(); srv.Stop() }
}

// reaches waits until calls are answered by the server of a member.
func (cl *caller) reaches(name string, within time.Duration) {
	cl.c.Await(within, func() error {
		var server peer.Peer
		if _, err := grpc_health_v1.NewHealthClient(cl.conn).Check(context.Background(), nil, grpc.Peer(&server)); err != nil {
			return err
		}
		if got := cl.servers[server.Addr.String()]; got != name {
			return fmt.Errorf("calls reach %s, not %s", got, name)
		}
		return nil
	})
}

func TestCallsLeaveAServerThatIsCutOffButStillAnswers(t *testing.T) {
	for name, fault := range map[string]func(*sim.Cluster, ...string){
		"cut off": (*sim.Cluster).Isolate, "frozen": (*sim.Cluster).Freeze, "powered off": (*sim.Cluster).PowerOff,
	} {
		t.Run(name, func(t *testing.T) {
			run(t, 5, func(t *testing.T, c *sim.Cluster, old string) {
				cl, hangUp := connect(t, c, "muster:///leader", old)
				defer hangUp()
				cl.reaches(old, time.Second)
				fault(c, old)
				cl.reaches(c.AwaitLeader(5*time.Second, c.Up(old)...), 100*time.Millisecond)
			})
		})
	}
}

func TestCallsMoveWhenEveryWatchedAgentIsLost(t *testing.T) {
	for name, fault := range map[string]func(*sim.Cluster, []string){
		"in the minority": func(c *sim.Cluster, lost []string) { c.Partition(lost, c.Up(lost...)) },
		"silent":          func(c *sim.Cluster, lost []string) { c.PowerOff(lost...) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, 7, func(t *testing.T, c *sim.Cluster, old string) {
				lost := slices.DeleteFunc(c.All(), func(name string) bool { return name != old && name != "m6" && name != "m7" })
				cl, hangUp := connect(t, c, "muster:///leader", lost...)
				defer hangUp()
				cl.reaches(old, time.Second)
				fault(c, lost)
				cl.reaches(c.AwaitLeader(5*time.Second, c.Up(lost...)...), 4*time.Second)
			})
		})
	}
}

func TestCallsLeaveALockHolderThatIsCutOff(t *testing.T) {
	run(t, 5, func(t *testing.T, c *sim.Cluster, leader string) {
		old, next := c.Up(leader)[0], c.Up(leader)[1]
		cl, hangUp := connect(t, c, "muster:///lock/jobs", old)
		defer hangUp()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		holds := make(chan struct{}, 2)
		lead := func(name string) {
			_ = c.Host(name).Client.Lead(ctx, "jobs", func(ctx context.Context, _ uint64) error {
				holds <- struct{}{}
				<-ctx.Done()
				return nil
			})
		}
		go lead(old)
		<-holds
		go lead(next)
		cl.reaches(old, time.Second)
		c.Isolate(old)
		<-holds
		cl.reaches(next, 100*time.Millisecond)
	})
}
