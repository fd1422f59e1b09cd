package leader

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/leader/internal/disk"
	"github.com/muster/muster/leader/internal/wire"
)

const wireVersion = 1

// route is the way a message came: straight from its sender if via is zero.
type route struct{ from, via uint64 }

// link is what is known about the direct path to one member.
type link struct {
	// askedAt is when the oldest request with no direct reply was sent.
	askedAt time.Time
	// via is the relay that last brought a reply.
	via   uint64
	viaAt time.Time
}

type links struct {
	byID map[uint64]*link
	// answering is the route of the message being handled. Replies retrace it.
	answering route
}

// Receive handles a message from an authenticated sender. now must be read
// after the message arrived. A body that makes no sense is dropped.
func (m *Machine) Receive(now time.Time, from uint64, body []byte) {
	m.receive(now, route{from: from}, body)
}

func (m *Machine) receive(now time.Time, r route, body []byte) {
	env := &wire.Envelope{}
	if r.from == 0 || r.from == m.cfg.ID || proto.Unmarshal(body, env) != nil || env.Version != wireVersion {
		return
	}
	if m.record != nil && env.Cluster != 0 && env.Cluster != m.record.Cluster {
		return
	}
	if relay := env.GetRelay(); relay != nil {
		m.relay(now, r, relay)
		return
	}
	if l := m.links.byID[r.from]; l != nil && env.Reply {
		if r.via == 0 {
			l.askedAt = time.Time{}
		} else {
			l.via, l.viaAt = r.via, now
		}
	}
	m.retrace(r, func() { m.dispatch(now, r, env) })
}

func (m *Machine) retrace(r route, handle func()) {
	m.links.answering = r
	handle()
	m.links.answering = route{}
}

func (m *Machine) dispatch(now time.Time, r route, env *wire.Envelope) {
	switch {
	case env.GetSync() != nil:
		m.receiveRecord(now, r.from, env.GetSync().Record)
	case env.Cluster != m.record.GetCluster() || env.Epoch != m.record.GetEpoch():
		// One of the two is behind, and must have the other's record first.
		m.Sync(now, r.from)
	case m.founder != nil:
		if f := env.GetFounding(); f != nil {
			m.founder.Receive(now, r.from, f)
		}
	case env.GetRaft() != nil:
		m.receiveRaft(now, r, env.GetRaft())
	case env.GetRequest() != nil:
		m.receiveRequest(now, r, env.GetRequest())
	case env.GetAnswer() != nil:
		m.receiveAnswer(now, env.GetAnswer())
	case env.GetLockCalls() != nil:
		m.receiveLockCalls(r, env.GetLockCalls())
	case env.GetLockResults() != nil:
		m.receiveLockResults(now, env.GetLockResults().Results)
	case env.GetLockNews() != nil:
		m.receiveLockNews(now, env.GetLockNews())
	case env.GetRecovery() != nil:
		m.receiveRecovery(now, r.from, env.GetRecovery())
	}
}

// relay takes a message one hop further, and never more.
func (m *Machine) relay(now time.Time, r route, relay *wire.Relay) {
	switch {
	case r.via != 0:
	case relay.To == 0:
		m.receive(now, route{from: relay.From, via: r.from}, relay.Envelope)
	case relay.To != m.cfg.ID && m.peer(relay.To) != nil:
		m.emit(relay.To, m.wrap(&wire.Relay{From: r.from, Envelope: relay.Envelope}))
	}
}

// send queues a message. One that wants an answer also goes through relays,
// once the direct path has been silent for a while.
func (m *Machine) send(now time.Time, to uint64, env *wire.Envelope, wantsAnswer bool) {
	back := m.links.answering
	env.Reply = back.from == to
	body := m.seal(env)
	if env.Reply && back.via != 0 {
		m.emit(back.via, m.wrap(&wire.Relay{To: to, Envelope: body}))
		return
	}
	m.emit(to, body)
	if !wantsAnswer || m.peer(to) == nil {
		return
	}
	l := m.links.byID[to]
	if l == nil {
		l = &link{}
		m.links.byID[to] = l
	}
	if l.askedAt.IsZero() {
		l.askedAt = now
	}
	if m.silent(now, l) && !m.peer(to).gone() {
		wrapped := m.wrap(&wire.Relay{To: to, Envelope: body})
		for _, via := range m.relays(now, to, l) {
			m.emit(via, wrapped)
		}
	}
}

// sendBack answers a request later, by the way it came. It may be this member's own.
func (m *Machine) sendBack(now time.Time, to route, env *wire.Envelope) {
	if to.from == m.cfg.ID {
		env.Cluster, env.Epoch = m.record.Cluster, m.record.Epoch
		m.dispatch(now, to, env)
		return
	}
	m.retrace(to, func() { m.send(now, to.from, env, false) })
}

func (m *Machine) silent(now time.Time, l *link) bool {
	return l != nil && !l.askedAt.IsZero() && now.Sub(l.askedAt) > m.cfg.Lease/4
}

// relayedBy returns the relay that a member is reached through, or zero.
func (m *Machine) relayedBy(now time.Time, id uint64) uint64 {
	if l := m.links.byID[id]; m.silent(now, l) && now.Sub(l.viaAt) < m.cfg.Lease/2 {
		return l.via
	}
	return 0
}

// relays returns the one that works, or else all worth trying: the other seats
// and one member at random.
func (m *Machine) relays(now time.Time, to uint64, l *link) []uint64 {
	if m.relayedBy(now, to) != 0 {
		return []uint64{l.via}
	}
	var ids []uint64
	for _, s := range m.record.GetSeats() {
		ids = append(ids, s.Seat.Id)
	}
	if all := m.peers.all(); len(all) > len(ids) {
		if id := all[m.rand.IntN(len(all))].ID; !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	ids = slices.DeleteFunc(ids, func(id uint64) bool { return id == to || id == m.cfg.ID || !m.peer(id).alive() })
	// A leader may call on a dead host for days, so it tries one at a time.
	if len(ids) > 1 && m.reign != nil && !m.peer(to).alive() && now.Sub(l.askedAt) > 4*m.cfg.Lease {
		return []uint64{ids[m.rand.IntN(len(ids))]}
	}
	return ids
}

func (m *Machine) wrap(r *wire.Relay) []byte {
	return m.seal(&wire.Envelope{Body: &wire.Envelope_Relay{Relay: r}})
}

func (m *Machine) seal(env *wire.Envelope) []byte {
	env.Version, env.Cluster, env.Epoch = wireVersion, m.record.GetCluster(), m.record.GetEpoch()
	return disk.Marshal(env)
}

func (m *Machine) emit(to uint64, body []byte) {
	m.fx.Messages = append(m.fx.Messages, Message{To: to, Body: body})
}
