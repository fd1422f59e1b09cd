package leader

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/leader/internal/consensus"
	"github.com/muster/muster/leader/internal/forward"
	"github.com/muster/muster/leader/internal/hosting"
	"github.com/muster/muster/leader/internal/leading"
	"github.com/muster/muster/leader/internal/lease"
	"github.com/muster/muster/leader/internal/lock"
	"github.com/muster/muster/leader/internal/peers"
	"github.com/muster/muster/leader/internal/relay"
	"github.com/muster/muster/leader/internal/wire"
	"github.com/muster/muster/leader/internal/words"
)

const defaultLease = 800 * time.Millisecond

// ErrNewer is the error of New for state that a later release has saved.
var ErrNewer = consensus.ErrNewer

// Machine is one member's part in founding, elections and upkeep.
//
// The caller gives it one or more inputs, calls Effects and carries them out,
// publishes State, and sleeps until Deadline. If a save fails, the caller sends
// nothing more and drops the Machine; with Config.AsyncSaves it may instead try
// the same save again. It is not safe for concurrent use.
type Machine struct {
	cfg Config

	// The parts, each of which uses only those above it.
	peers  *peers.Table
	router *relay.Router
	node   *consensus.Node
	// duties is the leader's work. Read it through leaderDuties.
	duties *leading.Duties
	status *describer
	asker  *asker
	store  *hosting.Host

	published State
	deadline  time.Time
}

// New resumes a member from everything that it has saved.
func New(cfg Config, stored map[string][]byte, now time.Time) (*Machine, error) {
	cfg.Lease, cfg.Name = cmp.Or(cfg.Lease, defaultLease), words.Text(cfg.Name)
	switch {
	case cfg.ID == 0 || raft.IsLocalMsgTarget(cfg.ID):
		return nil, fmt.Errorf("member ID %x is reserved", cfg.ID)
	case cfg.Expect < 0:
		return nil, fmt.Errorf("expect is %d, but cannot be negative", cfg.Expect)
	case cfg.Lease < lease.Min || cfg.Lease > lease.Max:
		return nil, fmt.Errorf("lease is %v, but must be from %v to %v", cfg.Lease, lease.Min, lease.Max)
	case cfg.Store != nil && !cfg.AsyncSaves:
		// Effects would go on as if the save had landed, and the store answers its callers at once.
		return nil, errors.New("a member with a store needs AsyncSaves")
	}
	random, table := rand.New(rand.NewPCG(cfg.Seed, cfg.ID)), peers.NewTable()
	router := relay.New(cfg.ID, cfg.Lease, random, table)
	member := consensus.Config{ID: cfg.ID, Name: cfg.Name, Expect: cfg.Expect, Lease: cfg.Lease, FirstBoot: cfg.FirstBoot, Rand: random, Peers: table, Router: router}
	if cfg.Store != nil {
		member.NewStore = cfg.Store.NewState
	}
	node, err := consensus.Open(now, member, stored)
	if err != nil {
		return nil, err
	}
	status := &describer{self: cfg.ID, peers: table, node: node, outdated: true}
	asker := &asker{member: member, node: node, status: status, calls: forward.New(cfg.Lease, random), locks: lock.NewClient(cfg.Lease, random)}
	return &Machine{
		cfg: cfg, peers: table, router: router, node: node, status: status,
		asker: asker, store: hosting.New(cfg.Store, member, node, asker.whyNoAnswer),
		published: status.state(now), deadline: now,
	}, nil
}

// leaderDuties returns nil unless this member is raft's leader. Each term starts afresh.
func (m *Machine) leaderDuties() *leading.Duties {
	if m.node.Term == nil {
		m.duties = nil
	} else if m.duties == nil || m.duties.Term != m.node.Term {
		m.duties = leading.New(m.cfg.Name, m.node, m.router)
	}
	return m.duties
}

// SetPeer adds or updates one member, which may be this one.
func (m *Machine) SetPeer(now time.Time, next Peer) {
	if next.ID == 0 {
		return
	}
	restarted, flipped := m.peers.Set(now, peers.Info(next))
	m.peerChanged(now, next.ID, restarted || flipped)
	if t := m.node.Term; t != nil && next.ID != m.cfg.ID {
		if restarted {
			t.Followers.Restarted(now, next.ID)
		}
		if next.Down == "" && (restarted || flipped) {
			m.node.OfferRecord(next.ID)
		}
	}
}

// DropPeer forgets a member. Any seat that it has is left to upkeep.
func (m *Machine) DropPeer(now time.Time, id uint64) {
	m.peers.Drop(id)
	m.router.Forget(id)
	m.peerChanged(now, id, true)
}

func (m *Machine) peerChanged(now time.Time, id uint64, cameOrWent bool) {
	m.status.peerChanged(id)
	if d := m.leaderDuties(); d != nil {
		// Upkeep looks at every member, so a burst of changes shares one look.
		d.Planner.ReviewBy(d.Term.NextRenewal())
	}
	if f := m.node.Founder; f != nil && cameOrWent {
		f.Changed(now, id)
	}
}

// SetSettled says whether the view of the members is complete enough to found from.
func (m *Machine) SetSettled(now time.Time, settled bool) {
	if f := m.node.Founder; f != nil {
		f.SetSettled(now, settled)
	}
}

// Sync exchanges leader records with a member whose State.Stamp differs.
func (m *Machine) Sync(now time.Time, peer uint64) { m.node.OfferRecord(peer) }

// Init founds a cluster with every live member, unless one of them has a
// cluster already. It brings one Reply, and is safe to repeat.
func (m *Machine) Init(now time.Time, ticket uint64) { m.asker.init(now, ticket) }

// Do starts a request, which brings exactly one Reply within a bounded time. It
// works on any member, waits through an election, and is safe to repeat, though
// each OpTransfer with no name moves leadership again.
func (m *Machine) Do(now time.Time, ticket uint64, r Request) { m.asker.request(now, ticket, r) }

// Lock starts a request about a lock, which brings exactly one Reply within a
// bounded time. It works on any member, and is safe to repeat.
func (m *Machine) Lock(now time.Time, ticket uint64, r LockRequest) { m.asker.lock(now, ticket, r) }

// FollowLocks says whether to keep State.Holders. The leader pushes each change.
func (m *Machine) FollowLocks(now time.Time, follow bool) { m.asker.subscription.Switch(now, follow) }

// SetTimeOfDay says what the time of day is now. It dates the runs of locks and a new
// leader's start, and decides nothing. Without it they have no dates.
func (m *Machine) SetTimeOfDay(now, timeOfDay time.Time) { m.node.Calendar.Set(now, timeOfDay) }

// Saved says that the last Effects.Save is on disk. It is for Config.AsyncSaves.
func (m *Machine) Saved(now time.Time) { m.node.Saved(now) }

// Stop begins a graceful stop. The member keeps its seat.
func (m *Machine) Stop(now time.Time) {
	m.node.Stop(now)
	m.lead(now)
}

// Receive handles a message from an authenticated sender. now must be read
// after the message arrived. A body that makes no sense is dropped.
func (m *Machine) Receive(now time.Time, from uint64, body []byte) {
	if route, env := m.router.Open(now, relay.Route{From: from}, body); env != nil {
		m.router.Answering(route, func() { m.dispatch(now, route, env) })
	}
}

// deliverLocal hands over what one part has sent to another on this member, as
// when a request is made on the leader itself.
func (m *Machine) deliverLocal(now time.Time) {
	for env := m.router.NextLocal(); env != nil; env = m.router.NextLocal() {
		m.dispatch(now, relay.Route{From: m.cfg.ID}, env)
	}
}

func (m *Machine) dispatch(now time.Time, from relay.Route, env *wire.Envelope) {
	switch node, duties := m.node, m.leaderDuties(); {
	case env.GetSync() != nil:
		node.ReceiveRecord(now, from.From, env.GetSync().Record)
	case env.Cluster != node.Record.GetCluster() || env.Epoch != node.Record.GetEpoch():
		// One of the two is behind, and must have the other's record first.
		node.OfferRecord(from.From)
	case node.Founder != nil:
		node.Founder.Receive(now, from.From, env.GetFounding())
	case env.GetRaft() != nil:
		node.ReceiveRaft(now, from, env.GetRaft())
	case env.GetRequest() != nil && duties != nil:
		duties.ReceiveRequest(now, from, env.GetRequest())
	case env.GetLockCalls() != nil && duties != nil:
		duties.ReceiveLockCalls(from, env.GetLockCalls())
	case env.GetStore() != nil || env.GetConsent() != nil:
		m.store.Receive(from, env, duties)
	case env.GetChunkRequest() != nil:
		node.ReceiveChunkRequest(now, from.From, env.GetChunkRequest())
	case env.GetChunk() != nil:
		node.ReceiveChunk(now, from.From, env.GetChunk())
	case env.GetRecovery().GetKind() == wire.Recovery_KIND_SURVEY:
		m.router.Send(from.From, &wire.Envelope{Body: &wire.Envelope_Recovery{Recovery: node.Report(now, env.GetRecovery().Id)}})
	case env.GetRecovery().GetKind() == wire.Recovery_KIND_RESTART:
		if node.Recover(now) {
			m.lead(now)
		}
	default:
		m.asker.receive(now, from.From, env)
	}
}

// Tick does what has come due.
func (m *Machine) Tick(now time.Time) {
	m.node.Found(now)
	m.node.Elect(now)
	m.lead(now)
	m.asker.pursueRecovery(now)
	m.deliverLocal(now)
	m.asker.pursueRequests(now)
	m.deliverLocal(now)
	if d := m.leaderDuties(); d != nil {
		d.ServeRequests(now)
		m.deliverLocal(now)
	}
	m.node.WriteRecord(now)
	m.asker.answerInits(now)
	// A leader that has just stepped down has no time set for its campaign yet,
	// and a sole voter gets no message that would wake it to set one.
	m.node.Elect(now)
}

// lead does a leader's timed work. Each step may end its term.
func (m *Machine) lead(now time.Time) {
	m.node.KeepLease(now)
	if d := m.leaderDuties(); d != nil {
		d.KeepUp(now)
	}
	if m.node.Term != nil {
		m.node.HandOver(now)
	}
}

// Effects returns the work that the inputs since the last call have made.
func (m *Machine) Effects(now time.Time) (fx Effects) {
	m.node.Elector.EndBatch(now)
	m.node.Elector.Woke(now, m.deadline)
	fx.Save = m.finishBatch(now)
	if fx.Save != nil && !m.cfg.AsyncSaves {
		// This caller does nothing more until the save has landed. So the Machine
		// can go on as if it had, and add to the same save whatever follows.
		fx.Ahead = m.takeMessages()
		for more := fx.Save; more != nil; maps.Copy(fx.Save, more) {
			m.node.Saved(now)
			more = m.finishBatch(now)
		}
	}
	fx.Messages, fx.Replies = m.takeMessages(), m.asker.takeReplies()
	fx.Notes, fx.Panics = m.node.Reports()
	m.deadline = alarm.Next(now, m.node.Deadline(now), m.asker.deadline(now), m.store.Deadline())
	if d := m.leaderDuties(); d != nil {
		d.Published(now)
		m.deadline = alarm.Next(now, m.deadline, d.Deadline())
	}
	return fx
}

// finishBatch does all that the inputs have made possible, and returns what to save.
func (m *Machine) finishBatch(now time.Time) map[string][]byte {
	m.Tick(now)
	m.asker.pursueLocks(now)
	m.deliverLocal(now)
	if d := m.leaderDuties(); d != nil {
		d.ServeLocks(now)
		m.deliverLocal(now)
	}
	m.store.Step(now, m.leaderDuties())
	m.deliverLocal(now)
	if state := m.status.state(now); m.node.IdentitySaved() {
		state.Holders, state.HoldersVersion = m.asker.holders()
		m.published = state
	}
	return m.node.Save(now)
}

func (m *Machine) takeMessages() (messages []Message) {
	for _, msg := range m.router.Take(0) {
		messages = append(messages, Message(msg))
	}
	return messages
}

// State is what this member knew at the last Effects.
func (m *Machine) State() State { return m.published }

// Deadline is when Tick is next needed, as of the last Effects; zero for never.
func (m *Machine) Deadline() time.Time { return m.deadline }
