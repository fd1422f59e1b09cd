package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/bench/visitor"
	"github.com/muster/muster/testnet/internal/procnet"
)

// webInstances is how many members run the service that is killed. They take
// turns, so that none fails often enough to be damped as flapping.
const webInstances = 10

// offerWeb gives the first members the service that is killed.
func offerWeb(member int) []cluster.Service {
	if member < webInstances {
		return []cluster.Service{cluster.Web}
	}
	return nil
}

// webServers is the nginx behind cluster.Web on each member that offers it.
type webServers struct {
	job   *job
	procs []*procnet.Process
}

// startWeb starts the servers, and then a cold cluster.
func (j *job) startWeb(ctx context.Context) (*webServers, error) {
	w := &webServers{job: j, procs: make([]*procnet.Process, min(webInstances, j.size))}
	for _, i := range w.members() {
		if err := w.start(i); err != nil {
			return nil, err
		}
	}
	return w, j.StartInTurn(ctx)
}

func (w *webServers) members() []int { return w.job.All()[:len(w.procs)] }

func (w *webServers) start(i int) (err error) {
	w.procs[i], err = cluster.StartNginx(w.job.bench.Nginx, w.job.Hosts[i], cluster.Web.Port)
	return err
}

func (w *webServers) kill(i int) error { return w.procs[i].Kill() }

// killInTurn makes each run once all say that every instance is healthy, at a
// random point between two checks. The run kills its victim.
func (w *webServers) killInTurn(ctx context.Context, run func(victim int) error) error {
	j, victim := w.job, 0
	return j.repeat(ctx, 0, func() error {
		if _, err := j.Await(ctx, cluster.WebIs(j.All(), w.members(), true)); err != nil {
			return fmt.Errorf("waited for all to call the service healthy: %w", err)
		}
		victim = (victim + 1) % len(w.procs)
		if err := sleep.For(ctx, rand.N(cluster.Web.Every)); err != nil {
			return err
		}
		if err := run(victim); err != nil {
			return err
		}
		return w.start(victim)
	})
}

func detectDeadService(ctx context.Context, j *job) error {
	web, err := j.startWeb(ctx)
	if err != nil {
		return err
	}
	row := fmt.Sprintf("Service killed until all %d members say so", j.size)
	return web.killInTurn(ctx, func(victim int) error {
		return j.time(ctx, row, func() error { return web.kill(victim) }, cluster.WebIs(j.All(), []int{victim}, false))
	})
}

// startVisitor runs it on the host that is no member.
func (j *job) startVisitor(out io.Writer, args ...string) (*procnet.Process, error) {
	return j.Outsider.Start(procnet.Command{Args: slices.Concat(j.bench.Visitor, args), Stdout: out, Stderr: os.Stderr})
}

// timeAnswer returns when a fault began, and how long after that the visitor got a wanted answer.
func (j *job) timeAnswer(ctx context.Context, diary *visitor.Diary, fault func() error, wanted func(string) bool) (start time.Time, took time.Duration, err error) {
	start = time.Now()
	if err := fault(); err != nil {
		return start, 0, err
	}
	var answer visitor.Answer
	err = j.Poll(ctx, func() (found bool) {
		answer, found = diary.First(start, wanted)
		return found
	})
	if errors.Is(err, cluster.ErrTimeout) {
		return start, cluster.Timeout, nil // Dropping a slow run would flatter the system.
	}
	return start, answer.At.Sub(start), err
}

// awaitSteady waits until the visitor has been given one wanted answer, and no other, for a while.
func (j *job) awaitSteady(ctx context.Context, diary *visitor.Diary, wanted func(string) bool) (text string, err error) {
	if err := j.Poll(ctx, func() (steady bool) {
		text, steady = diary.Steady(time.Now().Add(-shortRest))
		return steady && wanted(text)
	}); err != nil {
		return "", fmt.Errorf("waited for steady answers, and got %q: %w", text, err)
	}
	return text, nil
}
