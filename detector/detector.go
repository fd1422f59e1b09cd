// Package detector decides who is alive. It is a state machine: time, messages
// and what happened to connections go in, and Effects come out.
//
// It is a part of package agent, which is what programs should import. Its names
// are exported for that package alone. It authenticates nothing and checks no
// Config: it trusts its caller to do both, to perform every effect, and to call
// Effects again by each Deadline.
package detector

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/detector/internal/wire"
)

// Detector is one member's failure detector. It is not safe for concurrent use.
type Detector struct {
	times  timing
	strain strain
	rand   *rand.Rand
	now    time.Time
	// due is the deadline last given to the caller.
	due time.Time
	fx  Effects

	table
	// hold is the caller's reason not to be ready. Loss is the detector's own.
	hold  struct{ reason, message string }
	stamp uint64

	watching watching
	checks   checks
	hails    hails
	notices  notices
	links    map[uint64]*link
	lastLink uint64
	health   health
}

// New returns a Detector that knows only its own member.
func New(cfg Config, now time.Time) *Detector {
	d := &Detector{times: newTiming(cfg), rand: rand.New(rand.NewChaCha8(cfg.Seed)), now: now, links: map[uint64]*link{}}
	d.init(&member{Member: Member{ID: cfg.ID, Boot: cfg.Boot, Profile: cfg.Profile, Status: Alive}, seq: 1})
	d.hold.reason, d.hold.message = cfg.Profile.Reason, cfg.Profile.Message
	d.watching.subscribers = map[uint64]time.Time{}
	d.watching.nextBeat = now.Add(time.Duration(d.rand.Int64N(int64(d.times.beat))))
	d.hails.byID = map[uint64]*hail{}
	d.hails.nextHeal = now
	d.changed(d.self)
	return d
}

// Recall adds a member remembered from an earlier run, and checks it unless it
// had left.
func (d *Detector) Recall(now time.Time, remembered Member) {
	d.advance(now)
	if d.members[remembered.ID] != nil {
		return
	}
	m := &member{Member: remembered}
	d.members[m.ID] = m
	if m.Status != Left {
		m.Status, m.Cause = Unknown, NoCause
		d.checks.queue = append(d.checks.queue, m.ID)
	}
	d.changed(m)
}

// Sight takes a hint that a member is alive. Only its answer is believed.
func (d *Detector) Sight(now time.Time, p Peer) {
	d.advance(now)
	d.sight(p, 0, 0)
}

// Doubt takes a hint that a member is dead, and checks.
func (d *Detector) Doubt(now time.Time, p Peer) {
	d.advance(now)
	if m := d.members[p.ID]; m != nil && m.Live() && p.Boot >= m.Boot {
		d.checks.queue = append(d.checks.queue, m.ID)
	}
}

// Forget drops a member that has failed or left, and reports whether it did.
func (d *Detector) Forget(id uint64) bool {
	m := d.members[id]
	if m == nil || m.Live() {
		return false
	}
	d.endCheck(m)
	d.remove(m)
	if len(d.ring) == 1 && len(d.failed) == 0 {
		d.health.isolated = false // Nobody is left to be cut off from.
	}
	return true
}

// Hold makes the local member not ready, or ready if reason is empty.
func (d *Detector) Hold(now time.Time, reason, message string) {
	d.advance(now)
	d.hold.reason, d.hold.message = reason, message
	d.updateReadiness()
}

// SetTags replaces the local member's tags. The map must not change afterwards.
func (d *Detector) SetTags(now time.Time, tags map[string]string) {
	d.advance(now)
	if p := d.self.Profile; !maps.Equal(p.Tags, tags) {
		p.Tags = tags
		d.publish(p)
	}
}

// SetStamp sets the value that beats carry for the caller. See Effects.Stale.
func (d *Detector) SetStamp(stamp uint64) { d.stamp = stamp }

// Receive takes an authentic message. from.Addr is where it came from, and
// streamed means that it came by TCP, which hides loss.
func (d *Detector) Receive(now time.Time, from Peer, body []byte, streamed bool) {
	d.advance(now)
	var msg wire.Message
	m := d.members[from.ID]
	if proto.Unmarshal(body, &msg) != nil || m == d.self || m != nil && from.Boot < m.Boot {
		return
	}
	if m != nil && from.Boot == m.Boot {
		from.Addr = m.Addr
		m.heard = now
		d.noteSender(m.ID)
	} else {
		m = nil // A run that has not answered a nonce yet.
	}
	switch kind := msg.GetKind().(type) {
	case *wire.Message_Beat:
		d.onBeat(m, kind.Beat, streamed)
	case *wire.Message_Ping:
		d.onPing(from, kind.Ping)
	case *wire.Message_Echo:
		d.onEcho(from, kind.Echo)
	case *wire.Message_Ask:
		d.onAsk(from, kind.Ask)
	case *wire.Message_Report:
		d.onReport(from, kind.Report)
	case *wire.Message_Notice:
		d.onNotice(from, m, kind.Notice)
	case *wire.Message_Ack:
		d.notices.acked(from.ID, kind.Ack)
	case *wire.Message_View:
		d.onView(from, kind.View)
	}
	d.sight(from, 0, 0)
}

// Effects does what is due, and returns all the work since the last call.
func (d *Detector) Effects(now time.Time) Effects {
	d.advance(now)
	d.tickWatches()
	d.tickChecks()
	if d.ringMoved { // A check has just changed the neighbours.
		d.tickWatches()
	}
	d.tickHails()
	d.tickNotices()
	d.due = earliest(d.watchDeadline(), d.checks.deadline(), d.hails.deadline(), d.notices.deadline())
	fx := d.fx
	d.fx = Effects{}
	return fx
}

// Deadline is when Effects is next needed.
func (d *Detector) Deadline() time.Time { return d.due }

// advance moves the clock. Being called late means that this process was
// paused. Every peer looks silent after that, so it restarts their deadlines.
func (d *Detector) advance(now time.Time) {
	lateness := now.Sub(later(d.due, d.now))
	d.now = now
	if !d.strain.paused(now, lateness) || d.due.IsZero() {
		return
	}
	for _, w := range d.watching.neighbours {
		w.quietSince = now
	}
	for _, c := range d.checks.running {
		d.restart(c, lateness)
	}
}

func (d *Detector) send(to Peer, msg *wire.Message) {
	d.fx.Messages = append(d.fx.Messages, Message{To: to, Body: encode(msg)})
}

func (d *Detector) changed(m *member) { d.fx.Changes = append(d.fx.Changes, m.Member) }

func encode(msg *wire.Message) []byte {
	body, err := proto.Marshal(msg)
	if err != nil {
		panic(fmt.Sprintf("detector: encode own message: %v", err))
	}
	return body
}
