package leader

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/leader/internal/upkeep"
)

// The causes in Peer.Down that leader tells apart.
const (
	downUnreachable = "unreachable"
	downLeft        = "left"
)

type peer struct {
	Peer
	downSince time.Time
}

func (p *peer) alive() bool { return p != nil && p.Down == "" }

// gone reports whether the process is known to have ended or hung. One that is
// merely unreachable from here may still be heard through a relay.
func (p *peer) gone() bool { return p != nil && p.Down != "" && p.Down != downUnreachable }

func (p *peer) mayLead() bool { return p.alive() && p.Ready && p.Priority > 0 }

func (p *peer) member(eligible map[string]string) upkeep.Member {
	m := upkeep.Member{
		ID: p.ID, Name: p.Name, Zone: p.Zone, Machine: p.Machine, Priority: p.Priority,
		Alive: p.alive(), Eligible: !p.NoVote, NotReady: !p.Ready,
	}
	for k, want := range eligible {
		if got, ok := p.Tags[k]; !ok || got != want {
			m.Eligible = false
		}
	}
	return m
}

type peerSet struct {
	byID   map[uint64]*peer
	sorted []*peer
}

// all lists the peers in order of ID.
func (s *peerSet) all() []*peer {
	if s.sorted == nil {
		s.sorted = slices.SortedFunc(maps.Values(s.byID), func(a, b *peer) int { return cmp.Compare(a.ID, b.ID) })
	}
	return s.sorted
}

// named returns the member that has a name, preferring a live one.
func (s *peerSet) named(name string) (found *peer) {
	for _, p := range s.all() {
		if p.Name == name && !found.alive() {
			found = p
		}
	}
	return found
}

func (m *Machine) peer(id uint64) *peer { return m.peers.byID[id] }

func (m *Machine) boot(id uint64) uint64 {
	if p := m.peer(id); p != nil {
		return p.Boot
	}
	return 0
}

// SetPeer adds or updates one member, which may be this one.
func (m *Machine) SetPeer(now time.Time, next Peer) {
	if next.ID == 0 {
		return
	}
	next.Name, next.Zone, next.Down = text(next.Name), text(next.Zone), text(next.Down)
	p := m.peer(next.ID)
	wasAlive, restarted := p.alive(), p != nil && p.Boot != next.Boot
	if p == nil {
		p = &peer{downSince: now}
		m.peers.byID[next.ID], m.peers.sorted = p, nil
	}
	if wasAlive {
		p.downSince = now
	}
	p.Peer = next
	m.stale = m.stale || slices.ContainsFunc(m.state.Seats, func(s Seat) bool { return s.Name == p.Name })
	m.peerChanged(now, p.ID, restarted || wasAlive != p.alive())

	if m.reign == nil || p.ID == m.cfg.ID {
		return
	}
	if f := m.reign.followers[p.ID]; f != nil && restarted {
		f.restarted(now)
	}
	if p.alive() && (restarted || !wasAlive) {
		m.Sync(now, p.ID)
	}
}

// DropPeer forgets a member. Any seat that it has is left to upkeep.
func (m *Machine) DropPeer(now time.Time, id uint64) {
	delete(m.peers.byID, id)
	delete(m.links.byID, id)
	m.peers.sorted = nil
	m.peerChanged(now, id, true)
}

func (m *Machine) peerChanged(now time.Time, id uint64, cameOrWent bool) {
	m.stale = m.stale || id == m.cfg.ID || id == m.record.GetLeader() || seatIn(m.record, id) != nil
	// Upkeep looks at every member, so a burst of changes shares one look.
	if r := m.reign; r != nil && r.renewAt.Before(r.upkeepAt) {
		r.upkeepAt = r.renewAt
	}
	if m.founder != nil && cameOrWent {
		m.founder.Changed(now, id)
	}
}

// text makes a string fit for protobuf.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
