package gossip

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

const (
	// agreeEvery is how often Serf's member list is compared with the Owner's.
	agreeEvery = 5 * time.Second
	// An exchange of Serf's state carries every member, so the gaps between
	// exchanges grow with the cluster and their traffic stays flat.
	repairGapPerMember   = 20 * time.Millisecond
	exchangeGapPerMember = 4 * time.Second
	minExchangeGap       = 30 * time.Second
)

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

// exchange swaps state with one address. Serf.Join would do the same under a
// mutex, so that one slow peer held up the rest.
func (s *swim) exchange(addr netip.AddrPort) error {
	_, err := s.serf.Memberlist().Join([]string{addr.String()})
	if err != nil {
		s.n.log.Debug("exchange of state with Serf failed", "addr", addr, "err", err)
		return err
	}
	s.endCatchUp()
	return nil
}

// keepAgreed exchanges state for as long as Serf disagrees with the Owner: Serf
// ignores a member's new address until SWIM has declared the old one dead.
func (s *swim) keepAgreed(ctx context.Context) {
	last, announced := time.Now(), false
	for pause(ctx, agreeEvery, s.wakeup) {
		s.tagCluster()
		catchingUp := s.catchingUp()
		s.mu.Lock()
		targets := s.pending
		s.pending = nil
		s.mu.Unlock()
		if len(targets) == 0 && catchingUp {
			targets = s.anyLive()
		} else if len(targets) == 0 {
			targets = s.due(time.Since(last))
		}
		for _, addr := range targets {
			last = time.Now()
			_ = s.exchange(addr) // The disagreement, if it lasts, brings another.
		}
		if catchingUp { // Even if none worked: nothing is replayed then either.
			s.endCatchUp()
		}
		announced = announced || s.announce()
	}
}

// anyLive picks a member that Serf lists as alive, if there is one.
func (s *swim) anyLive() []netip.AddrPort {
	guests := s.n.liveGuests()
	s.mu.Lock()
	defer s.mu.Unlock()
	return pickOne(slices.AppendSeq(guests, maps.Values(s.agreed)))
}

func pickOne(addrs []netip.AddrPort) []netip.AddrPort {
	if len(addrs) == 0 {
		return nil
	}
	return []netip.AddrPort{addrs[rand.N(len(addrs))]}
}

// due picks the member to exchange state with, if it is time.
func (s *swim) due(sinceLast time.Duration) []netip.AddrPort {
	size := time.Duration(s.serf.NumNodes())
	if sinceLast < agreeEvery+size*repairGapPerMember {
		return nil
	}
	known, live := s.n.cfg.Owner.Known(), s.n.liveGuests()
	var missing []netip.AddrPort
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
		return pickOne(missing)
	}
	if sinceLast < max(minExchangeGap, size*exchangeGapPerMember) {
		return nil
	}
	return pickOne(live)
}
