package view

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/btree"

	"github.com/muster/muster/agent/internal/feed"
	"github.com/muster/muster/agent/internal/history"
	"github.com/muster/muster/api"
	"github.com/muster/muster/detector"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/leader"
)

const (
	maxHistory       = 16
	maxLeaderChanges = 32
	treeDegree       = 8
)

// Publisher makes each View from the last. It is safe for concurrent use.
type Publisher struct {
	// Problems is where any part of the agent raises a problem for the status.
	Problems Problems

	log     *slog.Logger
	clock   host.Clock
	feed    *feed.Feed
	past    *history.Log
	started time.Time
	current atomic.Pointer[View]

	mu    sync.Mutex
	draft View
	// told is the leader of the last event, and toldAt when that was decided.
	told   api.Leader
	toldAt time.Time

	readiness, holdersKnown, localServices, members factContext
	onServicesBehind                                func(id uint64)
}

// Update is one step from a View to the next.
type Update struct {
	*View
	now, wall time.Time
	events    []api.Event
	lines     []slog.Record
	moved     bool
	problems  *Problems
	past      *history.Log
	// started is when the Publisher was made.
	started time.Time

	servicesMoved, localServicesMoved bool
	// servicesBehind is the members that have announced a list that is not here.
	servicesBehind []uint64
}

// NewPublisher publishes a View that lists only the local member.
func NewPublisher(self detector.Member, clock host.Clock, log *slog.Logger) *Publisher {
	return ResumePublisher(self, history.New(), clock, log)
}

// ResumePublisher is NewPublisher for a member with a past, to which it goes on adding.
func ResumePublisher(self detector.Member, past *history.Log, clock host.Clock, log *slog.Logger) *Publisher {
	p := &Publisher{log: log, clock: clock, feed: feed.New(), past: past, started: clock.Now(), onServicesBehind: func(uint64) {}}
	p.draft = View{self: self.ID, byName: btree.NewG(treeDegree, lessByName), byID: btree.NewG(treeDegree, lessByID), services: newServiceIndex()}
	p.draft.Changes = recallLeaders(past)
	p.Update(p.started, func(u *Update) { u.SetMember(self) })
	return p
}

// OnServicesBehind has note called, once the view shows it, for each member that
// announces a newer list of services than is held. note must not block. Call this
// before any other goroutine has the Publisher.
func (p *Publisher) OnServicesBehind(note func(id uint64)) { p.onServicesBehind = note }

// Load returns the current View.
func (p *Publisher) Load() *View { return p.current.Load() }

// Heard notes a packet from one boot of a member. It publishes no new View.
func (p *Publisher) Heard(now time.Time, id, boot uint64) {
	if e := p.Load().ByID(id); e != nil && e.Boot == boot {
		e.Heard(now)
	}
}

// Watch sends a snapshot and then each event.
func (p *Publisher) Watch(ctx context.Context, send func(api.Event) error) error {
	return p.feed.Watch(ctx, send)
}

// Update publishes what change does, as one View. change must not block.
func (p *Publisher) Update(now time.Time, change func(*Update)) {
	u := &Update{View: &p.draft, now: now, problems: &p.Problems, past: p.past, started: p.started}
	p.publish(u, change)
	for _, id := range u.servicesBehind {
		p.onServicesBehind(id)
	}
	for _, line := range u.lines {
		if p.log.Enabled(context.Background(), line.Level) {
			_ = p.log.Handler().Handle(context.Background(), line) // A log that fails stops nothing.
		}
	}
}

func (p *Publisher) publish(u *Update, change func(*Update)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	u.wall = host.TimeOfDay(p.clock)
	// Two loops read the clock and then race to here. An older reading must not
	// bring back a lease whose end has been announced.
	if u.now.Before(p.toldAt) {
		u.now = p.toldAt
	}
	p.toldAt = u.now
	change(u)
	p.tellLeader(u)

	next := p.draft
	if last := p.Load(); last == nil || u.moved {
		next.byName, next.byID = p.draft.byName.Clone(), p.draft.byID.Clone()
	} else {
		next.byName, next.byID = last.byName, last.byID
	}
	if last := p.Load(); last == nil || u.servicesMoved {
		next.services = p.draft.services.clone()
	} else {
		next.services = last.services
	}
	var endReadiness, endHoldersKnown, endLocalServices, endMembers func()
	next.SameMembers, endMembers = p.members.renewIf(u.moved)
	next.SameLocalServices, endLocalServices = p.localServices.renewIf(u.localServicesMoved)
	next.SameReadiness, endReadiness = p.readiness.update(next.Self().Reason == "")
	next.SameHoldersKnown, endHoldersKnown = p.holdersKnown.update(next.State.Holders != nil)
	p.current.Store(&next)
	endReadiness()
	endHoldersKnown()
	endLocalServices()
	endMembers()
	p.feed.Publish(func() api.Event {
		now := p.clock.Now()
		return api.Event{Members: next.Members(now), Leader: new(next.Leader(now)), Services: next.Services(), Locks: next.heldLocks()}
	}, u.events...)
}

// LeaseLapsed reports whether the local lease has ended with no event to say
// so, as when the election's loop is stuck. Any Update then sends one.
func (p *Publisher) LeaseLapsed(now time.Time) bool {
	if v := p.Load(); v.State.Leader != v.self || v.leaderID(now) != 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.told.Self
}

func (p *Publisher) tellLeader(u *Update) {
	l, old := u.Leader(u.now), p.told
	name := func(l api.Leader) string {
		if l.Leader == nil {
			return ""
		}
		return *l.Leader
	}
	if name(l) == name(old) && l.Token == old.Token && l.Addr == old.Addr {
		return
	}
	p.told = l
	u.events = append(u.events, api.Event{Type: api.EventLeader, Time: u.wall, Leader: &l})
	u.recordLeader(l, old.Leader != nil)
	if l.Leader == nil {
		u.logf(slog.LevelWarn, "no leader", slog.String("reason", l.Reason))
		return
	}
	u.logf(slog.LevelInfo, "leader", slog.String("name", *l.Leader), slog.Uint64("token", l.Token), slog.String("cause", u.State.Cause))
}

// SetState records what the election layer knows.
func (u *Update) SetState(state leader.State) {
	old := *u.View
	u.State = state
	u.tellLocks(old.State.Holders)
	sameSeat := func(a, b leader.Seat) bool { return a.ID == b.ID && a.Learner == b.Learner }
	if old.State.Leader == state.Leader && slices.EqualFunc(old.State.Seats, state.Seats, sameSeat) {
		return
	}
	ids := []uint64{old.State.Leader, state.Leader} // A lease can outlast its seat.
	for _, seat := range slices.Concat(old.State.Seats, state.Seats) {
		ids = append(ids, seat.ID)
	}
	slices.Sort(ids)
	// The old leader's lease may have ended just now, with nobody told yet.
	var beforeAnyLapse time.Time
	for _, id := range slices.Compact(ids) {
		if e := u.ByID(id); e != nil && u.listed(e.Name) == e && old.role(beforeAnyLapse, e) != u.role(u.now, e) {
			u.emit(api.EventMember, e)
		}
	}
}

// Note reports a step in founding or in the upkeep of the voters.
func (u *Update) Note(message string) {
	u.events = append(u.events, api.Event{Type: api.EventVoter, Time: u.wall, Message: message})
	u.recordStep(message)
	u.logf(slog.LevelInfo, "voters", slog.String("step", message))
}

// AddUserEvent tells the watchers of a user event.
func (u *Update) AddUserEvent(e api.UserEvent) {
	u.events = append(u.events, api.Event{Type: api.EventUser, Time: u.wall, User: &e})
}

// logf delays a line until the lock is released, as a log can block.
func (u *Update) logf(level slog.Level, message string, attrs ...slog.Attr) {
	line := slog.NewRecord(u.wall.Local(), level, message, 0)
	line.AddAttrs(attrs...)
	u.lines = append(u.lines, line)
}

// appendBounded never writes to items, which an older View may share.
func appendBounded[T api.Change | api.LeaderChange](items []T, item T, limit int) []T {
	return append(slices.Clip(items[max(0, len(items)+1-limit):]), item)
}
