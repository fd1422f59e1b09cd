package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/procnet"
)

const (
	shortestChurn = time.Minute
	// steady is how many members, the first ones, run throughout and are measured.
	steady = 3
	// readings is how many are taken of each. A mark is the median of the last
	// thirtieth of them, since one alone may fall before a collection or after it.
	readings = 900
)

// gauges are the rows. The one with no metric is the data directory.
var gauges = []struct {
	row, metric, format string
	unit                float64
}{
	{"resident memory", "process_resident_memory_bytes", "%.1f MB", 1e6},
	{"goroutines", "go_goroutines", "%.0f", 1},
	{"file descriptors", "process_open_fds", "%.0f", 1},
	{"data directory", "", "%.0f KB", 1e3},
}

// churn keeps members, leaders, locks and watchers coming and going, and compares
// what the steady members use at the end with what they used after a sixth of it.
func churn(ctx context.Context, j *job) error {
	// Members that are remembered by design would look like a leak.
	if err := j.command(ctx, 0, j.bench.Muster, "policy", "--forget-after", "30s"); err != nil {
		return err
	}
	agents, closeAgents, err := j.clients()
	if err != nil {
		return err
	}
	defer closeAgents()
	var restarts, visitors, grants atomic.Int64
	counted := func(count *atomic.Int64, err error) error {
		if err == nil {
			count.Add(1)
		}
		return err
	}
	var taken [steady][][]float64 // By member, reading and gauge.
	err = during(ctx, func(ctx context.Context, g *errgroup.Group) error {
		repeat := func(gap time.Duration, f func(n int) error) { g.Go(func() error { return every(ctx, gap, f) }) }
		repeat(4*time.Second, func(n int) error { return counted(&restarts, j.upset(ctx, agents[0], n)) })
		repeat(2*time.Second, func(n int) error { return counted(&visitors, j.visit(ctx, n)) })
		repeat(250*time.Millisecond, func(n int) error { return counted(&grants, work(ctx, agents[n%steady], n)) })
		for start, n := time.Now(), 1; n <= readings; n++ {
			if err := sleep.For(ctx, time.Until(start.Add(j.bench.ChurnFor/readings*time.Duration(n)))); err != nil {
				return err
			}
			for i := range taken {
				reading, err := readGauges(ctx, j.Hosts[i])
				if err != nil {
					return err
				}
				taken[i] = append(taken[i], reading)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}

	j.cell(endurance, "Churn: in "+j.bench.ChurnFor.String()).text = fmt.Sprintf("%d restarts, %d new members, %d locks taken", restarts.Load(), visitors.Load(), grants.Load())
	for g, gauge := range gauges {
		var early, late float64
		for _, series := range taken {
			if a, b := mark(series[:readings/6], g), mark(series, g); early == 0 || b/a > late/early {
				early, late = a, b
			}
		}
		row := fmt.Sprintf("Churn: %s after %s and at the end, worst of %d members", gauge.row, j.bench.ChurnFor/6, steady)
		j.cell(endurance, row).text = fmt.Sprintf(gauge.format+", "+gauge.format+" (%+.0f%%)", early/gauge.unit, late/gauge.unit, (late/early-1)*100)
	}
	return nil
}

func mark(series [][]float64, gauge int) float64 {
	var values []float64
	for _, reading := range series[len(series)-readings/30:] {
		values = append(values, reading[gauge])
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// upset moves leadership, and kills or stops a member and starts it again.
func (j *job) upset(ctx context.Context, agent *client.Client, n int) error {
	// One that is refused, as during a change of voters, is only a little less churn.
	if _, err := agent.Transfer(ctx, ""); err != nil && !errors.As(err, new(*client.RefusedError)) {
		return err
	}
	victim, end := steady+rand.N(j.size-steady), j.Kill
	if n%2 == 1 {
		end = j.Stop
	}
	if err := errors.Join(end(victim), sleep.For(ctx, reboot)); err != nil {
		return err
	}
	if err := j.Start(victim); err != nil {
		return err
	}
	return j.Settle(ctx)
}

// visit runs a member with a name that is never used again. It leaves or is killed.
func (j *job) visit(ctx context.Context, n int) error {
	h := j.Hosts[0]
	dir, err := os.MkdirTemp(h.Dir(), "v")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "s")
	p, err := h.Start(procnet.Command{Args: h.AgentArgs(j.bench.Muster, "--name", fmt.Sprint("visitor-", n), "--bind", h.Port(1+n%2).String(),
		"--data-dir", dir, "--socket", socket, "--join", h.Addr().String(), "--no-vote", "--leave-on-stop")})
	if err != nil {
		return err
	}
	err = errors.Join(j.command(ctx, 0, j.bench.Muster, "status", "--self", "--wait", cluster.Timeout.String(), "--socket", socket), sleep.For(ctx, time.Second))
	if n%3 == 0 {
		return errors.Join(err, p.Kill())
	}
	return errors.Join(err, p.Stop(cluster.Timeout))
}

// work takes a lock while it watches, and now and then changes a tag and sends an event.
func work(ctx context.Context, agent *client.Client, n int) error {
	for _, err := range agent.Watch(ctx) {
		if err != nil {
			return err
		}
		err = agent.Lead(ctx, fmt.Sprint("job-", n%8), func(context.Context, uint64) error { return nil })
		if err != nil && !errors.Is(err, client.ErrLockLost) {
			return err
		}
		break
	}
	if n%4 != 0 {
		return nil
	}
	_, err := agent.SendEvent(ctx, api.EventRequest{Name: "round", Payload: fmt.Append(nil, n)})
	return errors.Join(err, retag(ctx, agent, n))
}

func readGauges(ctx context.Context, h *procnet.Host) ([]float64, error) {
	metrics, err := scrape(ctx, h.Socket())
	if err != nil {
		return nil, fmt.Errorf("scrape %s: %w", h.Name(), err)
	}
	values := make([]float64, len(gauges))
	for i, gauge := range gauges {
		if gauge.metric == "" {
			values[i], err = sizeOf(h.DataDir())
		} else {
			_, rest, _ := strings.Cut(metrics, "\n"+gauge.metric+" ")
			_, err = fmt.Sscan(rest, &values[i])
		}
		if err != nil {
			return nil, fmt.Errorf("read the %s of %s: %w", gauge.row, h.Name(), err)
		}
	}
	return values, nil
}

// scrape uses a connection of its own, so that none stays open to be counted.
func scrape(ctx context.Context, socket string) (string, error) {
	agent, err := client.New(client.Socket(socket))
	if err != nil {
		return "", err
	}
	defer agent.Close()
	metrics, err := agent.Metrics(ctx)
	return string(metrics), err
}

func sizeOf(dir string) (bytes float64, err error) {
	files, err := filesIn(dir)
	for _, file := range files {
		bytes += float64(file.Size())
	}
	return bytes, err
}
