package serf_test

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/memnet"
	"github.com/muster/muster/testnet/internal/sim"
)

// stranger is a process without the key, on a host of its own.
func stranger(c *sim.Cluster) (*memnet.Process, netip.Addr) {
	addr := c.NewAddr()
	return c.Net.AddHost("stranger", addr).Spawn(func(uint64, time.Time) {}), addr
}

func portOf(c *sim.Cluster, name string) netip.AddrPort {
	return netip.AddrPortFrom(c.Host(name).Addr(), sim.Port)
}

func TestJunkIsCountedAndLoggedOnceAMinute(t *testing.T) {
	settled(t, 3, func(t *testing.T, c *sim.Cluster, leader string) {
		p, addr := stranger(c)
		defer p.Kill()
		udp := must(p.ListenPacket(netip.AddrPortFrom(addr, 9000)))
		random, sent := rand.NewChaCha8([32]byte{}), uint64(0)
		flood := func(packets int, gap time.Duration) {
			for range packets {
				junk := make([]byte, 2+sent%1200)
				_, _ = random.Read(junk)
				// Two in three get as far as a key: muster's, or memberlist's.
				copy(junk, [][]byte{{0xb5, 1}, {1}, nil}[sent%3])
				must(udp.WriteToUDPAddrPort(junk, portOf(c, leader)))
				sent++
				time.Sleep(gap)
			}
		}
		undisturbed(t, c, leader, func() {
			flood(3000, 100*time.Microsecond)
			flood(130, 500*time.Millisecond)
		})
		if got := c.Status(leader).JunkPackets; got != sent {
			t.Errorf("counted %d of %d", got, sent)
		}
		if lines := strings.Count(c.Host(leader).Log.String(), "ignoring junk"); lines != 2 {
			t.Errorf("%d log lines in 65 s, want 2", lines)
		}
	})
}

func TestACrowdOfConnectionsKeepsNobodyOut(t *testing.T) {
	settled(t, 3, func(t *testing.T, c *sim.Cluster, leader string) {
		p, _ := stranger(c)
		defer p.Kill()
		ctx, cancel := context.WithCancel(t.Context())
		var crowd sync.WaitGroup
		defer crowd.Wait()
		defer cancel()
		// Each sends its opening and no more, and comes back when it is thrown out.
		loiter := func(dial func(context.Context) (net.Conn, error), opening string) {
			for ; ctx.Err() == nil; time.Sleep(time.Second) {
				if conn, err := dial(ctx); err == nil {
					stop := context.AfterFunc(ctx, func() { conn.Close() })
					_, _ = conn.Write([]byte(opening))
					_, _ = conn.Read(make([]byte, 1))
					stop()
					conn.Close()
				}
			}
		}
		port, m := portOf(c, leader), c.Host(leader)
		dialPort := func(ctx context.Context) (net.Conn, error) { return p.Dial(ctx, port) }
		undisturbed(t, c, leader, func() {
			for i := range 1500 { // More than the port lets wait.
				crowd.Go(func() { loiter(dialPort, []string{"", "\xb5\x00\x00\x01\x00", "\x0a\x01\x00\x00\x00\x01"}[i%3]) })
				if i%3 == 0 {
					crowd.Go(func() { loiter(m.DialAPI, []string{"", "GET /v1/mem"}[i%2]) })
				}
				time.Sleep(200 * time.Microsecond)
			}
			time.Sleep(2 * time.Second)

			c.Add("m4").Config.Join = []string{leader}
			c.Start("m4")
			c.AwaitSettled(3 * time.Second)
			if acks := must(m.Client.Query(t.Context(), api.QueryRequest{Name: "ping"})).Acks; len(acks) != 4 {
				t.Errorf("Serf reaches only %v", acks)
			}
		})
	})
}
