package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/cmd/muster/internal/supervise"
	"github.com/muster/muster/internal/lockclient"
)

func TestSignalThatComesWithTheLockEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &runner{c: &cli.Context{Context: t.Context()}, signals: make(chan os.Signal, 1)}
		for range 100 { // The scheduler decides who goes first.
			var outcome string
			_, err := r.await(func(context.Context) (holding, error) {
				synctest.Wait()
				r.signals <- syscall.SIGTERM
				return holding{release: func(o string) { outcome = o }}, nil
			})
			if !errors.Is(err, signalled{syscall.SIGTERM}) || outcome != lockclient.NeverStarted {
				t.Fatalf("the wait ended with %v and released the lock as %q; want SIGTERM to end it, and a release", err, outcome)
			}
		}
	})
}

// Between the first renewal and the start of the command, the lock can still be lost.
func TestACommandThatNeverBeganAlwaysHasACause(t *testing.T) {
	r, held := &runner{name: "job"}, holding{whyLetGo: func() string { return "db is down" }}
	for cause, result := range map[string]supervise.Result{
		"[command]":   {},
		"[signal]":    {Interrupted: true},
		"[expired]":   {Ended: supervise.ErrDeadline},
		" [expired]":  {Ended: supervise.ErrRevoked},
		"[not-ready]": {Ended: supervise.ErrLetGo},
		"[other]":     {Ended: supervise.ErrWatcherDied},
	} {
		err := r.exitAfter(held, result, errors.New("it was stopped before it began"), exitNeverStarted)
		if status, _ := errors.AsType[exitStatus](err); status.code != exitNeverStarted || !strings.HasSuffix(err.Error(), cause) {
			t.Errorf("%+v: exit %d with %q, want 125 and %s", result, status.code, err, cause)
		}
	}
}
