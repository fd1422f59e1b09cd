package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/muster/internal/supervise"
	"github.com/muster/muster/internal/lockclient"
	"github.com/muster/muster/internal/logqueue"
	"github.com/muster/muster/internal/timings"
)

const (
	exitLost         = 124
	exitNeverStarted = 125
	// restartPause keeps a command that loses its lock at once from spinning.
	restartPause = 100 * time.Millisecond
)

// exitStatus is an exit status of run's own, with a message if err is set.
type exitStatus struct {
	code int
	err  error
}

func (e exitStatus) Error() string { return fmt.Sprint(e.err) }

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "Run a command on one host at a time",
		ArgsUsage: "NAME -- COMMAND...",
		Description: `It waits for the lock NAME while this member is ready, and runs the command
with MUSTER_LOCK and MUSTER_TOKEN set. If the lock cannot be renewed, the
command and all its descendants get SIGTERM and then SIGKILL before the lock can
pass to another. Letting go ends them in the same way.

The exit status is the command's, or 124 if the lock was lost or let go, or 125
if the command was never started. The message then ends with the cause, such
as [held], [not-ready], [no-leader] or [no-agent].

Examples:
  muster run --restart scheduler -- ./scheduler
  muster run --once "$(date +%F)" nightly -- ./report.sh
  muster run --once 2026-03-01 --retry nightly -- ./report.sh    # if that run failed
  muster run --wait 0s backup -- ./backup.sh    # only if nobody else is at it
  muster run --restart --yield --service db jobs -- ./worker
  muster run --leader --restart -- ./announce.sh`,
		Flags: slices.Concat([]cli.Flag{
			&cli.DurationFlag{Name: "ttl", Usage: "the lock outlasts its last renewal by `TIME` (default: 5s)"},
			&cli.DurationFlag{Name: "grace", Usage: "`TIME` from SIGTERM to SIGKILL, at most half of the TTL\n(default: a fifth of the TTL; 200ms with --leader at lan)"},
			&cli.DurationFlag{Name: "wait", Usage: "give up if the lock is not held within `TIME` (default: never)"},
			&cli.BoolFlag{Name: "restart", Usage: "after losing the lock or letting go, wait for it and run again"},
			&cli.StringFlag{Name: "once", Usage: "run at most once for this name and `KEY`; exit with 0 if it has run"},
			&cli.BoolFlag{Name: "retry", Usage: "with --once: run again if the last run for that key failed"},
			&cli.DurationFlag{Name: "overdue", Usage: "call the job overdue if no further run has ended `TIME` after this one"},
			&cli.BoolFlag{Name: "leader", Usage: "in place of NAME: run while this member is the leader"},
			&cli.StringFlag{Name: "stop-signal", Usage: "stop the command with `SIGNAL`, such as INT, in place of SIGTERM"},
		}, lockOptionFlags(), []cli.Flag{
			&cli.BoolFlag{Name: "yield", Usage: "let go when this member is drained or not ready, if another waits"},
			socketFlag(),
		}),
		Action: withAgent(runUnderLock),
	}
}

// checkRunArguments takes what came before and after "--". Without it the
// command's flags would be taken for run's.
func checkRunArguments(leader bool, names, command []string) error {
	const usage = "usage: muster run [flags] NAME -- COMMAND..."
	switch {
	case len(command) == 0 || command[0] == "":
		return usagef(`no command after "--"; %s`, usage)
	case leader && len(names) > 0:
		return usagef("--leader takes the place of a lock's name; leave out %.80q", names[0])
	case !leader && (len(names) == 0 || strings.TrimSpace(names[0]) == ""):
		return usagef("name a lock, or give --leader; %s", usage)
	case len(names) > 1:
		return usagef(`unexpected argument %.80q; put the command after "--"`, names[1])
	}
	return nil
}

// holding is the right to run for a while: a lock, or the leader's lease.
type holding struct {
	token    uint64
	deadline time.Time
	// keep is as lockclient.Lock.Keep.
	keep    func(ctx context.Context, extend func(time.Time)) (lost bool)
	release func(outcome string)
	will    []byte
	// letGo and whyLetGo are as a Lock's LetGo and LetGoReason. A lease has neither.
	letGo    <-chan struct{}
	whyLetGo func() string
}

// runner is one "muster run".
type runner struct {
	c      *cli.Context
	agent  *client.Client
	stderr queuedStderr
	// name is empty with --leader.
	name       string
	path       string
	args       []string
	ttl        time.Duration
	options    lockclient.Options
	stopSignal syscall.Signal
	// pace has the grace that the flag gave, if it gave one.
	pace         timings.Holder
	wait         *time.Duration
	agentTimeout time.Duration
	signals      chan os.Signal
	reason       string
	// accepted is set once the agent has taken the request for the lock.
	accepted bool
}

func newRunner(c *cli.Context, agent *client.Client) (*runner, error) {
	r := &runner{c: c, agent: agent, args: c.Args().Slice(), ttl: cmp.Or(c.Duration("ttl"), timings.DefaultTTL)}
	if !c.Bool("leader") {
		r.name, r.args = strings.TrimSpace(r.args[0]), r.args[1:]
		r.setPace(timings.UnderLock(r.ttl))
	}
	if c.IsSet("wait") {
		r.wait = new(c.Duration("wait"))
	} else if !c.Bool("restart") {
		r.agentTimeout = queryLimit
	}
	var err error
	if r.options, err = lockOptions(c); err != nil {
		return nil, err
	}
	if r.stopSignal, err = stopSignal(c); err != nil {
		return nil, err
	}
	switch {
	case c.Bool("leader") && r.options != lockclient.Options{}:
		return nil, usagef("--service, --priority, --preempt and --yield are for a named lock; leave them out, or give a name in place of --leader")
	case c.Bool("leader") && (c.IsSet("ttl") || c.IsSet("once")):
		return nil, usagef("--ttl and --once are for a named lock; leave them out, or give a name in place of --leader")
	case c.Bool("leader") && c.IsSet("overdue"):
		return nil, usagef("--overdue is for a named lock; leave it out, or give a name in place of --leader")
	case c.Bool("retry") && !c.IsSet("once"):
		return nil, usagef(`--retry needs --once, with the key of the run that failed; "muster locks NAME" lists the runs`)
	case c.Bool("restart") && c.IsSet("once"):
		return nil, usagef("--once never runs the command a second time; leave out --restart")
	case r.name != "" && r.pace.Grace > r.ttl/2:
		return nil, usagef("--grace %v is over half of --ttl %v, which leaves too little time to renew; give --ttl %v or more", r.pace.Grace, r.ttl, 2*r.pace.Grace)
	}
	if r.path, err = exec.LookPath(r.args[0]); err != nil {
		return nil, withCause(exitNeverStarted, causeCommand, fmt.Errorf("cannot run %.200q: %w", r.args[0], errors.Unwrap(err)))
	}
	return r, nil
}

func runUnderLock(c *cli.Context, agent *client.Client) error {
	r, err := newRunner(c, agent)
	if err != nil {
		return err
	}
	// These are a few notes to a person, who needs no count of the lost ones.
	r.stderr = newQueuedStderr(c.App.ErrWriter, logqueue.New(func(uint64) error { return nil }))
	return r.stderr.finish(r.repeat())
}

// repeat waits for its turn and runs the command, as often as the flags say.
func (r *runner) repeat() error {
	c := r.c
	r.signals = make(chan os.Signal, 16)
	// A signal that nohup or a shell has had ignored stays so for the command.
	signal.Notify(r.signals, slices.DeleteFunc(slices.Clone(supervise.Forwarded), signal.Ignored)...)
	defer signal.Stop(r.signals)
	acquire := r.awaitLock
	if r.name == "" {
		acquire = r.awaitLease
	}
	for code := exitNeverStarted; ; time.Sleep(restartPause) {
		t, err := r.await(acquire)
		if errors.Is(err, signalled{syscall.SIGINT}) {
			r.stderr.queue.Flush()
			supervise.InterruptSelf()
		}
		switch {
		case errors.Is(err, lockclient.ErrSkipped) && c.Bool("retry"):
			r.tell(fmt.Sprintf("skipped: the last run of %s for %s did not fail", r.name, c.String("once")))
			return nil
		case errors.Is(err, lockclient.ErrSkipped):
			r.tell(fmt.Sprintf("skipped: %s has already run for %s", r.name, c.String("once")))
			return nil
		case exitCode(err) == exitUsage:
			// Only the agent knows the range. It words it for people, then for the API.
			if words, _, ok := strings.Cut(err.Error(), "; ttl_ms "); ok {
				return usagef("--ttl %v: %s", r.ttl, words)
			}
			return err
		case err != nil:
			return withCause(code, causeOf(err), fmt.Errorf("not running %s: %w", r.args[0], err))
		}
		result, err := r.run(t)
		if result.Cancelled {
			r.stderr.queue.Flush()
			supervise.Interrupt()
		}
		if err == nil {
			code = exitLost
		}
		if result.Ended == nil || !c.Bool("restart") || result.Interrupted {
			return r.exitAfter(t, result, err, code)
		}
		r.stderr.note("%v; waiting to run it again", r.loss(t, result.Ended))
		r.agentTimeout, r.reason = 0, ""
	}
}

// exitAfter returns the exit status after the last run. startErr is set if its command
// never began. code is the status to use if the command did not end by itself.
func (r *runner) exitAfter(t holding, result supervise.Result, startErr error, code int) error {
	switch {
	case startErr != nil:
		return withCause(code, causeOfNoStart(result), fmt.Errorf("cannot run the command: %w", cmp.Or(result.Ended, startErr)))
	case result.Ended == nil:
		return exitStatus{code: result.Status}
	}
	return exitStatus{code, r.loss(t, result.Ended)}
}

func (r *runner) loss(t holding, cause error) error {
	switch {
	case errors.Is(cause, supervise.ErrLetGo):
		return fmt.Errorf("ended the command to let go of the lock %s, because %s", r.name, t.whyLetGo())
	case !errors.Is(cause, supervise.ErrDeadline) && !errors.Is(cause, supervise.ErrRevoked):
		return fmt.Errorf("ended the command, because %w", cause)
	case r.name == "":
		return errors.New("ended the command, because this member's lease as leader was not renewed")
	case errors.Is(cause, supervise.ErrRevoked):
		return fmt.Errorf("ended the command, because the lock %s was lost", r.name)
	}
	return fmt.Errorf("ended the command, because the lock %s was not renewed in time", r.name)
}

// tell is for a person. Under cron any output would become mail.
func (r *runner) tell(news string) {
	if f, ok := r.c.App.ErrWriter.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		r.stderr.note("%s", news)
	}
}

func (r *runner) waiting(reason string) {
	if reason != r.reason {
		r.reason = reason
		r.tell("waiting: " + reason)
	}
}

// await waits for the right to run, or for a signal that asks for an exit.
func (r *runner) await(acquire func(context.Context) (holding, error)) (holding, error) {
	ctx, cancel := context.WithCancel(r.c.Context)
	var listener sync.WaitGroup
	// Not the context's cause, which a signal that comes with the lock is too late for.
	var exit os.Signal
	listener.Go(func() {
		for ctx.Err() == nil {
			select {
			case sig := <-r.signals:
				if slices.Contains([]os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}, sig) {
					exit = sig
					cancel()
				}
			case <-ctx.Done():
			}
		}
	})
	t, err := acquire(ctx)
	cancel()
	listener.Wait()
	if exit != nil {
		if err == nil {
			t.release(lockclient.NeverStarted)
		}
		return holding{}, signalled{exit}
	}
	return t, err
}

type signalled struct{ by os.Signal }

func (s signalled) Error() string { return fmt.Sprintf("a signal ended the wait (%v)", s.by) }

// run runs the command once, and gives up t.
func (r *runner) run(t holding) (supervise.Result, error) {
	ctx, stop := context.WithCancel(r.c.Context)
	extended, revoked := make(chan time.Time), make(chan struct{})
	var keeper sync.WaitGroup
	keeper.Go(func() {
		if t.keep(ctx, func(deadline time.Time) {
			select {
			case extended <- deadline:
			case <-ctx.Done():
			}
		}) {
			close(revoked)
		}
	})
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "MUSTER_LOCK=") || strings.HasPrefix(v, "MUSTER_TOKEN=")
	})
	result, err := supervise.Run(supervise.Job{
		Path: r.path, Args: r.args, Env: append(env, "MUSTER_LOCK="+r.name, "MUSTER_TOKEN="+strconv.FormatUint(t.token, 10)),
		Deadline: t.deadline, Extended: extended, Revoked: revoked, LetGo: t.letGo,
		StopSignal: r.stopSignal, Grace: r.pace.Grace, Margin: r.pace.Margin, Signals: r.signals, Will: t.will,
	})
	stop()
	keeper.Wait()
	switch {
	case result.Survivors:
		r.stderr.note("a process of the command outlived SIGKILL, so it may run beside the next holder; it is another user's, or stuck in the kernel")
	case err != nil:
		t.release(lockclient.NeverStarted)
	case errors.Is(result.Ended, supervise.ErrLetGo):
		t.release(lockclient.LetGoOutcome(t.whyLetGo()))
	case result.Ended != nil:
		t.release("lost")
	case result.Crashed != 0:
		t.release(fmt.Sprintf("exit %d: crashed (%v)", result.Status, result.Crashed))
	default:
		t.release(fmt.Sprint("exit ", result.Status))
	}
	return result, err
}
