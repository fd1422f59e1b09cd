// Package watch is step 1 of detection. The local member watches the member on
// either side of it in the ring, through an idle connection and through beats.
// They watch it in turn, so one beat each way serves both. Watching judges
// nobody: it only says whose connection has closed and whose beats are overdue.
package watch

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/detector/internal/health"
	"github.com/muster/muster/detector/internal/member"
	"github.com/muster/muster/detector/internal/outbox"
	"github.com/muster/muster/detector/internal/timing"
	"github.com/muster/muster/detector/internal/views"
	"github.com/muster/muster/detector/internal/wire"
	"github.com/muster/muster/internal/alarm"
)

const (
	// maxSubscribers bounds the members that get beats without being neighbours.
	// Any more fall back on pings.
	maxSubscribers = 16
	maxRedialGap   = 8 * time.Second
)

// Watcher is the local member's place in the ring.
type Watcher struct {
	clock   *timing.Clock
	members *member.Table
	out     *outbox.Outbox

	neighbours []*Neighbour
	// chosenAt is the table's RingEdits when the neighbours were chosen.
	chosenAt uint64
	// subscribers watch this member because their ring differs from its own. If they
	// got no beats they would suspect it. Each gets them until the time given.
	subscribers map[uint64]time.Time
	// A round of beats starts at nextBeat. The successor in the ring gets its beat at
	// lateBeat, half a period later. If this member goes silent, one of its two
	// watchers has then waited half a period already, at no cost in traffic.
	nextBeat, lateBeat time.Time
	successor          *member.Entry
	seq                uint32
	lastLoss           time.Time
	leaderVersion      uint64
}

// Neighbour is a member that is being watched. Other parts only read it.
type Neighbour struct {
	Member *member.Entry
	// QuietSince is the last proof that it is alive and hears this member.
	QuietSince time.Time
	began      time.Time

	link uint64
	// answered means that the process answered on link, so its closing is news.
	answered  bool
	redialAt  time.Time
	redialGap time.Duration

	lastBeat time.Time
	// digest is of its view, and sentDigest of this member's in the last beat to it.
	digest, sentDigest uint64
	loss               health.LossMeter
	difference         views.Difference
}

func newNeighbour(now time.Time, m *member.Entry) *Neighbour {
	return &Neighbour{Member: m, began: now, QuietSince: now, redialAt: now}
}

// New returns a Watcher with no neighbours yet.
func New(clock *timing.Clock, members *member.Table, out *outbox.Outbox, firstBeat time.Time) *Watcher {
	return &Watcher{clock: clock, members: members, out: out, nextBeat: firstBeat, subscribers: map[uint64]time.Time{}}
}

// SetLeaderVersion sets the value that beats carry for the election layer.
func (w *Watcher) SetLeaderVersion(v uint64) { w.leaderVersion = v }

// Neighbours returns at most two.
func (w *Watcher) Neighbours() []*Neighbour { return w.neighbours }

// NextBeat is when Beat is next needed.
func (w *Watcher) NextBeat() time.Time { return alarm.Earliest(w.nextBeat, w.lateBeat) }

// RingChanged reports whether Connect may choose other neighbours.
func (w *Watcher) RingChanged() bool { return w.chosenAt != w.members.RingEdits() }

// Connect keeps the neighbours in step with the ring, and a link open to each.
func (w *Watcher) Connect() {
	if w.RingChanged() {
		w.chooseNeighbours()
	}
	for _, n := range w.neighbours {
		if n.link == 0 && w.clock.Reached(n.redialAt) {
			n.link, n.answered = w.out.Dial(n.Member.Peer()), false
		}
	}
}

func (w *Watcher) chooseNeighbours() {
	w.chosenAt = w.members.RingEdits()
	wanted := []*member.Entry{w.nextInRing(-1), w.nextInRing(1)}
	w.successor = wanted[1]
	w.neighbours = slices.DeleteFunc(w.neighbours, func(n *Neighbour) bool {
		if slices.Contains(wanted, n.Member) {
			return false
		}
		w.out.HangUp(n.link)
		return true
	})
	for _, m := range wanted {
		if m != nil && w.find(m) == nil {
			n := newNeighbour(w.clock.Now, m)
			w.neighbours = append(w.neighbours, n)
			w.sendBeat(m, n)
		}
	}
}

// nextInRing passes over stalled members. They can watch nobody, so the member
// beyond one would otherwise have a watcher too few.
func (w *Watcher) nextInRing(step int) *member.Entry {
	ring, at := w.members.Ring(), w.members.Position(w.members.Self().ID)
	for range len(ring) - 1 {
		if at = (at + step + len(ring)) % len(ring); ring[at].Cause != member.Stalled {
			return ring[at]
		}
	}
	return nil
}

func (w *Watcher) find(m *member.Entry) *Neighbour {
	for _, n := range w.neighbours {
		if n.Member == m {
			return n
		}
	}
	return nil
}

// Beat sends the beats that are due, and reports whether it began a new round.
func (w *Watcher) Beat() bool {
	if w.clock.Reached(w.lateBeat) {
		w.lateBeat = time.Time{}
		if n := w.find(w.successor); n != nil {
			w.sendBeat(n.Member, n)
		}
	}
	if !w.clock.Reached(w.nextBeat) {
		return false
	}
	w.seq++
	w.nextBeat, w.lateBeat = w.clock.Now.Add(w.clock.BeatGap), w.clock.Now.Add(w.clock.BeatGap/2)
	for _, n := range w.neighbours {
		// A new view is not kept from the successor for half a period, since a fresh
		// cluster is founded only once neighbours know that their views agree.
		if n.Member != w.successor || n.sentDigest != w.members.Digest() {
			w.sendBeat(n.Member, n)
		}
	}
	if len(w.subscribers) > 0 { // Sorting allocates, even when there is nothing to sort.
		for _, id := range slices.Sorted(maps.Keys(w.subscribers)) {
			if m := w.members.Get(id); m == nil || w.find(m) != nil || w.clock.Reached(w.subscribers[id]) {
				delete(w.subscribers, id)
			} else {
				w.sendBeat(m, nil)
			}
		}
	}
	return true
}

// sendBeat sends one beat. n is nil for a subscriber.
func (w *Watcher) sendBeat(m *member.Entry, n *Neighbour) {
	b := &wire.Beat{Seq: w.seq, Digest: w.members.Digest(), LeaderVersion: w.leaderVersion, ToSubscriber: n == nil}
	b.OneWay = n != nil && w.clock.Now.Sub(timing.Later(m.Heard, n.began)) > w.clock.Stretch(w.clock.For(m.Timings).SuspectAfter)+m.RTT()
	if n != nil {
		n.sentDigest = b.Digest
	}
	w.out.Send(m.Peer(), &wire.Message{Kind: &wire.Message_Beat{Beat: b}})
}

// OnBeat takes a beat from a live member. It reports whether the sender's leader
// record differs from the local one, and whether it is time to exchange views.
func (w *Watcher) OnBeat(m *member.Entry, b *wire.Beat, streamed bool) (leaderDiffers, viewDiffers bool) {
	leaderDiffers = b.GetLeaderVersion() != w.leaderVersion
	n := w.find(m)
	if n == nil {
		// If a beat to a subscriber asked for beats back, the two would never stop.
		if !b.GetToSubscriber() {
			w.subscribe(m)
		}
		return leaderDiffers, false
	}
	// A host that sends but receives nothing is of no use, yet its beats would keep
	// it alive for ever. So it says when it hears nothing, and those beats do not count.
	if !b.GetOneWay() {
		n.QuietSince = w.clock.Now
	}
	n.lastBeat, n.digest = w.clock.Now, b.GetDigest()
	if !streamed && n.loss.Add(b.GetSeq()) {
		w.lastLoss = w.clock.Now
	}
	return leaderDiffers, n.difference.Compare(w.clock, w.members.Digest(), n.digest, len(w.members.Ring()))
}

func (w *Watcher) subscribe(m *member.Entry) {
	_, known := w.subscribers[m.ID]
	if known || len(w.subscribers) < maxSubscribers {
		w.subscribers[m.ID] = w.clock.Now.Add(2 * w.clock.For(m.Timings).SuspectAfter)
		if !known {
			w.sendBeat(m, nil)
		}
	}
}

// NoteAlive takes proof of life. A neighbour that has restarted is watched afresh,
// so that the closing of the link to its old process is not held against the new one.
func (w *Watcher) NoteAlive(m *member.Entry, restarted bool) {
	if n := w.find(m); n != nil && restarted {
		w.out.HangUp(n.link)
		*n = *newNeighbour(w.clock.Now, m)
	} else if n != nil {
		n.QuietSince = w.clock.Now
	}
}

// Resume forgives the neighbours their silence during a pause of this process.
func (w *Watcher) Resume() {
	for _, n := range w.neighbours {
		n.QuietSince = w.clock.Now
	}
}

// Linked takes what happened to a link, and reports whether the link is the
// watcher's. If its end is a reason for suspicion, lost is the neighbour.
func (w *Watcher) Linked(link uint64, found member.Finding) (lost *member.Entry, ours bool) {
	at := slices.IndexFunc(w.neighbours, func(n *Neighbour) bool { return n.link == link })
	if at < 0 || found == member.Accepted {
		return nil, at >= 0
	}
	n := w.neighbours[at]
	if found == member.Answered {
		n.answered, n.redialGap = true, 0
		return nil, true
	}
	// A link that never worked says nothing, because a firewall may allow only UDP.
	// But a dying process can accept a link and drop it, so the first drop counts.
	if n.Member.Live() && (n.answered || found == member.LinkClosed && n.redialGap == 0) {
		lost = n.Member
	}
	w.out.HangUp(link)
	n.link, n.redialGap = 0, min(max(2*n.redialGap, w.clock.PingGap), maxRedialGap)
	n.redialAt = w.clock.Now.Add(n.redialGap)
	return lost, true
}

// Loss returns the meters of the neighbours' beats. A missing neighbour's is empty.
func (w *Watcher) Loss() (links [2]health.LossMeter) {
	for i, n := range w.neighbours {
		links[i] = n.loss
	}
	return links
}

// LastLoss is when a neighbour's beat last came after a gap. It may be zero.
func (w *Watcher) LastLoss() time.Time { return w.lastLoss }

// Agreement counts the neighbours heard lately, by whether their digest is the local one.
func (w *Watcher) Agreement() (agree, differ int) {
	for _, n := range w.neighbours {
		heard := w.clock.Now.Sub(n.lastBeat) < 4*w.clock.For(n.Member.Timings).SuspectAfter
		if heard && n.digest == w.members.Digest() {
			agree++
		} else if heard {
			differ++
		}
	}
	return agree, differ
}
