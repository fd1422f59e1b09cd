// Package solevoter runs a cluster of one voter, with no network and no disk, for tests of
// the store in a synctest bubble.
package solevoter

import (
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/agent/internal/mailbox"
	"github.com/muster/muster/internal/statemachine"
	"github.com/muster/muster/leader"
)

// The voter's ID and lease, which its store must have too.
const (
	ID    = 1
	Lease = 800 * time.Millisecond
)

type bubbleClock struct{}

func (bubbleClock) Now() time.Time { return time.Now() }

// NewMailbox returns the way into the voter's loop.
func NewMailbox() *mailbox.Mailbox { return mailbox.New(bubbleClock{}) }

// Start runs the voter until the test ends. Only an input to box may call the machine.
func Start(t *testing.T, box *mailbox.Mailbox, store statemachine.Service) *leader.Machine {
	m, err := leader.New(leader.Config{ID: ID, Name: "a", Expect: 1, Lease: Lease, AsyncSaves: true, Store: store}, nil, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	m.SetPeer(time.Now(), leader.Peer{ID: ID, Boot: 1, Name: "a", Ready: true, Priority: 1})
	m.SetSettled(time.Now(), true)
	var loop sync.WaitGroup
	t.Cleanup(loop.Wait)
	loop.Go(func() {
		for live := true; live; live = box.Wait(t.Context(), m.Deadline()) {
			box.Deliver()
			if m.Effects(time.Now()).Save != nil {
				box.Post(m.Saved)
			}
		}
	})
	return m
}
