// Package discovery pings members that may be new, restarted or back. An answer to
// a discovery probe is proof of life. Unlike in a check, silence changes nothing,
// so a false hint costs only a few pings.
package discovery

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/muster/muster/detector/internal/member"
	"github.com/muster/muster/detector/internal/outbox"
	"github.com/muster/muster/detector/internal/timing"
	"github.com/muster/muster/detector/internal/wire"
	"github.com/muster/muster/internal/alarm"
)

const (
	// The pings for a hint outlast the time that the transport takes to find UDP blocked.
	hintPings = 6
	pingGap   = 100 * time.Millisecond
	// slowestPingGap holds however busy the members are, since the ping may have been lost.
	slowestPingGap = 3 * time.Second
	// askAfter is how many pings go unanswered before the voucher is asked too.
	askAfter = 2
	// echoWait is how long the echo of the last ping is still believed.
	echoWait = timing.MaxRTT
	// nonceLife is when a probe that is started over and over takes a new nonce.
	nonceLife = 2 * echoWait
	// inquiryPings keeps "muster why" prompt for a member that is silent.
	inquiryPings = 3
)

// Inquiry says who reaches a member.
type Inquiry struct {
	Subject   uint64
	ReachedBy []uint64
}

// Prober runs the discovery probes, one at most for each member.
type Prober struct {
	clock   *timing.Clock
	members *member.Table
	out     *outbox.Outbox
	rand    *rand.Rand

	byID            map[uint64]*discoveryProbe
	queue, running  []*discoveryProbe
	next, nextStart time.Time
	inquiries       []Inquiry
	background
}

type discoveryProbe struct {
	to member.Peer
	// earlier is the nonce before the one drawn at renewed. Both are awaited.
	nonce, earlier uint64
	renewed        time.Time

	sent, limit int
	due         time.Time
	// voucher says that the member is alive, and lister is the neighbour whose view named it.
	voucher, lister uint64
	inquiry         *inquiry
}

type inquiry struct{ asked, reached []uint64 }

// New returns an idle Prober.
func New(clock *timing.Clock, members *member.Table, out *outbox.Outbox, rand *rand.Rand) *Prober {
	return &Prober{clock: clock, members: members, out: out, rand: rand, byID: map[uint64]*discoveryProbe{}}
}

// Hint takes word that a member is alive, and probes it if that is news. version
// and voucher are zero if they are not known.
func (d *Prober) Hint(to member.Peer, version, voucher uint64) {
	m := d.members.Get(to.ID)
	news := m == nil || m.Behind(to.Boot, version) || to.Boot == m.Boot && m.Status == member.Failed
	if !news || m == d.members.Self() {
		return
	}
	if p := d.start(to, hintPings); p != nil && voucher != 0 {
		p.voucher = voucher
	}
}

// Listed takes a member that another's view lists as live, as a hint.
func (d *Prober) Listed(ref *wire.Ref, lister uint64) {
	m := d.members.Get(ref.GetId())
	if m != nil && m.Status == member.Alive && !m.Behind(ref.GetBoot(), ref.GetVersion()) {
		return
	}
	if addr, err := netip.ParseAddrPort(ref.GetAddr()); err == nil {
		d.Hint(member.Peer{ID: ref.GetId(), Boot: ref.GetBoot(), Addr: addr}, ref.GetVersion(), cmp.Or(ref.GetVia(), lister))
		if p := d.byID[ref.GetId()]; p != nil && m == nil {
			p.lister = lister
		}
	}
}

// PingOnce gives a member one chance to show that it is alive.
func (d *Prober) PingOnce(m *member.Entry) { d.start(m.Peer(), 1) }

// start returns the member's probe, or nil if too many are under way.
func (d *Prober) start(to member.Peer, pings int) *discoveryProbe {
	p, now := d.byID[to.ID], d.clock.Now
	if p == nil {
		if len(d.byID) >= member.Max {
			return nil
		}
		nonce := d.rand.Uint64()
		p = &discoveryProbe{to: to, nonce: nonce, earlier: nonce, renewed: now, limit: pings}
		d.byID[to.ID], d.queue = p, append(d.queue, p)
		return p
	}
	if to.Boot >= p.to.Boot {
		p.to = to
	}
	if p.sent >= p.limit { // It was only waiting for a late echo.
		p.sent, p.limit, p.due, d.next = 0, pings, now, now
		// The probe of a failed member is started over for as long as it is listed. With
		// one nonce throughout, an echo that sat in a queue for a minute would revive it.
		// With one address throughout, a false hint of a move would hide it for ever.
		if now.Sub(p.renewed) > d.clock.Stretch(nonceLife) {
			p.to, p.earlier, p.nonce, p.renewed = to, p.nonce, d.rand.Uint64(), now
		}
	}
	p.limit = max(p.limit, pings)
	return p
}

// Tick sends what is due, and returns when it is next needed.
func (d *Prober) Tick() time.Time {
	d.heal()
	if now := d.clock.Now; len(d.queue) > 0 && !now.Before(d.nextStart) {
		n := min(len(d.queue), timing.StartBatch)
		for _, p := range d.queue[:n] {
			p.due = now
		}
		d.running, d.queue = append(d.running, d.queue[:n]...), d.queue[n:]
		d.next, d.nextStart = now, now.Add(timing.StartGap*time.Duration(n)/timing.StartBatch)
	}
	if d.clock.Reached(d.next) {
		d.next = time.Time{}
		d.running = slices.DeleteFunc(d.running, func(p *discoveryProbe) bool {
			if d.byID[p.to.ID] != p || d.clock.Reached(p.due) && !d.step(p) {
				return true
			}
			d.next = alarm.Earliest(d.next, p.due)
			return false
		})
	}
	if len(d.queue) > 0 {
		return alarm.Earliest(d.next, d.nextStart, d.nextHeal)
	}
	return alarm.Earliest(d.next, d.nextHeal)
}

// step reports whether the probe goes on.
func (d *Prober) step(p *discoveryProbe) bool {
	if p.sent >= p.limit {
		d.end(p)
		return false
	}
	d.out.Ping(p.to, p.nonce)
	if p.sent >= askAfter && p.voucher != 0 {
		d.out.Ask(p.voucher, &wire.Ask{Nonce: p.nonce, Subject: p.to.ID, WantsProof: true})
	}
	p.sent++
	// The lister may list the member on the word of a voucher that has since forgotten
	// it. Nobody would ever check such a member, unless the lister is asked for proof.
	if p.sent == p.limit && p.lister != p.voucher {
		d.out.Ask(p.lister, &wire.Ask{Nonce: p.nonce, Subject: p.to.ID, WantsProof: true})
	}
	gap := max(pingGap, d.clock.Scale(pingGap))
	p.due = d.clock.Now.Add(min(d.clock.Stretch(d.clock.Queued(gap, len(d.byID))), slowestPingGap))
	if p.inquiry != nil {
		p.due = d.clock.Now.Add(d.clock.Stretch(gap)) // A person waits for it.
		for _, id := range p.inquiry.asked {
			d.out.Ask(id, &wire.Ask{Nonce: p.nonce, Subject: p.to.ID})
		}
	} else if p.sent >= p.limit {
		p.due = d.clock.Now.Add(d.clock.Stretch(echoWait))
	}
	return true
}

func (d *Prober) end(p *discoveryProbe) {
	delete(d.byID, p.to.ID)
	if p.inquiry != nil {
		d.inquiries = append(d.inquiries, Inquiry{Subject: p.to.ID, ReachedBy: p.inquiry.reached})
	}
}

// Answered takes an answer that reached by, which is the local member or a
// witness, and reports whether it is proof of life.
func (d *Prober) Answered(id, nonce, by uint64) bool {
	p := d.byID[id]
	if p == nil || nonce != p.nonce && nonce != p.earlier {
		return false
	}
	q := p.inquiry
	if q == nil {
		d.end(p)
		return true
	}
	if !slices.Contains(q.reached, by) {
		q.reached = append(q.reached, by)
	}
	if len(q.reached) > len(q.asked) {
		d.end(p)
	}
	// An inquiry asks witnesses about healthy members too. One whose report merely
	// beats the member's own echo must not become its voucher.
	m := d.members.Get(id)
	return by == d.members.Self().ID || m != nil && m.Status == member.Failed
}

// Referred takes a witness's word that another member, the voucher, reaches id.
func (d *Prober) Referred(id, nonce, voucher uint64) {
	if p := d.byID[id]; p != nil && p.nonce == nonce && voucher != 0 && voucher != d.members.Self().ID {
		p.voucher = voucher
	}
}

// Inquire starts to find out who reaches a member. It reports whether that is a
// new inquiry, which then needs SetWitnesses.
func (d *Prober) Inquire(id uint64) bool {
	if m := d.members.Get(id); m != nil && m != d.members.Self() && m.Status != member.Left {
		if p := d.start(m.Peer(), inquiryPings); p != nil {
			return p.inquiry == nil
		}
	}
	d.inquiries = append(d.inquiries, Inquiry{Subject: id})
	return false
}

// SetWitnesses says whom a new inquiry asks, besides the member's voucher.
func (d *Prober) SetWitnesses(id uint64, witnesses []uint64) {
	if voucher := d.members.Get(id).Voucher; voucher != 0 && !slices.Contains(witnesses, voucher) {
		witnesses = append(witnesses, voucher)
	}
	d.byID[id].inquiry = &inquiry{asked: witnesses}
}

// TakeInquiries returns the inquiries that have ended since the last call.
func (d *Prober) TakeInquiries() (ended []Inquiry) {
	ended, d.inquiries = d.inquiries, nil
	return ended
}

// Meeting reports whether a member may be about to be listed. The probes of
// failed members do not count once they run, since those never end.
func (d *Prober) Meeting() bool {
	return len(d.queue) > 0 || slices.ContainsFunc(d.running, func(p *discoveryProbe) bool { return d.members.Get(p.to.ID) == nil })
}
