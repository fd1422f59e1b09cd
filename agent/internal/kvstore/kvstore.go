// Package kvstore is the store as the agent's listeners use it. It takes calls from any
// goroutine to the state machine on the election's loop, and holds the limits on what one
// agent does at once. Every error is a *kv.Error.
package kvstore

import (
	"context"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/mailbox"
	"github.com/muster/muster/internal/kv"
	"github.com/muster/muster/internal/statemachine"
	"github.com/muster/muster/internal/timings"
)

// The limits of one agent.
const (
	// MaxCalls is for the writes and the reads of one key that are under way, and
	// MaxWriteBytes for the values of those writes.
	MaxCalls      = 2048
	MaxWriteBytes = 40 << 20
	// MaxWatchers is for the requests that wait for a change, or for a list.
	MaxWatchers = 8192
	// MaxSelections is for the different keys and prefixes that those are about, and
	// MaxCopyBytes for the agent's copies of them.
	MaxSelections = 2048
	MaxCopyBytes  = 64 << 20
)

// Store is safe for concurrent use.
type Store struct {
	loop    loop
	mirrors *mirrors
	tally   tally

	mu           sync.Mutex
	calls, bytes int
}

// loop is the way to the state machine.
type loop struct {
	part    *kv.Part
	mailbox *mailbox.Mailbox
	// timeout is a little longer than the state machine's own, which words its errors
	// better. It runs out only if the loop is stuck, or has not begun.
	timeout time.Duration
}

// New returns the store of member self. run is a random number, new at each start.
func New(self, run uint64, lease time.Duration, toElection *mailbox.Mailbox) *Store {
	l := loop{kv.New(self, run, lease), toElection, timings.CallTimeout(lease) + time.Second}
	return &Store{loop: l, mirrors: newMirrors(l)}
}

// Service is for the election's loop, which alone may call it.
func (s *Store) Service() statemachine.Service { return s.loop.part }

// Run returns when ctx has ended, and the goroutines that serve watchers with it.
func (s *Store) Run(ctx context.Context) error {
	<-ctx.Done()
	s.mirrors.close()
	return nil
}

var errCrowded = kv.Errorf(kv.Busy, "the agent has too many requests under way; try again")

const notServed = `this agent is starting, stopping or stuck, or the request was given up`

// offer leaves half of the mailbox to heartbeats and renewals.
func (l loop) offer(in mailbox.Input) bool { return !l.mailbox.Crowded() && l.mailbox.Offer(in) }

// reserve makes room for one call, or says which limit is in the way.
func (s *Store) reserve(bytes int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.calls >= MaxCalls:
		return kv.Errorf(kv.Busy, "this agent is at its limit of %d reads and writes under way; try again", MaxCalls)
	case s.bytes+bytes > MaxWriteBytes:
		return kv.Errorf(kv.Busy, "this agent is at its limit of %d MiB of writes under way; try again", MaxWriteBytes>>20)
	}
	s.calls, s.bytes = s.calls+1, s.bytes+bytes
	return nil
}

func (s *Store) release(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls, s.bytes = s.calls-1, s.bytes-bytes
}

// Write applies a write once, through any change of leader. It keeps w.Value.
func (s *Store) Write(ctx context.Context, w kv.Write) (_ kv.Result, err error) {
	defer s.tally.count(ctx, "write", &err)
	if err := w.Check(); err != nil {
		return kv.Result{}, err
	}
	if err := s.reserve(len(w.Value)); err != nil {
		return kv.Result{}, err
	}
	type answer struct {
		result kv.Result
		err    error
	}
	answers := make(chan answer, 1)
	// The room is given back when the loop has done with the write, which may be after its caller has gone.
	done := func(result kv.Result, err error) {
		s.release(len(w.Value))
		answers <- answer{result, err}
	}
	ctx, cancel := context.WithTimeout(ctx, s.loop.timeout)
	defer cancel()
	if !s.loop.offer(func(now time.Time) {
		if ctx.Err() != nil { // A write must not begin long after its caller has moved on.
			done(kv.Result{}, kv.Unknown(notServed))
			return
		}
		s.loop.part.Write(now, w, done)
	}) {
		done(kv.Result{}, errCrowded)
	}
	select {
	case a := <-answers:
		return a.result, a.err
	case <-ctx.Done():
		return kv.Result{}, kv.Unknown(notServed)
	}
}

// Read returns a selection as it is at some moment during the call.
func (s *Store) Read(ctx context.Context, sel kv.Selection) (*kv.Copy, error) {
	if sel.Single() {
		return s.readOne(ctx, sel, kv.Confirmed)
	}
	return s.Wait(ctx, sel, 0, 0)
}

// Wait is Read, but returns only once the selection has changed since the revision after,
// or limit has passed. It outlasts a change of leader, but not a longer time with none.
// All who read or wait for one selection share their requests to the leader.
func (s *Store) Wait(ctx context.Context, sel kv.Selection, after uint64, limit time.Duration) (_ *kv.Copy, err error) {
	defer s.tally.count(ctx, "read", &err)
	if err := sel.Check(); err != nil {
		return nil, err
	}
	m, err := s.mirrors.join(sel, limit > 0)
	if err != nil {
		return nil, err
	}
	defer s.mirrors.leave(m, limit > 0)
	timer := time.NewTimer(limit)
	defer timer.Stop()
	found, err := m.confirmed(ctx)
	for err == nil && limit > 0 && !found.ChangedSince(after) {
		latest, replaced := m.latest()
		if latest != found {
			found = latest
			continue
		}
		select {
		case <-replaced:
			if latest, _ = m.latest(); latest.Revision == found.Revision {
				found, err = m.confirmed(ctx) // The leader is out of reach.
			}
		case <-timer.C:
			// Silence does not mean that nothing has changed: this member may be cut off.
			return m.confirmed(ctx)
		case <-ctx.Done():
			return nil, errGone
		case <-m.ctx.Done():
			return nil, m.failure()
		}
	}
	return found, err
}

// Renew starts a session's TTL again. The copy is empty if the session has ended.
func (s *Store) Renew(ctx context.Context, id string) (*kv.Copy, error) {
	return s.readOne(ctx, kv.OneSession(id), kv.Renew)
}

func (s *Store) readOne(ctx context.Context, sel kv.Selection, mode kv.Mode) (_ *kv.Copy, err error) {
	defer s.tally.count(ctx, "read", &err)
	if err := sel.Check(); err != nil {
		return nil, err
	}
	if err := s.reserve(0); err != nil {
		return nil, err
	}
	defer s.release(0)
	mirror := kv.NewMirror(sel)
	page, err := s.loop.read(ctx, mirror.Next(mode))
	if err != nil {
		return nil, err
	}
	return mirror.Take(page), nil
}

var errGone = kv.Errorf(kv.NoLeader, "the store cannot be read, because %s", notServed)

type pageOrError struct {
	page kv.Page
	err  error
}

// start begins a read, which brings one answer unless it is cancelled.
func (l loop) start(r kv.Read) <-chan pageOrError {
	answers := make(chan pageOrError, 1)
	done := func(page kv.Page, err error) { answers <- pageOrError{page, err} }
	if !l.offer(func(now time.Time) { l.part.Read(now, r, done) }) {
		done(kv.Page{}, errCrowded)
	}
	return answers
}

// cancel is for a read that was started and has not been answered.
func (l loop) cancel(r kv.Read) { l.mailbox.Post(func(time.Time) { l.part.Cancel(r) }) }

func (l loop) read(ctx context.Context, r kv.Read) (kv.Page, error) {
	timer := time.NewTimer(l.timeout)
	defer timer.Stop()
	select {
	case a := <-l.start(r):
		return a.page, a.err
	case <-timer.C:
	case <-ctx.Done():
	}
	l.cancel(r)
	return kv.Page{}, errGone
}
