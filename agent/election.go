package agent

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/detector"
	"github.com/muster/muster/gossip"
	"github.com/muster/muster/leader"
)

const (
	// admissionPatience is how long elections wait for the other members to
	// accept this one. A sole voter must lead even if they never do.
	admissionPatience = 3 * time.Second
	// diskRetry is how long a member sits out after a write has failed.
	diskRetry = time.Second
	// maxRequests bounds the requests that wait for an answer. It is above the
	// machine's own limit for locks, so their waiters crowd out no other change.
	maxRequests = 8192
)

var (
	errBusy     = errors.New("the agent has too many requests under way; try again")
	errNoDisk   = errors.New(`this member cannot write to its data directory; ask another member, and see "muster status"`)
	errNoAnswer = errors.New(`no answer in time, so the change may or may not have been made; it is safe to repeat, and "muster status" says what is wrong`)
)

// election runs the leader state machine, and does its writing and sending.
type election struct {
	a       *agent
	mailbox *mailbox
	stopped chan struct{}
	// stopAsked ends the wait for admission.
	stopAsked chan struct{}

	mu sync.Mutex
	// stale is a set, so a loop that is stuck on its disk cannot make it grow.
	stale map[uint64]bool

	// The loop owns the rest. machine is nil from a failed write until retryAt.
	machine    *leader.Machine
	retryAt    time.Time
	settled    bool
	stopping   bool
	failing    bool
	leaseUntil time.Time
	waiting    map[uint64]chan outcome
	lastTicket uint64
	// lockWatchers counts the streams that want to hear of locks.
	lockWatchers int
}

type outcome struct {
	reply leader.Reply
	err   error
}

func newElection(a *agent, stored map[string][]byte) (*election, error) {
	e := &election{
		a: a, mailbox: newMailbox(a.host.Clock), stopped: make(chan struct{}), stopAsked: make(chan struct{}),
		stale: map[uint64]bool{}, waiting: map[uint64]chan outcome{},
	}
	now := a.host.Clock.Now()
	if err := e.build(now, stored); errors.Is(err, leader.ErrNewer) {
		return nil, fmt.Errorf("cannot use the data directory %s: %w; run the newer release again", a.storage.dir, err)
	} else if err != nil {
		return nil, a.storage.damaged(err.Error())
	}
	state := e.machine.State()
	a.view.Update(now, func(u *view.Update) { u.SetState(state) })
	return e, nil
}

func (e *election) build(now time.Time, stored map[string][]byte) error {
	s, id, seed := e.a.settings, e.a.storage.identity, randomSeed()
	cfg := leader.Config{ID: id.ID, Name: id.Name, Expect: s.Expect, Lease: s.Lease, Seed: binary.BigEndian.Uint64(seed[:])}
	m, err := leader.New(cfg, leaderKeys(stored), now)
	if err != nil {
		return err
	}
	e.machine, e.settled = m, false
	m.FollowLocks(now, e.lockWatchers > 0)
	for entry := range e.a.view.Load().Agents() {
		e.tellPeer(now, entry)
	}
	return nil
}

// offer runs step on the loop, unless the machine is down or the mailbox full.
func (e *election) offer(step input) {
	e.mailbox.offer(func(now time.Time) {
		if e.machine != nil {
			step(now)
		}
	})
}

func (e *election) receive(from *view.Entry, body []byte) {
	e.offer(func(now time.Time) {
		from.Heard(now)
		e.machine.Receive(now, from.ID, body)
	})
}

func (e *election) sync(peer uint64) { e.offer(func(now time.Time) { e.machine.Sync(now, peer) }) }

// peersChanged has the loop read these members, and the health, from the view.
func (e *election) peersChanged(ids []uint64) {
	e.mu.Lock()
	for _, id := range ids {
		e.stale[id] = true
	}
	e.mu.Unlock()
	e.mailbox.ring()
}

// request has ask make a request of the machine, and waits for the reply.
func (e *election) request(ctx context.Context, ask func(m *leader.Machine, now time.Time, ticket uint64)) (leader.Reply, error) {
	answer := make(chan outcome, 1)
	if !e.mailbox.offer(func(now time.Time) {
		switch {
		case ctx.Err() != nil: // Its caller has been told that it timed out.
		case e.machine == nil:
			answer <- outcome{err: errNoDisk}
		case len(e.waiting) >= maxRequests:
			answer <- outcome{err: errBusy}
		default:
			e.lastTicket++
			e.waiting[e.lastTicket] = answer
			ask(e.machine, now, e.lastTicket)
		}
	}) {
		return leader.Reply{}, errBusy
	}
	select {
	case o := <-answer:
		return o.reply, o.err
	case <-ctx.Done():
		return leader.Reply{}, errNoAnswer
	}
}

// unheard is a ticket whose reply nobody awaits. Only the loop may call it.
func (e *election) unheard() uint64 {
	e.lastTicket++
	return e.lastTicket
}

func (e *election) addLockWatchers(n int) {
	e.mailbox.post(func(now time.Time) {
		before := e.lockWatchers > 0
		if e.lockWatchers += n; e.machine != nil && before != (e.lockWatchers > 0) {
			e.machine.FollowLocks(now, !before)
		}
	})
}

// stop hands over. The channel closes when the member may exit.
func (e *election) stop() <-chan struct{} {
	close(e.stopAsked)
	e.mailbox.post(func(now time.Time) {
		if e.stopping = true; e.machine != nil {
			e.machine.Stop(now)
		}
	})
	return e.stopped
}

func (e *election) run(ctx context.Context) error {
	select {
	case <-e.a.gossip.Admitted():
	case <-time.After(admissionPatience):
	case <-e.stopAsked:
		close(e.stopped)
		return nil
	case <-ctx.Done():
		return nil
	}
	var waker sync.WaitGroup
	defer waker.Wait()
	waker.Go(func() {
		select {
		case <-e.a.gossip.Surveyed():
			e.mailbox.ring()
		case <-ctx.Done():
		}
	})
	markStopped := sync.OnceFunc(func() { close(e.stopped) })
	for {
		now := e.mailbox.deliver()
		if e.machine == nil && !now.Before(e.retryAt) && !e.stopping {
			e.rebuild(now)
			continue
		}
		var deadline time.Time
		if e.machine != nil {
			deadline = e.step(now)
		} else if !e.stopping {
			deadline = e.retryAt
		}
		if e.stopping && (e.machine == nil || e.a.view.Load().State.Stopped) {
			markStopped()
		}
		if !e.mailbox.wait(ctx, deadline) {
			return nil
		}
	}
}

// step does one round of work, and returns when the next is due.
func (e *election) step(now time.Time) time.Time {
	a := e.a
	e.readView(now)
	if due := e.machine.Deadline(); !due.IsZero() && !now.Before(due) {
		e.machine.Tick(now)
	}
	now = a.host.Clock.Now()
	fx := e.machine.Effects(now)
	e.send(fx.Ahead)
	if len(fx.Save) > 0 {
		if err := a.storage.saveLeader(fx.Save); err != nil {
			e.sitOut(err)
			return e.retryAt
		}
		now = a.host.Clock.Now()
	}
	state := e.machine.State()
	if state.Cluster != 0 {
		a.gossip.SetCluster(state.Cluster)
	}
	e.send(fx.Messages) // After the save: a vote forgotten in a crash could be cast twice.
	e.publish(now, state, fx.Notes)
	// After the view, so that a caller's next query sees its change.
	for _, reply := range fx.Replies {
		if answer := e.waiting[reply.Ticket]; answer != nil {
			answer <- outcome{reply: reply}
			delete(e.waiting, reply.Ticket)
		}
	}
	return e.machine.Deadline()
}

func (e *election) send(messages []leader.Message) {
	v := e.a.view.Load()
	for _, m := range messages {
		if to := v.ByID(m.To); to != nil {
			e.a.gossip.Send(peerOf(to), gossip.Leader, m.Body)
		}
	}
}

func (e *election) readView(now time.Time) {
	e.mu.Lock()
	var stale []uint64
	if len(e.stale) > 0 {
		stale = slices.Sorted(maps.Keys(e.stale))
		clear(e.stale)
	}
	e.mu.Unlock()
	v := e.a.view.Load()
	for _, id := range stale {
		if entry := v.ByID(id); entry != nil {
			e.tellPeer(now, entry)
		} else {
			e.machine.DropPeer(now, id)
		}
	}
	if settled := e.mayFound(v); settled != e.settled {
		e.settled = settled
		// The view is published before its changes are marked stale.
		for entry := range v.Agents() {
			e.tellPeer(now, entry)
		}
		e.machine.SetSettled(now, settled)
	}
}

// mayFound reports whether a fresh member has seen enough to found a cluster. A
// greeting tells of one that exists well before its members are in the view.
func (e *election) mayFound(v *view.View) bool {
	select {
	case <-e.a.gossip.Surveyed():
		return e.a.gossip.Cluster() == 0 && v.Health.Converged
	default:
		return false
	}
}

func (e *election) tellPeer(now time.Time, m *view.Entry) {
	if m.Status == detector.Unknown {
		return
	}
	p := leader.Peer{
		ID: m.ID, Boot: m.Boot, Name: m.Name, Ready: m.Reason == "", Priority: m.Priority, NoVote: m.NoVote,
		Zone: m.Zone, Machine: m.Machine, Tags: m.Tags,
	}
	if !m.Live() {
		p.Down = string(view.Cause(m.Cause))
	}
	e.machine.SetPeer(now, p)
}

func (e *election) publish(now time.Time, state leader.State, notes []string) {
	a := e.a
	if state.Leader == a.storage.identity.ID && !state.LeaseUntil.Equal(e.leaseUntil) && a.host.OnLease != nil {
		e.leaseUntil = state.LeaseUntil
		a.host.OnLease(state.Token, state.LeaseUntil)
	}
	a.detection.stamp.Store(state.Stamp)
	old := a.view.Load().State
	if state.Holders == nil && e.lockWatchers > 0 {
		state.Holders = old.Holders // A rebuilt machine has not heard yet, and watchers need the difference.
	}
	a.view.Update(now, func(u *view.Update) {
		for _, note := range notes {
			u.Note(note)
		}
		u.SetState(state)
	})
	a.sweepIfRemoved(old, state)
}

// sitOut drops a machine whose memory is now ahead of its disk.
func (e *election) sitOut(err error) {
	if !e.failing {
		e.a.log.Error("cannot save, so this member stops voting until it can", "err", err)
	}
	now := e.a.host.Clock.Now()
	e.machine, e.failing, e.retryAt = nil, true, now.Add(diskRetry)
	for ticket, answer := range e.waiting {
		answer <- outcome{err: errNoDisk}
		delete(e.waiting, ticket)
	}
	state := e.a.view.Load().State
	state.Leader, state.Token, state.CaughtUp = 0, 0, false
	state.Reason = "this member cannot write to its data directory, so it does not follow elections"
	e.publish(now, state, nil)
}

// rebuild starts again from the disk, as after a crash, once a write succeeds.
func (e *election) rebuild(now time.Time) {
	e.retryAt = now.Add(diskRetry)
	if e.a.storage.rewriteIdentity() != nil {
		return
	}
	stored, err := e.a.host.Disk.Load()
	if err == nil {
		err = e.build(e.a.host.Clock.Now(), stored)
	}
	if err != nil {
		e.a.storage.failure.Store(&err)
		return
	}
	e.failing = false
	e.a.log.Info("the data directory can be written again")
}
