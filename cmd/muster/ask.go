package main

import (
	"context"
	"errors"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

const (
	queryLimit  = 3 * time.Second
	changeLimit = 30 * time.Second
	pollEvery   = 50 * time.Millisecond
	// probeAfter is how long a read through the leader waits before it checks on the agent.
	probeAfter = 500 * time.Millisecond
	// lastTry is the least time that the agent gets as a wait runs out.
	lastTry = time.Second
)

// clientFlags adds the flags of every command that talks to an agent.
func clientFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		&cli.BoolFlag{Name: "json", Usage: "print the API's answer as JSON"},
		socketFlag(),
	)
}

func socketFlag() cli.Flag {
	return &cli.StringFlag{Name: "socket", Usage: "`PATH` of the agent's socket\n(default: $MUSTER_SOCKET, then the usual places)"}
}

func waitFlag() cli.Flag {
	return &cli.DurationFlag{Name: "wait", Usage: "wait up to `TIME` for a yes, and for the agent to start"}
}

// newClient looks in the usual places if socket is empty.
func newClient(socket string) (*client.Client, error) {
	if socket == "" {
		return client.New()
	}
	return client.New(client.Socket(socket))
}

// withAgent makes an action from a function that needs a client.
func withAgent(action func(*cli.Context, *client.Client) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		agent, err := clientFor(c)
		if err != nil {
			return usageError{err}
		}
		defer agent.Close()
		return turnedAway(c, action(c, agent))
	}
}

// ask makes one call, within limit.
func ask[Answer any](ctx context.Context, limit time.Duration, call func(context.Context) (Answer, error)) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return call(ctx)
}

// askLeader is ask for a query that the leader answers, which may have to wait through an
// election. A frozen agent would look the same. So meanwhile it puts a question that the
// agent answers by itself, and gives up as soon as any other query would.
func askLeader[Answer any](ctx context.Context, agent *client.Client, call func(context.Context) (Answer, error)) (Answer, error) {
	var probing sync.WaitGroup
	defer probing.Wait()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	probing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(probeAfter):
			}
			if _, err := ask(ctx, queryLimit-probeAfter, agent.Leader); errors.Is(err, context.DeadlineExceeded) {
				giveUp(err)
			}
		}
	})
	answer, err := ask(ctx, changeLimit, call)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	return answer, err
}

// await repeats a call until the answer is yes or --wait runs out, and returns
// the last result. It polls, because it must also outlast the agent's restart.
func await[Answer any](c *cli.Context, call func(context.Context) (Answer, error), yes func(Answer) bool) (Answer, error) {
	wait := c.Duration("wait")
	if wait == 0 {
		return ask(c.Context, queryLimit, call)
	}
	for deadline := time.Now().Add(wait); ; {
		answer, err := ask(c.Context, min(queryLimit, max(lastTry, time.Until(deadline))), call)
		pending := errors.Is(err, client.ErrUnreachable) || err == nil && !yes(answer)
		if !pending || !time.Now().Before(deadline) {
			return answer, err
		}
		time.Sleep(min(pollEvery, time.Until(deadline)))
	}
}

// show prints an answer, as JSON or through describe.
func show[Answer any](c *cli.Context, answer Answer, describe func(*page, Answer, time.Time)) error {
	if c.Bool("json") {
		return writeJSON(c.App.Writer, answer)
	}
	out := newPage(c)
	describe(out, answer, time.Now())
	return out.flush()
}

// showVerdict is show for an answer that also sets the exit status.
func showVerdict[Answer any](c *cli.Context, answer Answer, describe func(*page, Answer, time.Time), yes bool) error {
	if err := show(c, answer, describe); err != nil || yes {
		return err
	}
	return errSaidNo
}

// change asks for a change, and prints what was done.
func change(c *cli.Context, call func(context.Context) (api.Done, error)) error {
	done, err := ask(c.Context, changeLimit, call)
	if err != nil {
		return err
	}
	return show(c, done, func(out *page, done api.Done, _ time.Time) { out.line(plain(done.Message)) })
}

// untilSignal ends the context at SIGTERM or SIGINT. After that the signals
// have their default effect again, so a second one exits at once.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
