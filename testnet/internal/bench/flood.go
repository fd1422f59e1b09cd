package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/figures"
	"github.com/muster/muster/testnet/internal/procnet"
)

const (
	crowdSize     = 1000
	junkPerSecond = 10_000
	queryGap      = 10 * time.Millisecond
)

// junkHeads take a packet as far as the side channel's cipher, as far as
// memberlist's, and nowhere.
var junkHeads = [][]byte{{0xb5, 1}, {1}, {}}

// crowd is the load on one agent.
type crowd struct {
	host *procnet.Host
	// arrived counts the watchers and connections that are in place.
	arrived     atomic.Int64
	heard, sent atomic.Int64
}

// flood crowds the leader, and times its queries meanwhile.
func flood(ctx context.Context, j *job) error {
	if err := j.Rest(ctx, leaderRest); err != nil {
		return err
	}
	leader, err := j.Leader(ctx)
	if err != nil {
		return err
	}
	agents, closeAgents, err := j.clients()
	if err != nil {
		return err
	}
	defer closeAgents()
	target, other := agents[leader], agents[j.AllBut(leader)[0]]
	before, err := target.Status(ctx)
	if err != nil {
		return err
	}
	if err := j.capMemory(ctx, leader); err != nil {
		return err
	}
	j.TakeVerdicts()

	c := &crowd{host: j.Hosts[leader]}
	var times []time.Duration
	var lapses int
	var lasted time.Duration
	err = during(ctx, func(ctx context.Context, g *errgroup.Group) error {
		if err := c.gather(ctx, g, target); err != nil {
			return err
		}
		if err := j.Poll(ctx, func() bool { return c.arrived.Load() == 3*crowdSize }); err != nil {
			return fmt.Errorf("gather the crowd: %w", err)
		}
		start := time.Now()
		g.Go(func() error { return c.sendJunk(ctx) })
		g.Go(func() error { return every(ctx, time.Second, func(n int) error { return retag(ctx, other, n) }) })
		times, lapses, err = timeQueries(ctx, target, j.bench.Window)
		lasted = time.Since(start)
		return err
	})
	if err = errors.Join(err, j.Crashed()); err != nil {
		return err
	}
	after, err := target.Status(ctx)
	if err != nil {
		return err
	}
	peak, err := peakResident(j.Procs[leader].Pid())
	if err != nil {
		return err
	}

	record := func(row, format string, args ...any) {
		j.cell(endurance, "Flood: "+row).text = fmt.Sprintf(format, args...)
	}
	record("load on the leader", "%d watchers; %[1]d idle connections on its port, and as many on its socket", crowdSize)
	record("junk packets a second", "%.0f sent, %.0f counted by the agent", float64(c.sent.Load())/lasted.Seconds(), float64(after.JunkPackets-before.JunkPackets)/lasted.Seconds())
	record("changes heard by a watcher, mean", "%.1f in %s", float64(c.heard.Load())/crowdSize, lasted.Round(time.Second))
	record("token", "%d before, %d after", before.Token, after.Token)
	record("answers without the lease, and false failures", "%d and %d", lapses, len(j.TakeVerdicts()))
	record("query time (p99 should be under 50 ms)", "median %s, p99 %s, worst %s of %d",
		figures.Duration(figures.Median(times)), figures.Duration(figures.Percentile(times, 99)), figures.Duration(slices.Max(times)), len(times))
	record("peak resident memory", "%.0f MB, capped at %.0f MB", float64(peak)/1e6, memoryCap/1e6)
	return nil
}

func retag(ctx context.Context, agent *client.Client, n int) error {
	_, err := agent.SetTags(ctx, api.TagsChange{Set: map[string]string{"round": fmt.Sprint(n)}})
	return err
}

func (c *crowd) gather(ctx context.Context, g *errgroup.Group, agent *client.Client) error {
	for range crowdSize {
		g.Go(func() error { return c.watch(ctx, agent) })
		g.Go(func() error { return c.loiter(ctx, "tcp", c.host.Addr().String()) })
		g.Go(func() error { return c.loiter(ctx, "unix", c.host.Socket()) })
		// Paced, or the listeners' backlogs would overflow.
		if err := sleep.For(ctx, time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (c *crowd) watch(ctx context.Context, agent *client.Client) error {
	first := true
	for _, err := range agent.Watch(ctx) {
		switch {
		case err != nil:
			return fmt.Errorf("a watcher was dropped: %w", err)
		case first:
			first = false
			c.arrived.Add(1)
		default:
			c.heard.Add(1)
		}
	}
	return errors.New("a watcher's stream ended")
}

// loiter keeps a silent connection open, and dials again when the agent closes it.
func (c *crowd) loiter(ctx context.Context, network, addr string) error {
	return every(ctx, time.Millisecond, func(n int) error {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		if n == 0 {
			c.arrived.Add(1)
		}
		_, _ = io.Copy(io.Discard, conn) // A reset is as good as a close.
		return nil
	})
}

func (c *crowd) sendJunk(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "udp", c.host.Addr().String())
	if err != nil {
		return err
	}
	defer conn.Close()
	noise := make([]byte, 1200)
	start := time.Now()
	return every(ctx, time.Millisecond, func(int) error {
		for due := int64(time.Since(start).Seconds() * junkPerSecond); c.sent.Load() < due; c.sent.Add(1) {
			rand.Read(noise[:64])
			copy(noise, junkHeads[mathrand.N(len(junkHeads))])
			if _, err := conn.Write(noise[:1+mathrand.N(len(noise))]); err != nil {
				return err
			}
		}
		return nil
	})
}

// timeQueries asks a leader for the members, the leader and the status in turn.
func timeQueries(ctx context.Context, agent *client.Client, window time.Duration) (times []time.Duration, lapses int, err error) {
	for end := time.Now().Add(window); err == nil && time.Now().Before(end); {
		start := time.Now()
		switch len(times) % 3 {
		case 0:
			_, err = agent.Members(ctx)
		case 1:
			_, err = agent.Status(ctx)
		default:
			var l api.Leader
			if l, err = agent.Leader(ctx); !l.Self {
				lapses++
			}
		}
		times = append(times, time.Since(start))
		err = errors.Join(err, sleep.For(ctx, queryGap))
	}
	return times, lapses, err
}
