// Package notice is step 4 of detection. A notice takes a verdict, a new profile
// or a goodbye straight to every live member, and is sent again until each has
// acknowledged it. That takes one round trip, where gossip takes several rounds.
package notice

import (
	"slices"
	"time"

	"github.com/muster/muster/detector/internal/member"
	"github.com/muster/muster/detector/internal/outbox"
	"github.com/muster/muster/detector/internal/timing"
	"github.com/muster/muster/detector/internal/wire"
	"github.com/muster/muster/internal/alarm"
)

const (
	// A notice is sent again after 50, 100, 200 and 400 ms. The exchange of views
	// repairs what is still missing after that.
	maxSends = 5
	firstGap = 50 * time.Millisecond
	// goodbyeSends bounds how long a silent member can delay a stop.
	goodbyeSends = 3
	// verdictsPerNotice fills a datagram.
	verdictsPerNotice = 6
	// verdictGap gathers the verdicts of a mass failure. The first is not delayed.
	verdictGap = 10 * time.Millisecond
)

// Announcer holds the notices that are on their way.
type Announcer struct {
	clock   *timing.Clock
	members *member.Table
	out     *outbox.Outbox

	running []*notice
	lastID  uint64
	// verdicts wait until nextVerdicts, to share a notice.
	verdicts      []*wire.Verdict
	nextVerdicts  time.Time
	info, goodbye *notice
}

type notice struct {
	id          uint64
	body        []byte
	pending     map[uint64]bool
	sent, limit int
	due         time.Time
}

// New returns an Announcer with nothing to announce.
func New(clock *timing.Clock, members *member.Table, out *outbox.Outbox) *Announcer {
	return &Announcer{clock: clock, members: members, out: out}
}

// AnnounceInfo announces the local member's profile, in place of any earlier one.
func (a *Announcer) AnnounceInfo() {
	if a.info != nil {
		clear(a.info.pending)
	}
	a.info = a.start(&wire.Notice{Info: a.members.Self().Info()}, maxSends)
}

// AnnounceSuspicion tells every member that m has gone silent. It is sent only
// once, because a member that misses it still checks m when the verdict comes.
func (a *Announcer) AnnounceSuspicion(m *member.Entry) {
	body := outbox.Encode(&wire.Message{Kind: &wire.Message_Suspicion{Suspicion: &wire.Suspicion{Subject: m.ID, Boot: m.Boot}}})
	for _, to := range a.members.Ring() {
		if to != m && to != a.members.Self() {
			a.out.SendBody(to.Peer(), body)
		}
	}
}

// AnnounceGoodbye announces that the local member is going. Only the first call counts.
func (a *Announcer) AnnounceGoodbye(cause member.Cause) {
	if a.goodbye == nil {
		a.goodbye = a.start(&wire.Notice{Goodbye: wire.Cause(cause)}, goodbyeSends)
	}
}

// GoodbyeDone reports whether the goodbye has reached everyone that it can.
func (a *Announcer) GoodbyeDone() bool { return a.goodbye != nil && len(a.goodbye.pending) == 0 }

// OnGoodbye takes another member's goodbye. If both are stopping, the other may
// be gone before it hears this one's, so its acknowledgement is not waited for.
func (a *Announcer) OnGoodbye(from uint64) {
	if a.goodbye != nil {
		delete(a.goodbye.pending, from)
	}
}

// OnAck takes a member's acknowledgement of a notice.
func (a *Announcer) OnAck(from, id uint64) {
	for _, n := range a.running {
		if n.id == id {
			delete(n.pending, from)
		}
	}
}

// Tick takes new verdicts, sends what is due, and returns when it is next needed.
// Verdicts do not go to members that are suspect or accused. In a partition those
// are many, and none of them would answer.
func (a *Announcer) Tick(verdicts []*wire.Verdict, accused map[uint64]member.Cause) (next time.Time) {
	a.verdicts = append(a.verdicts, verdicts...)
	if len(a.verdicts) > 0 && a.clock.Now.Before(a.nextVerdicts) {
		next = a.nextVerdicts
	} else if len(a.verdicts) > 0 {
		for batch := range slices.Chunk(a.verdicts, verdictsPerNotice) {
			n := a.start(&wire.Notice{Verdicts: batch}, maxSends)
			for _, m := range a.members.Ring() {
				if m.Status == member.Suspect || accused[m.ID] != member.NoCause {
					delete(n.pending, m.ID)
				}
			}
		}
		a.verdicts, a.nextVerdicts = nil, a.clock.Now.Add(verdictGap)
	}
	a.running = slices.DeleteFunc(a.running, func(n *notice) bool {
		if len(n.pending) > 0 && a.clock.Reached(n.due) {
			a.send(n)
		}
		return len(n.pending) == 0
	})
	for _, n := range a.running {
		next = alarm.Earliest(next, n.due)
	}
	return next
}

func (a *Announcer) start(content *wire.Notice, limit int) *notice {
	a.lastID++
	content.Id = a.lastID
	n := &notice{id: content.Id, pending: make(map[uint64]bool, len(a.members.Ring())-1), limit: limit, due: a.clock.Now}
	n.body = outbox.Encode(&wire.Message{Kind: &wire.Message_Notice{Notice: content}})
	for _, m := range a.members.Ring() {
		if m != a.members.Self() {
			n.pending[m.ID] = true
		}
	}
	a.running = append(a.running, n)
	return n
}

func (a *Announcer) send(n *notice) {
	var rtt time.Duration
	sent := false
	for _, m := range a.members.Ring() {
		if n.pending[m.ID] && n.sent < n.limit {
			a.out.SendBody(m.Peer(), n.body)
			rtt, sent = max(rtt, m.RTT()), true
		}
	}
	if !sent {
		clear(n.pending)
	}
	n.due = a.clock.Now.Add(a.clock.Stretch(a.clock.Scale(firstGap)<<n.sent) + rtt)
	n.sent++
}
