package gossip

import (
	"context"
	"fmt"
	"log"
	"maps"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/serf/serf"
	"golang.org/x/time/rate"
)

const (
	// identityTag tells a muster agent from a stock Serf agent.
	identityTag = "muster"
	never       = 100 * 365 * 24 * time.Hour
)

// swim runs Serf, which spreads membership to and from stock Serf agents and
// is the backstop for the detector.
type swim struct {
	n      *Node
	serf   *serf.Serf
	config *serf.Config
	wakeup chan struct{}
	// turn lets one caller at a time change Serf. It is no mutex, because
	// waiting on one would stop a simulation's clock.
	turn chan struct{}
	// userTags and tagged, the cluster that the identity tag names, go with the turn.
	userTags map[string]string
	tagged   uint64

	messages *rate.Limiter
	// eventFloor is the Lamport time of the first user event that is news to
	// this run. It is the highest there is from firstMet until caughtUp.
	eventFloor atomic.Uint64
	firstMet   sync.Once
	caughtUp   chan struct{}

	guestsMoved chan struct{}
	// namesake is where Serf lists a stock agent with this member's name.
	namesake atomic.Pointer[netip.AddrPort]

	mu     sync.Mutex
	guests map[string]Guest
	// agreed holds the muster agents that Serf lists as alive.
	agreed map[uint64]netip.AddrPort
	// pending are addresses that answered a join and are due an exchange.
	pending []netip.AddrPort
}

func newSwim(n *Node) *swim {
	return &swim{
		n: n, wakeup: make(chan struct{}, 1), turn: make(chan struct{}, 1), userTags: n.cfg.Tags,
		messages: rate.NewLimiter(messagesPerSecond, messageBurst), caughtUp: make(chan struct{}), guestsMoved: make(chan struct{}, 1),
		guests: map[string]Guest{}, agreed: map[uint64]netip.AddrPort{},
	}
}

func (s *swim) takeTurn() (end func()) {
	s.turn <- struct{}{}
	return func() { <-s.turn }
}

func (s *swim) start() (stop func(), err error) {
	events := make(chan serf.Event, 64)
	logger := log.New(swimLog{s.n}, "", 0)
	c := serf.DefaultConfig()
	s.config = c
	c.NodeName, c.Tags, c.EventCh, c.Merge = s.n.cfg.Name, s.tags(), events, s
	c.Logger, c.LogOutput = logger, nil
	// Its vote would shut down whichever agent lost; the joiner refuses the second.
	c.EnableNameConflictResolution = false
	// It would merge with whoever has a failed member's address now.
	c.ReconnectInterval = never
	c.ReconnectTimeoutOverride = s
	c.EventBuffer = eventBuffer
	// As in Serf's own agent, for the events whose senders ask for it.
	c.UserCoalescePeriod, c.UserQuiescentPeriod = 3*time.Second, time.Second
	// A change only waits this long, and then fails. Its broadcast stays queued.
	c.BroadcastTimeout = time.Millisecond
	c.LeavePropagateDelay = 0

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
				s.handle(e)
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
		defer s.takeTurn()()  // A leave in progress would panic.
		_ = s.serf.Shutdown() // It fails only if the transport does, which this one cannot.
		close(done)
		drain.Wait()
	}, nil
}

func (s *swim) tags() map[string]string {
	s.tagged = s.n.cluster.Load()
	tags := map[string]string{identityTag: identityOf(s.n.cfg.Self, s.tagged)}
	maps.Copy(tags, s.userTags)
	return tags
}

// SetTags replaces the tags that Serf spreads. The caller has checked their size.
func (n *Node) SetTags(ctx context.Context, tags map[string]string) error {
	if err := n.awaitRunning(ctx); err != nil {
		return err
	}
	s := n.swim
	defer s.takeTurn()()
	s.userTags = tags
	_ = s.serf.SetTags(s.tags()) // See BroadcastTimeout.
	return nil
}

func (s *swim) tagCluster() {
	defer s.takeTurn()()
	if s.tagged != s.n.cluster.Load() {
		_ = s.serf.SetTags(s.tags()) // See BroadcastTimeout.
	}
}

func identityOf(p Peer, cluster uint64) string { return fmt.Sprintf("%x %x %x", p.ID, p.Boot, cluster) }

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
		if fields[i], err = strconv.ParseUint(field, 16, 64); err != nil || fields[0] == 0 {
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
	for _, m := range members {
		if m.Name != s.n.cfg.Name {
			s.beginCatchUp()
		} else if p, _ := identify(m); p.ID == 0 && p.Addr != s.n.cfg.Self.Addr {
			s.namesake.Store(&p.Addr)
		}
	}
	return nil
}

func (s *swim) handle(e serf.Event) {
	switch e := e.(type) {
	case serf.MemberEvent:
		s.note(e)
	case serf.UserEvent:
		s.hear(e)
	case *serf.Query:
		s.n.cfg.Owner.Hear(Message{Name: e.Name, LTime: uint64(e.LTime), Payload: e.Payload, Respond: e.Respond, Deadline: e.Deadline()})
	}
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
			signal(s.guestsMoved)
		}
		if alive && (p.ID == 0 || s.catchingUp()) {
			s.wake()
		}
		if p.ID != 0 && e.Type != serf.EventMemberReap {
			s.n.cfg.Owner.Sighted(p, alive)
		}
	}
}
