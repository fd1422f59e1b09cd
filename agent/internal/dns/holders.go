package dns

import (
	"context"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/detector"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/sleep"
)

const (
	// followFor is how long after the last query about a lock the holders are followed.
	followFor = time.Minute
	// leaderPoll is how often the time is noted at which a leader was last in reach.
	leaderPoll = 100 * time.Millisecond
)

// holders has the leader push the holders of locks into the view while somebody
// asks for them. So no query goes to the leader: one a minute costs it as much as
// a flood, and an agent that gets none costs it nothing.
type holders struct {
	views  *view.Publisher
	clock  host.Clock
	follow func(context.Context) (stop func())
	wake   chan struct{}

	mu sync.Mutex
	// arrived is nil while nobody asks. It is closed once the leader has had its
	// chance to answer.
	arrived           chan struct{}
	askedAt, leaderAt time.Time
}

// ask notes a query, which should be answered once the channel is closed.
func (h *holders) ask() <-chan struct{} {
	now := h.clock.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.askedAt = now; h.arrived == nil {
		h.arrived = make(chan struct{})
		h.wake <- struct{}{} // There is room: run has taken the last one before it clears arrived.
	}
	return h.arrived
}

// current reports whether the view's holders may be given out. They stay in the
// view when the leader is lost, and on the far side of a partition the locks move
// on. But holders keep their locks through an election, and their names should
// too. The shortest TTL is made to outlast one, so it is the limit here as well.
func (h *holders) current(v *view.View, now time.Time) bool {
	if v.State.Holders == nil {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return leaderInReach(v, now) || now.Sub(h.leaderAt) < v.Self().Timings.MinTTL
}

// leaderInReach does not count a suspect leader, which may be frozen and not be
// failed for many seconds.
func leaderInReach(v *view.View, now time.Time) bool {
	e := v.ByID(v.State.Leader)
	return e != nil && e.Status == detector.Alive && v.Leader(now).Leader != nil
}

func (h *holders) run(ctx context.Context) error {
	for {
		select {
		case <-h.wake:
			h.followWhileAsked(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}

func (h *holders) followWhileAsked(ctx context.Context) {
	defer h.follow(ctx)()
	h.mu.Lock()
	close(h.arrived)
	h.mu.Unlock()
	for h.stillAsked() && sleep.For(ctx, leaderPoll) == nil {
	}
}

func (h *holders) stillAsked() bool {
	v, now := h.views.Load(), h.clock.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	if leaderInReach(v, now) {
		h.leaderAt = now
	}
	if now.Sub(h.askedAt) >= followFor {
		h.arrived = nil
	}
	return h.arrived != nil
}
