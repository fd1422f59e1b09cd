package swim

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/gossip/internal/task"
)

const (
	// compareEvery is how often Serf's member list is compared with the Directory's.
	compareEvery = 5 * time.Second
	// An exchange of Serf's state carries every member, so the gaps between
	// exchanges grow with the cluster and their traffic stays flat.
	repairGapPerMember   = 20 * time.Millisecond
	exchangeGapPerMember = 4 * time.Second
	minExchangeGap       = 30 * time.Second
	// About this many members call on one that Serf misses, in each round.
	repairCallers = 4
	// An exchange that takes over FailAfter is followed by a rest this many times as long.
	restPerExchange = 4
)

// exchangeQueue holds the addresses that answered a join and are due an exchange.
type exchangeQueue struct {
	mu    sync.Mutex
	addrs []netip.AddrPort
}

func (q *exchangeQueue) add(addr netip.AddrPort) {
	const limit = 4 // Gossip reaches the rest.
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.addrs) < limit && !slices.Contains(q.addrs, addr) {
		q.addrs = append(q.addrs, addr)
	}
}

func (q *exchangeQueue) take() (addrs []netip.AddrPort) {
	q.mu.Lock()
	defer q.mu.Unlock()
	addrs, q.addrs = q.addrs, nil
	return addrs
}

// ExchangeSoon asks for an exchange of state with an address, and does not wait.
func (s *Serf) ExchangeSoon(addr netip.AddrPort) {
	s.exchanges.add(addr)
	task.Signal(s.cfg.Wakeup)
}

// Exchange swaps state with one address. serf.Join would do the same under a
// mutex, so that one slow peer held up the rest.
func (s *Serf) Exchange(addr netip.AddrPort) error {
	_, err := s.serf.Memberlist().Join([]string{addr.String()})
	if err != nil {
		s.cfg.Log.Debug("exchange of state with Serf failed", "addr", addr, "err", err)
		return err
	}
	s.catchUp.end(s.serf)
	return nil
}

// keepInSync exchanges state for as long as Serf disagrees with the Directory.
// When a member moves, memberlist ignores its new address until SWIM has declared
// the old one dead. By then the gossip about the move has ended, and only another
// exchange brings it back.
func (s *Serf) keepInSync(ctx context.Context) {
	last, announced := time.Now(), false
	var restUntil time.Time
	for task.Pause(ctx, compareEvery, s.cfg.Wakeup) {
		s.tagCluster()
		catchingUp := s.catchUp.active()
		// An exchange is the dearest thing that one member can ask of another. If the
		// last was slow, its peer is overloaded, and another would keep it so. Unlike
		// gossip's respites, which spare one address each, this rest is from all peers.
		resting := time.Now().Before(restUntil) && s.serf.Memberlist().NumMembers() > 1
		var targets []netip.AddrPort
		if !resting {
			targets = s.exchanges.take()
		}
		if len(targets) == 0 && catchingUp {
			targets = pickOne(slices.AppendSeq(s.members.liveStock(), maps.Values(s.members.liveAgents())))
		} else if len(targets) == 0 && !resting {
			targets = s.due(time.Since(last))
		}
		exchanged := false
		for _, addr := range targets {
			// One exchange brings every member that its peer lists. A crowd has the same
			// few join addresses, and those would otherwise each serve the whole crowd.
			if !exchanged || !slices.Contains(slices.Collect(maps.Values(s.members.liveAgents())), addr) {
				last = time.Now()
				exchanged = s.Exchange(addr) == nil || exchanged // The disagreement, if it lasts, brings another.
				if took := time.Since(last); took > s.cfg.FailAfter {
					restUntil = time.Now().Add(min(restPerExchange*took, minExchangeGap))
				}
			}
		}
		if catchingUp { // Even if none worked: nothing is replayed then either.
			s.catchUp.end(s.serf)
		}
		announced = announced || s.announce()
	}
}

// announce joins once by serf.Join, which alone broadcasts the intent to join.
// Without it, the news of an earlier run's leave could outrank this run.
func (s *Serf) announce() bool {
	stock := pickOne(s.members.liveStock())
	if len(stock) == 0 {
		return false
	}
	_, err := s.serf.Join([]string{stock[0].String()}, false)
	return err == nil
}

func pickOne(addrs []netip.AddrPort) []netip.AddrPort {
	if len(addrs) == 0 {
		return nil
	}
	return []netip.AddrPort{addrs[rand.N(len(addrs))]}
}

// due picks the member to exchange state with, if it is time.
func (s *Serf) due(sinceLast time.Duration) []netip.AddrPort {
	size := time.Duration(s.serf.NumNodes())
	if sinceLast < compareEvery+size*repairGapPerMember {
		return nil
	}
	known, live, inSerf := s.cfg.Directory.Agents(), s.members.liveStock(), s.members.liveAgents()
	var missing []netip.AddrPort
	for _, k := range known {
		if k.Live && inSerf[k.ID] != k.Addr {
			missing = append(missing, k.Addr)
		} else if k.Live {
			live = append(live, k.Addr)
		}
	}
	// Most members miss the same one, often because it is overloaded. So only a few
	// call on it. The others ask anybody, who may have had the news by now.
	if len(missing) > 0 && rand.N(len(missing)+len(live)) < repairCallers*len(missing) {
		return pickOne(missing)
	}
	disagrees := len(missing) > 0 && !s.cfg.Network.Slow()
	if !disagrees && sinceLast < max(minExchangeGap, size*exchangeGapPerMember) {
		return nil
	}
	return pickOne(live)
}
