package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/cmd/muster/internal/supervise"
	"github.com/muster/muster/internal/lockclient"
)

const (
	exitLost         = 124
	exitNeverStarted = 125
	// restartPause keeps a command that loses its lock at once from spinning.
	restartPause = 100 * time.Millisecond
)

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
		held, err := r.await(acquire)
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
			return nameTheTTL(err, r.ttl)
		case err != nil:
			return withCause(code, causeOf(err), fmt.Errorf("not running %s: %w", r.args[0], err))
		}
		result, err := r.run(held)
		if result.Cancelled {
			r.stderr.queue.Flush()
			supervise.Interrupt()
		}
		if err == nil {
			code = exitLost
		}
		if result.Ended == nil || !c.Bool("restart") || result.Interrupted {
			return r.exitAfter(held, result, err, code)
		}
		r.stderr.note("%v; waiting to run it again", r.loss(held, result.Ended))
		r.agentTimeout, r.reason = 0, ""
	}
}

// exitAfter returns the exit status after the last run. startErr is set if its command
// never began. code is the status to use if the command did not end by itself.
func (r *runner) exitAfter(held holding, result supervise.Result, startErr error, code int) error {
	switch {
	case startErr != nil:
		return withCause(code, causeOfNoStart(result), fmt.Errorf("cannot run the command: %w", cmp.Or(result.Ended, startErr)))
	case result.Ended == nil:
		return exitStatus{code: result.Status}
	}
	return exitStatus{code, r.loss(held, result.Ended)}
}

func (r *runner) loss(held holding, cause error) error {
	switch {
	case errors.Is(cause, supervise.ErrLetGo):
		return fmt.Errorf("ended the command to let go of the lock %s, because %s", r.name, held.whyLetGo())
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
	if isTerminal(r.c.App.ErrWriter) {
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
	// A signal can come at the same moment as the lock. The context's cause would
	// miss that one, so it is kept here.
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
	held, err := acquire(ctx)
	cancel()
	listener.Wait()
	if exit != nil {
		if err == nil {
			held.release(lockclient.NeverStarted)
		}
		return holding{}, signalled{exit}
	}
	return held, err
}

type signalled struct{ by os.Signal }

func (s signalled) Error() string { return fmt.Sprintf("a signal ended the wait (%v)", s.by) }

// run runs the command once, and releases what is held.
func (r *runner) run(held holding) (supervise.Result, error) {
	ctx, stop := context.WithCancel(r.c.Context)
	extended, revoked := make(chan time.Time), make(chan struct{})
	var keeper sync.WaitGroup
	keeper.Go(func() {
		if held.keep(ctx, func(deadline time.Time) {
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
		Path: r.path, Args: r.args, Env: append(env, "MUSTER_LOCK="+r.name, "MUSTER_TOKEN="+strconv.FormatUint(held.token, 10)),
		Deadline: held.deadline, Extended: extended, Revoked: revoked, LetGo: held.letGo,
		StopSignal: r.stopSignal, Grace: r.pace.Grace, Margin: r.pace.Margin, Signals: r.signals, Will: held.will,
	})
	stop()
	keeper.Wait()
	switch {
	case result.Survivors:
		r.stderr.note("a process of the command outlived SIGKILL, so it may run beside the next holder; it is another user's, or stuck in the kernel")
	case err != nil:
		held.release(lockclient.NeverStarted)
	case errors.Is(result.Ended, supervise.ErrLetGo):
		held.release(lockclient.LetGoOutcome(held.whyLetGo()))
	case result.Ended != nil:
		held.release("lost")
	case result.Crashed != 0:
		held.release(fmt.Sprintf("exit %d: crashed (%v)", result.Status, result.Crashed))
	default:
		held.release(fmt.Sprint("exit ", result.Status))
	}
	return result, err
}
