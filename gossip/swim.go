package gossip

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/serf/serf"
)

const (
	// identityTag tells a muster agent from a stock Serf agent.
	identityTag = "muster"
	// agreeEvery is how often Serf's member list is compared with the Owner's.
	agreeEvery = 5 * time.Second
	// An exchange of Serf's state carries every member, so the gaps between
	// exchanges grow with the cluster and their traffic stays flat.
	repairGapPerMember   = 20 * time.Millisecond
	exchangeGapPerMember = 4 * time.Second
	minExchangeGap       = 30 * time.Second
	never                = 100 * 365 * 24 * time.Hour
)

// Guest is a stock Serf agent. SWIM's verdict on it is final.
type Guest struct {
	Name         string
	Addr         netip.AddrPort
	Tags         map[string]string
	Failed, Left bool
}

// swim runs Serf, which spreads membership to and from stock Serf agents and
// is the backstop for the detector.
type swim struct {
	n      *Node
	serf   *serf.Serf
	wakeup chan struct{}
	// tagged is the cluster that this member's tag names. keepAgreed owns it.
	tagged uint64

	mu     sync.Mutex
	guests map[string]Guest
	// agreed holds the muster agents that Serf lists as alive.
	agreed map[uint64]netip.AddrPort
	// pending are addresses that answered a join and are due an exchange.
	pending []netip.AddrPort
}

func newSwim(n *Node) *swim {
	return &swim{n: n, wakeup: make(chan struct{}, 1), guests: map[string]Guest{}, agreed: map[uint64]netip.AddrPort{}}
}

// Guests lists the stock Serf agents in the cluster.
func (n *Node) Guests() []Guest {
	n.swim.mu.Lock()
	defer n.swim.mu.Unlock()
	return slices.Collect(maps.Values(n.swim.guests))
}

func (s *swim) start() (stop func(), err error) {
	events := make(chan serf.Event, 64)
	logger := log.New(swimLog{s.n}, "", 0)
	c := serf.DefaultConfig()
	c.NodeName, c.Tags, c.EventCh, c.Merge = s.n.cfg.Name, s.tags(), events, s
	c.Logger, c.LogOutput = logger, nil
	// Its vote would shut down whichever agent lost; the joiner refuses the second.
	c.EnableNameConflictResolution = false
	// It would merge with whoever has a failed member's address now.
	c.ReconnectInterval = never
	// Every exchange of state carries the whole buffer.
	c.EventBuffer = 64
	// SetTags only waits this long. Its broadcast stays queued.
	c.BroadcastTimeout = time.Millisecond

	m := c.MemberlistConfig
	m.Transport, m.Label, m.Keyring, m.Logger = s.n.transport, s.n.cfg.Label, s.n.keyring, logger
	m.PushPullInterval = 0 // keepAgreed does it, at a rate that follows the cluster's size.
	m.DeadNodeReclaimTime = time.Nanosecond
	m.EnableCompression = false
	m.UDPBufferSize = maxDatagram

	// Serf sends on events with its locks held, from inside Create onwards.
	done := make(chan struct{})
	var drain sync.WaitGroup
	drain.Go(func() {
		for {
			select {
			case e := <-events:
				if e, ok := e.(serf.MemberEvent); ok {
					s.note(e)
				}
			case <-done:
				return
			}
		}
	})
	if s.serf, err = serf.Create(c); err != nil {
		close(done)
		return nil, fmt.Errorf("start Serf: %w", err)
	}
	return func() {
		_ = s.serf.Shutdown() // It fails only if the transport does, which this one cannot.
		close(done)
		drain.Wait()
	}, nil
}

func (s *swim) tags() map[string]string {
	s.tagged = s.n.cluster.Load()
	tags := map[string]string{identityTag: fmt.Sprintf("%x %x %x", s.n.cfg.Self.ID, s.n.cfg.Self.Boot, s.tagged)}
	maps.Copy(tags, s.n.cfg.Tags)
	return tags
}

// identify reads the identity tag. The ID is zero for a stock Serf agent.
func identify(m *serf.Member) (p Peer, cluster uint64) {
	ip, _ := netip.AddrFromSlice(m.Addr)
	p.Addr = netip.AddrPortFrom(ip.Unmap(), m.Port)
	var fields [3]uint64
	rest := m.Tags[identityTag]
	for i := range fields {
		var field string
		var err error
		field, rest, _ = strings.Cut(rest, " ")
		if fields[i], err = strconv.ParseUint(field, 16, 64); err != nil {
			return p, 0
		}
	}
	p.ID, p.Boot = fields[0], fields[1]
	return p, fields[2]
}

// NotifyMerge keeps out the members of other clusters, whose gossip can arrive
// when an address changes hands.
func (s *swim) NotifyMerge(members []*serf.Member) error {
	ours := s.n.cluster.Load()
	for _, m := range members {
		if _, theirs := identify(m); ours != 0 && theirs != 0 && theirs != ours {
			return otherCluster(theirs, ours)
		}
	}
	return nil
}

func (s *swim) note(e serf.MemberEvent) {
	for _, m := range e.Members {
		if m.Name == s.n.cfg.Name {
			continue
		}
		p, _ := identify(&m)
		alive := m.Status == serf.StatusAlive
		s.mu.Lock()
		_, wasGuest := s.guests[m.Name]
		delete(s.guests, m.Name)
		delete(s.agreed, p.ID)
		switch {
		case e.Type == serf.EventMemberReap:
		case p.ID == 0:
			s.guests[m.Name] = Guest{Name: m.Name, Addr: p.Addr, Tags: m.Tags, Failed: m.Status == serf.StatusFailed, Left: m.Status == serf.StatusLeft}
		case alive:
			s.agreed[p.ID] = p.Addr
		}
		s.mu.Unlock()
		if p.ID == 0 || wasGuest {
			s.n.cfg.Owner.GuestsChanged()
		}
		if p.ID != 0 && e.Type != serf.EventMemberReap {
			s.n.cfg.Owner.Sighted(p, alive)
		}
	}
}

func (s *swim) wake() { signal(s.wakeup) }

// meet asks for an exchange of state with an address that answered.
func (s *swim) meet(addr netip.AddrPort) {
	const maxPending = 4 // Gossip reaches the rest.
	s.mu.Lock()
	if len(s.pending) < maxPending && !slices.Contains(s.pending, addr) {
		s.pending = append(s.pending, addr)
	}
	s.mu.Unlock()
	s.wake()
}

// joinGuest joins through a stock Serf agent, and returns its name.
func (s *swim) joinGuest(addr netip.AddrPort) (string, error) {
	if err := s.exchange(addr); err != nil {
		return "", errors.New("what answers there is neither muster nor a Serf agent with this member's key")
	}
	for _, m := range s.serf.Members() {
		if p, _ := identify(&m); p.Addr == addr {
			return m.Name, nil
		}
	}
	return addr.String(), nil
}

// exchange swaps state with one address. Serf.Join would do the same under a
// mutex, so that one slow peer held up the rest.
func (s *swim) exchange(addr netip.AddrPort) error {
	_, err := s.serf.Memberlist().Join([]string{addr.String()})
	if err != nil {
		s.n.log.Debug("exchange of state with Serf failed", "addr", addr, "err", err)
	}
	return err
}

// keepAgreed exchanges state for as long as Serf disagrees with the Owner: Serf
// ignores a member's new address until SWIM has declared the old one dead.
func (s *swim) keepAgreed(ctx context.Context) {
	last := time.Now()
	for pause(ctx, agreeEvery, s.wakeup) {
		if s.tagged != s.n.cluster.Load() {
			_ = s.serf.SetTags(s.tags()) // See BroadcastTimeout.
		}
		s.mu.Lock()
		targets := s.pending
		s.pending = nil
		s.mu.Unlock()
		if len(targets) == 0 {
			targets = s.due(time.Since(last))
		}
		for _, addr := range targets {
			last = time.Now()
			_ = s.exchange(addr) // The disagreement, if it lasts, brings another.
		}
	}
}

// due picks the member to exchange state with, if it is time.
func (s *swim) due(sinceLast time.Duration) []netip.AddrPort {
	size := time.Duration(s.serf.NumNodes())
	if sinceLast < agreeEvery+size*repairGapPerMember {
		return nil
	}
	known := s.n.cfg.Owner.Known()
	var live, missing []netip.AddrPort
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range known {
		if k.Live && s.agreed[k.ID] != k.Addr {
			missing = append(missing, k.Addr)
		} else if k.Live {
			live = append(live, k.Addr)
		}
	}
	if len(missing) > 0 {
		return []netip.AddrPort{missing[rand.N(len(missing))]}
	}
	if sinceLast < max(minExchangeGap, size*exchangeGapPerMember) {
		return nil
	}
	for _, g := range s.guests {
		if !g.Failed && !g.Left {
			live = append(live, g.Addr)
		}
	}
	if len(live) == 0 {
		return nil
	}
	return []netip.AddrPort{live[rand.N(len(live))]}
}
