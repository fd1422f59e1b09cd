package main

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/internal/hold"
)

func TestSignalThatComesWithTheLockEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &runner{c: &cli.Context{Context: t.Context()}, signals: make(chan os.Signal, 1)}
		for range 100 { // The scheduler decides who goes first.
			var outcome string
			_, err := r.await(func(context.Context) (tenure, error) {
				synctest.Wait()
				r.signals <- syscall.SIGTERM
				return tenure{release: func(o string) { outcome = o }}, nil
			})
			if !errors.Is(err, signalled{syscall.SIGTERM}) || outcome != hold.NeverStarted {
				t.Fatalf("the wait ended with %v and released the lock as %q; want SIGTERM to end it, and a release", err, outcome)
			}
		}
	})
}
