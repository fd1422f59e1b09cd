// Package views repairs what notices missed. A view is one member's list of the
// live members. Neighbours whose digests stay apart exchange their views.
package views

import (
	"math/rand/v2"
	"time"

	"github.com/muster/muster/detector/internal/member"
	"github.com/muster/muster/detector/internal/outbox"
	"github.com/muster/muster/detector/internal/timing"
	"github.com/muster/muster/detector/internal/wire"
	"github.com/muster/muster/internal/alarm"
)

const (
	// The gap between exchanges doubles while they change nothing.
	minGap = 400 * time.Millisecond
	maxGap = 10 * time.Second
	// A change brings the gap back down, but only to this much for each live member.
	gapPerMember = 40 * time.Millisecond
	// While members keep coming and going, views are exchanged this often.
	churnGap       = time.Second
	churnPerMember = 2 * time.Millisecond
	// About this many members tell one that is back of the goodbyes that it missed.
	goodbyeTellers = 8
)

// Difference follows the gap between the local digest and one neighbour's.
type Difference struct {
	ours, theirs      uint64
	since, sent, next time.Time
	gap               time.Duration
}

// Compare takes the digests at a beat, and reports whether to exchange views now.
// Digests that are still moving most often mean news in flight, which needs no
// repair. So it waits until both stand still, or until they have differed for long.
// A view costs a stream, so a member that is short of CPU sends them less often.
func (d *Difference) Compare(clock *timing.Clock, ours, theirs uint64, liveMembers int) bool {
	now := clock.Now
	if ours == theirs {
		*d = Difference{}
		return false
	}
	if d.since.IsZero() {
		d.since = now
	}
	steady := d.ours == ours && d.theirs == theirs
	if !steady {
		// A change is a reason to try sooner. But while a crowd waits for its slowest
		// members, digests keep changing and views repair nothing. The longer the view,
		// the less a change therefore takes back of the gap.
		d.ours, d.theirs, d.gap = ours, theirs, max(minGap, min(d.gap, time.Duration(liveMembers)*gapPerMember))
		d.next = alarm.Earliest(d.next, now.Add(clock.Stretch(d.gap)))
	}
	overdue := now.Sub(d.since) > churnGap+time.Duration(liveMembers)*churnPerMember
	due := (steady || overdue) && (d.sent.IsZero() || !now.Before(d.next))
	if due {
		d.since, d.sent, d.next, d.gap = now, now, now.Add(min(clock.Stretch(d.gap), maxGap)), min(2*d.gap, maxGap)
	}
	return due
}

// Exchange writes the messages that carry views.
type Exchange struct {
	clock   *timing.Clock
	members *member.Table
	out     *outbox.Outbox
	rand    *rand.Rand
}

// New returns an Exchange that describes members.
func New(clock *timing.Clock, members *member.Table, out *outbox.Outbox, rand *rand.Rand) *Exchange {
	return &Exchange{clock, members, out, rand}
}

// Start sends the whole local view.
func (e *Exchange) Start(to member.Peer) { e.send(to, &wire.View{Live: e.liveExcept(nil)}) }

// Answer replies to a view with what its sender lacks: the live members that it
// does not list or has old info on, and the verdicts on those that are gone.
func (e *Exchange) Answer(to member.Peer, theirs []*wire.Ref) {
	reply := &wire.View{Reply: true}
	current := make(map[uint64]bool, min(len(theirs), len(e.members.Ring())))
	for _, ref := range theirs {
		switch m := e.members.Get(ref.GetId()); {
		case m == nil || ref.GetBoot() > m.Boot:
		case m.Status == member.Failed || m.Status == member.Left:
			reply.Gone = append(reply.Gone, m.Verdict(e.clock.Now, m.Cause, m.Evidence))
		default:
			current[m.ID] = ref.GetBoot() == m.Boot && ref.GetVersion() >= m.Version
		}
	}
	reply.Live = e.liveExcept(current)
	e.send(to, reply)
}

// SendGoodbye tells a member that asks about m that m said goodbye.
func (e *Exchange) SendGoodbye(to member.Peer, m *member.Entry) {
	e.send(to, &wire.View{Reply: true, Gone: []*wire.Verdict{m.Verdict(e.clock.Now, m.Cause, nil)}})
}

// SendMissedGoodbyes tells a member that was out of reach who has left since. It
// lists them as failed, and would for ever, because digests cover only the live.
func (e *Exchange) SendMissedGoodbyes(to member.Peer, since time.Time) {
	if e.rand.IntN(len(e.members.Ring())) >= goodbyeTellers {
		return
	}
	v := &wire.View{Reply: true}
	for _, id := range e.members.IDs() {
		if m := e.members.Get(id); m.Status == member.Left && len(m.Evidence) > 0 && m.Evidence[0].At.After(since.Add(-e.clock.AloneTime)) {
			v.Gone = append(v.Gone, m.Verdict(e.clock.Now, m.Cause, nil))
		}
	}
	e.send(to, v)
}

func (e *Exchange) liveExcept(known map[uint64]bool) (refs []*wire.Ref) {
	for _, m := range e.members.Ring() {
		if !known[m.ID] {
			refs = append(refs, &wire.Ref{Id: m.ID, Boot: m.Boot, Version: m.Version, Addr: m.Addr.String(), Via: m.Voucher})
		}
	}
	return refs
}

func (e *Exchange) send(to member.Peer, v *wire.View) {
	if len(v.Live)+len(v.Gone) > 0 {
		e.out.Send(to, &wire.Message{Kind: &wire.Message_View{View: v}})
	}
}
