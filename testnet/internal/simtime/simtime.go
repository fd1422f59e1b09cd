// Package simtime gives an ordinary program the simulated time of testing/synctest.
package simtime

import (
	"context"
	"flag"
	"sync"
	"testing"
	"testing/synctest"
)

// borrowT starts a test that never ends, because only a test can open a
// bubble, and testing.Main would exit the program when its last test did.
var borrowT = sync.OnceValue(func() *testing.T {
	testing.Init()
	_ = flag.CommandLine.Parse(nil) // Or package testing would read the program's own arguments.
	lent := make(chan *testing.T)
	forever := testing.InternalTest{Name: "simulation", F: func(t *testing.T) {
		lent <- t
		select {}
	}}
	matchAll := func(_, _ string) (bool, error) { return true, nil }
	go testing.Main(matchAll, []testing.InternalTest{forever}, nil, nil)
	return <-lent
})

// Do runs f in a bubble of its own. It may be called from many goroutines. A
// bubble cannot wait on anything outside it, so when ctx ends f is abandoned.
func Do[T any](ctx context.Context, f func() T) (T, error) {
	done := make(chan T, 1)
	go borrowT().Run("run", func(t *testing.T) {
		var result T
		synctest.Test(t, func(*testing.T) { result = f() })
		done <- result
	})
	select {
	case result := <-done:
		return result, nil
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}
