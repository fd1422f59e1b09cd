// Package simtime gives an ordinary program the simulated time of testing/synctest.
package simtime

import (
	"context"
	"flag"
	"sync"
	"testing"
	"testing/synctest"
	"time"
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

// inBubble runs f in a bubble of its own, and abandons it when ctx ends.
func inBubble[T any](ctx context.Context, f func() T) (T, error) {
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

const (
	// lookEvery is how often, in simulated time, a bubble looks for an interruption.
	lookEvery = 250 * time.Millisecond
	// stopWithin is how long, in real time, an interrupted f has to return.
	stopWithin = 10 * time.Second
)

// Do runs f in simulated time, and may be called from many goroutines. A bubble
// cannot wait on anything outside it, so f gets a context of its own, which ends
// soon after ctx does. The error is for an f that then fails to return.
func Do[T any](ctx context.Context, f func(context.Context) T) (T, error) {
	awaited, abandon := context.WithCancel(context.Background())
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopWithin, abandon) })()
	return inBubble(awaited, func() T {
		inside, cancel := context.WithCancel(context.Background())
		defer cancel()
		go func() {
			defer cancel()
			for ctx.Err() == nil {
				select {
				case <-inside.Done():
					return
				case <-time.After(lookEvery):
				}
			}
		}()
		return f(inside)
	})
}
