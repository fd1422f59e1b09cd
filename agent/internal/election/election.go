// Package election runs the leader state machine in a loop of its own, and does
// its sending and saving.
package election

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/diskhealth"
	"github.com/muster/muster/agent/internal/handoff"
	"github.com/muster/muster/agent/internal/mailbox"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/detector"
	"github.com/muster/muster/gossip"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/problem"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/leader"
)

const (
	// admissionTimeout is how long elections wait for the other members to
	// accept this one. A sole voter must lead even if they never do.
	admissionTimeout = 3 * time.Second
	// hungCheckEvery is how often the loop looks again at a detector that is stuck.
	hungCheckEvery = 50 * time.Millisecond
)

// Network is what the loop needs of a gossip.Node.
type Network interface {
	Admitted() <-chan struct{}
	Surveyed() <-chan struct{}
	Cluster() uint64
	SetCluster(id uint64)
	Send(to gossip.Peer, ch gossip.Channel, body []byte)
}

// Config connects the loop to the other parts.
type Config struct {
	Machine leader.Config
	Clock   host.Clock
	Log     *slog.Logger

	// The inputs.
	Mailbox      *mailbox.Mailbox
	Members      *handoff.Members
	DetectorHung func() bool
	CannotSave   func() bool

	// The outputs. Save is called off the loop, and may block. OnLease may be nil.
	View    *view.Publisher
	Cluster *handoff.Cluster
	Save    func(changes map[string][]byte) error
	OnLease func(token uint64, until time.Time)
}

// Loop owns a leader.Machine. Its exported methods may be called from any goroutine.
type Loop struct {
	cfg     Config
	saver   *saver
	stopped chan struct{}
	// stopAsked ends the wait for admission.
	stopAsked chan struct{}

	// Only the loop's goroutine touches the rest.
	network    Network
	machine    *leader.Machine
	panics     *raftPanics
	addrs      map[uint64]gossip.Peer
	self       leader.Peer // As the machine was last told.
	converged  bool
	settled    bool      // As the machine was last told.
	leaseUntil time.Time // As OnLease was last told.
	waiting    map[uint64]chan leader.Reply
	lastTicket uint64
	// lockWatchers counts the streams that want to hear of locks, and holders is
	// what they heard last.
	lockWatchers int
	holders      []leader.LockHolder
}

// New restores the machine from stored, and publishes what it knows already.
func New(cfg Config, stored map[string][]byte) (*Loop, error) {
	now := cfg.Clock.Now()
	cfg.Machine.AsyncSaves = true
	machine, err := leader.New(cfg.Machine, stored, now)
	if err != nil {
		return nil, err
	}
	l := &Loop{
		cfg: cfg, machine: machine, stopped: make(chan struct{}), stopAsked: make(chan struct{}),
		saver: newSaver(cfg.Save, func() { cfg.Mailbox.Post(machine.Saved) }), panics: newRaftPanics(cfg.Log, &cfg.View.Problems),
		addrs: map[uint64]gossip.Peer{}, waiting: map[uint64]chan leader.Reply{},
	}
	l.takeMembers(now)
	state := machine.State()
	cfg.View.Update(now, func(u *view.Update) { u.SetState(state) })
	cfg.Cluster.Put(state)
	return l, nil
}

// Receive takes a packet, if it is from the boot that the detector has accepted.
// A copy of a voter's data directory, started elsewhere, has that voter's ID. If
// both were heard, one vote could be cast twice, for two leaders.
func (l *Loop) Receive(from gossip.Peer, body []byte) {
	if !l.cfg.Members.Accepted(from.ID, from.Boot) {
		return
	}
	l.cfg.Mailbox.Offer(func(now time.Time) {
		l.cfg.View.Heard(now, from.ID, from.Boot)
		l.machine.Receive(now, from.ID, body)
	})
}

// Stop hands over leadership. The channel closes when the member may exit.
func (l *Loop) Stop() <-chan struct{} {
	close(l.stopAsked)
	l.cfg.Mailbox.Post(l.machine.Stop)
	return l.stopped
}

// Run returns when ctx has ended, and any save in flight with it.
func (l *Loop) Run(ctx context.Context, network Network) error {
	select {
	case <-network.Admitted():
	case <-time.After(admissionTimeout):
	case <-l.stopAsked:
		close(l.stopped)
		return nil
	case <-ctx.Done():
		return nil
	}
	l.network = network
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { l.saver.run(ctx) })
	helpers.Go(func() {
		select {
		case <-network.Surveyed():
			l.cfg.Mailbox.Wake() // It may now be time to found a cluster.
		case <-ctx.Done():
		}
	})
	markStopped := sync.OnceFunc(func() { close(l.stopped) })
	for l.awaitDetector(ctx) {
		l.step(l.cfg.Mailbox.Deliver())
		if l.machine.State().Stopped {
			markStopped()
		}
		if !l.cfg.Mailbox.Wait(ctx, l.machine.Deadline()) {
			break
		}
	}
	return nil
}

// awaitDetector pauses the loop while the detector's is stuck, and reports
// whether ctx is still live. The others soon take this member for failed, and
// stop asking it. If it went on renewing its lease, they could elect nobody.
func (l *Loop) awaitDetector(ctx context.Context) bool {
	if !l.cfg.DetectorHung() {
		return true
	}
	const stuck = "this agent has stopped watching the other members, so it neither leads nor votes; stop it with SIGQUIT, and report the traceback as a bug"
	l.cfg.View.Problems.Raise(problem.AgentStuck, stuck)
	l.cfg.Log.Error(stuck)
	for l.cfg.DetectorHung() {
		if sleep.For(ctx, hungCheckEvery) != nil {
			return false
		}
		// With both loops at a stand, nobody else would tell the watchers.
		if now := l.cfg.Clock.Now(); l.cfg.View.LeaseLapsed(now) {
			l.cfg.View.Update(now, func(*view.Update) {})
		}
	}
	l.cfg.View.Problems.Clear(problem.AgentStuck)
	l.cfg.Log.Info("this agent watches the other members again")
	return true
}

// step reads the hand-off, and does what the machine then wants done.
func (l *Loop) step(now time.Time) {
	l.machine.SetTimeOfDay(now, host.TimeOfDay(l.cfg.Clock))
	l.takeMembers(now)
	if l.self.CannotSave != l.cfg.CannotSave() {
		l.setPeer(now, l.self)
	}
	if settled := l.mayFound(); settled != l.settled {
		l.settled = settled
		l.machine.SetSettled(now, settled)
	}
	if due := l.machine.Deadline(); !due.IsZero() && !now.Before(due) {
		l.machine.Tick(now)
	}
	now = l.cfg.Clock.Now()
	fx := l.machine.Effects(now)
	if len(fx.Save) > 0 {
		l.saver.start(fx.Save)
	}
	state := l.machine.State()
	if state.Cluster != 0 {
		l.network.SetCluster(state.Cluster)
	}
	for _, m := range fx.Messages { // The machine itself delays those that must wait for a save.
		if to, known := l.addrs[m.To]; known && m.InOrder {
			l.network.Send(to, gossip.LeaderInOrder, m.Body)
		} else if known {
			l.network.Send(to, gossip.Leader, m.Body)
		}
	}
	l.panics.report(fx.Panics)
	l.publish(now, state, fx)
	// Replies come after the view. Otherwise a caller could be told that its
	// change was made, and then not find it with its next query.
	for _, reply := range fx.Replies {
		if answer := l.waiting[reply.Ticket]; answer != nil {
			answer <- reply
			delete(l.waiting, reply.Ticket)
		}
	}
}

// takeMembers passes the detector's news on to the machine.
func (l *Loop) takeMembers(now time.Time) {
	news := l.cfg.Members.Take()
	l.converged = news.Converged
	if len(news.Changed)+len(news.Stale) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(news.Changed)) {
		m := news.Changed[id]
		if m == nil {
			delete(l.addrs, id)
			l.machine.DropPeer(now, id)
			continue
		}
		l.addrs[id] = gossip.Peer{ID: id, Boot: m.Boot, Addr: m.Addr}
		if m.Status != detector.Unknown { // It is only remembered, and has not been checked yet.
			l.setPeer(now, peerOf(m))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(news.Stale)) {
		l.machine.Sync(now, id)
	}
}

// setPeer asks this member's own disk how it is. A member that is not ready gives
// only one reason, so a person's hold would hide the disk's.
func (l *Loop) setPeer(now time.Time, p leader.Peer) {
	if p.ID == l.cfg.Machine.ID {
		p.CannotSave = l.cfg.CannotSave()
		l.self = p
	}
	l.machine.SetPeer(now, p)
}

func peerOf(m *detector.Member) leader.Peer {
	p := leader.Peer{
		ID: m.ID, Boot: m.Boot, Name: m.Name, Ready: m.Reason == "", Priority: m.Priority, NoVote: m.NoVote,
		Zone: m.Zone, Machine: m.Machine, Tags: m.Tags, CannotSave: diskhealth.IsFault(m.Reason, m.Message),
	}
	if !m.Live() {
		p.Down = string(view.Cause(m.Cause))
	}
	return p
}

// mayFound reports whether a fresh member has seen enough to found a cluster. One
// that had not would found a second beside the first. So every join address must
// have had its chance to answer, and no answer may have named a cluster, which a
// greeting does well before the detector knows that cluster's members.
func (l *Loop) mayFound() bool {
	select {
	case <-l.network.Surveyed():
		return l.network.Cluster() == 0 && l.converged
	default:
		return false
	}
}

// publish tells the view and the detector's loop what the machine now knows.
func (l *Loop) publish(now time.Time, state leader.State, fx leader.Effects) {
	if state.Leader == l.cfg.Machine.ID && !state.LeaseUntil.Equal(l.leaseUntil) && l.cfg.OnLease != nil {
		l.leaseUntil = state.LeaseUntil
		l.cfg.OnLease(state.Token, state.LeaseUntil)
	}
	l.cfg.Mailbox.Guard(state.LeaseUntil)
	if state.Holders == nil && l.lockWatchers > 0 {
		state.Holders = l.holders // The leader has not answered yet, and watchers need the difference.
	}
	l.holders = state.Holders
	l.cfg.View.Update(now, func(u *view.Update) {
		for _, note := range fx.Notes {
			u.Note(note)
		}
		u.Counts.RaftPanics += uint64(len(fx.Panics))
		u.SetState(state)
	})
	// The view comes first. Otherwise the detector's loop could forget a removed
	// voter that the view still showed as a voter.
	l.cfg.Cluster.Put(state)
}
