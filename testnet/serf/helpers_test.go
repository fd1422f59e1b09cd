// Package serf_test checks what muster offers of Serf, and the port that they
// share: in simulated time, and beside the real Serf on loopback.
package serf_test

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/testnet/internal/sim"
)

// settled runs test on a cluster that has formed and gone quiet.
func settled(t *testing.T, members int, test func(t *testing.T, c *sim.Cluster, leader string)) {
	t.Helper()
	sim.Run(t, sim.Options{Members: members}, func(t *testing.T, c *sim.Cluster) {
		c.AwaitSettled(10 * time.Second)
		time.Sleep(3 * time.Second)
		test(t, c, c.AwaitSettled(time.Second))
	})
}

// undisturbed runs f, during which no member may be doubted, and the leader
// must hold its lease whenever it is asked, under one token.
func undisturbed(t *testing.T, c *sim.Cluster, leader string, f func()) {
	t.Helper()
	began, agent := time.Now(), c.Host(leader).Client
	first := must(agent.Leader(t.Context()))
	done := make(chan struct{})
	var asking sync.WaitGroup
	defer asking.Wait()
	defer close(done)
	asking.Go(func() {
		for {
			if l, err := agent.Leader(t.Context()); err != nil || !l.Self || l.Token != first.Token {
				t.Errorf("after %v, %s no longer leads with token %d: %+v, %v", time.Since(began), leader, first.Token, l, err)
				return
			}
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	f()
	for _, change := range c.Became(began, api.Suspect, api.Failed) {
		t.Errorf("a healthy member was doubted: %v", change)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func refused(t *testing.T, err error, status int, text string) {
	t.Helper()
	if r, ok := errors.AsType[*client.RefusedError](err); !ok || r.StatusCode != status || !strings.Contains(r.Message, text) {
		t.Errorf("got %v, want a refusal (%s) that says %q", err, http.StatusText(status), text)
	}
}
