package handler

import (
	"context"
	"sync"

	"github.com/muster/muster/api"
)

// tenure runs the handlers for gaining and losing leadership. It holds what is
// owed rather than a queue, so a gain that is already over is never acted on.
type tenure struct {
	runner *Runner
	wake   chan struct{}

	mu       sync.Mutex
	held     *api.Leader // Nil unless this member leads.
	gainOwed bool        // The handlers have not been told of held.
	lossOwed *api.Leader // A lease that they have not been told is over.
	// endGain kills the handler of the last gain, if it still runs.
	endGain  context.CancelFunc
	resigned bool
}

func newTenure(r *Runner) *tenure {
	return &tenure{runner: r, wake: make(chan struct{}, 1), endGain: func() {}}
}

// see takes the agent's word on who leads. A gain in the past is only noted.
func (t *tenure) see(l api.Leader, past bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held != nil && (!l.Self || l.Token != t.held.Token) {
		t.lose()
	}
	if l.Self && t.held == nil && !t.resigned {
		t.held, t.gainOwed = &l, !past
		t.ring()
	}
}

func (t *tenure) resign() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resigned = true
	if t.held != nil {
		t.lose()
	}
	t.ring()
}

func (t *tenure) lose() {
	t.lossOwed, t.held, t.gainOwed = t.held, nil, false
	t.endGain()
	t.ring()
}

func (t *tenure) ring() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// run returns once the member has resigned and nothing is owed.
func (t *tenure) run() {
	for {
		switch job, over := t.next(); {
		case job != nil:
			job()
		case over:
			return
		default:
			<-t.wake
		}
	}
}

// next puts a loss before the gain that follows it, which it would otherwise undo.
func (t *tenure) next() (job func(), over bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.lossOwed != nil:
		ev := event{kind: leaderLost, leader: t.lossOwed}
		t.lossOwed = nil
		return func() { t.tellLoss(ev) }, false
	case t.gainOwed:
		ev := event{kind: leaderGained, leader: t.held}
		ctx, cancel := context.WithCancel(context.Background())
		t.gainOwed, t.endGain = false, cancel
		return func() { t.runner.dispatch(ctx, ev) }, false
	}
	return nil, t.resigned
}

// tellLoss starts all the handlers at once, so that none waits for a slow one.
func (t *tenure) tellLoss(ev event) {
	var running sync.WaitGroup
	for _, h := range t.runner.matching(ev) {
		running.Go(func() { t.runner.invoke(context.Background(), h, ev) })
	}
	running.Wait()
}
