// Package detector decides who is alive. It is a state machine: time, messages
// and what happened to connections go in, and Effects come out.
//
// Most programs want package agent, which runs a Detector. The names exported
// here are frozen all the same, like those of every other package of muster. A
// Detector authenticates nothing and checks no Config: it trusts its caller to do
// both, to perform every effect, and to call Effects again by each Deadline.
//
// The Detector only routes inputs to the parts under internal, and one part's
// results to the next. The five steps of docs/detection.md are in:
//
//  1. Watch: internal/watch
//  2. Suspect: internal/check/suspect.go
//  3. Ask witnesses: internal/check/witnesses.go
//  4. Announce: internal/notice
//  5. Check first-hand: internal/check/verify.go
//
// The transcripts in testdata show each step, and each main rule, at work.
package detector

import (
	"maps"
	"math/rand/v2"
	"time"

	"github.com/muster/muster/detector/internal/check"
	"github.com/muster/muster/detector/internal/discovery"
	"github.com/muster/muster/detector/internal/health"
	"github.com/muster/muster/detector/internal/member"
	"github.com/muster/muster/detector/internal/notice"
	"github.com/muster/muster/detector/internal/outbox"
	"github.com/muster/muster/detector/internal/timing"
	"github.com/muster/muster/detector/internal/views"
	"github.com/muster/muster/detector/internal/watch"
	"github.com/muster/muster/detector/internal/wire"
	"github.com/muster/muster/detector/internal/witness"
	"github.com/muster/muster/internal/alarm"
)

// Detector is one member's failure detector. It is not safe for concurrent use.
type Detector struct {
	// The parts read the clock and the table, and write to the outbox.
	clock   *timing.Clock
	members *member.Table
	out     *outbox.Outbox

	health    *health.Monitor
	watcher   *watch.Watcher
	witnesses *witness.Picker
	checks    *check.Checker
	notices   *notice.Announcer
	views     *views.Exchange
	discovery *discovery.Prober

	// due is the deadline last given to the caller.
	due time.Time
	// hold is the caller's reason not to be ready.
	hold  struct{ reason, message string }
	stale []uint64
	// envelope is reused, to save an allocation for each message received.
	envelope wire.Message
}

// New returns a Detector that knows only its own member.
func New(cfg Config, now time.Time) *Detector {
	random := rand.New(rand.NewChaCha8(cfg.Seed))
	cfg.Profile.Timings.FailAfter, cfg.Profile.Timings.StallAfter = cfg.FailAfter, cfg.StallAfter
	clock := timing.New(now, cfg.Profile.Timings)
	members := member.NewTable(cfg.ID, cfg.Boot, member.Profile(cfg.Profile))
	out := outbox.New(clock, members)
	d := &Detector{clock: clock, members: members, out: out, health: &health.Monitor{}}
	// Members that start together should not beat in step.
	d.watcher = watch.New(clock, members, out, now.Add(time.Duration(random.Int64N(int64(clock.BeatGap)))))
	d.witnesses = witness.NewPicker(clock, members, random)
	d.checks = check.New(clock, members, out, random, d.health, d.witnesses)
	d.notices = notice.New(clock, members, out)
	d.views = views.New(clock, members, out, random)
	d.discovery = discovery.New(clock, members, out, random)
	d.hold.reason, d.hold.message = cfg.Profile.Reason, cfg.Profile.Message
	return d
}

// Effects does what is due, and returns all the work since the last call.
func (d *Detector) Effects(now time.Time) Effects {
	d.advance(now)
	d.tickWatcher()
	d.checks.Tick()
	if d.watcher.RingChanged() { // A check has just changed who the neighbours are.
		d.tickWatcher()
	}
	for _, m := range d.checks.TakeSuspicions() {
		d.notices.AnnounceSuspicion(m)
	}
	due := alarm.Earliest(d.checks.Deadline(), d.discovery.Tick())
	due = alarm.Earliest(due, d.notices.Tick(d.checks.TakeVerdicts()))
	d.due = alarm.Earliest(due, d.watcher.NextBeat())
	for _, n := range d.watcher.Neighbours() {
		d.due = alarm.Earliest(d.due, d.beatOverdueAt(n))
	}

	messages, dials, hangUps := d.out.Take()
	fx := Effects{
		Messages: convert(messages, exportMessage), Dials: convert(dials, exportDial), HangUps: hangUps, Stale: d.stale,
		Changes: convert(d.members.TakeChanges(), exportMember), Inquiries: convert(d.discovery.TakeInquiries(), exportInquiry),
	}
	clear(messages) // The outbox reuses the slice, which would keep the bodies in memory.
	d.stale = nil
	return fx
}

// Deadline is when Effects is next needed.
func (d *Detector) Deadline() time.Time { return d.due }

// advance moves the clock. A late call means that this process was paused. Every
// peer looks silent after that, so their deadlines restart and none is accused.
func (d *Detector) advance(now time.Time) {
	if pause := d.clock.Advance(now, d.due); pause > 0 && !d.due.IsZero() {
		d.watcher.Resume()
		d.checks.Resume(pause)
	}
}

func (d *Detector) tickWatcher() {
	d.watcher.Connect()
	for _, n := range d.watcher.Neighbours() {
		if d.clock.Reached(d.beatOverdueAt(n)) {
			d.checks.BeatsStopped(n.Member, n.QuietSince)
		}
	}
	if d.watcher.Beat() {
		if d.health.JudgeLoss(d.clock.Now, d.watcher.Loss(), len(d.members.Ring()) == 1) {
			d.updateReadiness()
		}
		d.discovery.Refresh()
	}
}

// beatOverdueAt is zero while a check is already judging the neighbour.
func (d *Detector) beatOverdueAt(n *watch.Neighbour) time.Time {
	if d.checks.Judging(n.Member) {
		return time.Time{}
	}
	return n.QuietSince.Add(d.clock.Stretch(d.clock.For(n.Member.Timings).PingAfter))
}

// Linked reports what happened to a link: Accepted and then perhaps Answered
// while it lasts, and any other finding when it ends.
func (d *Detector) Linked(now time.Time, id uint64, found Finding) {
	d.advance(now)
	subject, known := d.out.FarEnd(id)
	if !known {
		return
	}
	if lost, watched := d.watcher.Linked(id, member.Finding(found)); lost != nil {
		d.checks.LinkClosed(lost)
	} else if !watched {
		d.checks.Linked(subject, id, member.Finding(found))
		if found == Answered {
			d.noteAlive(member.Proof{ID: subject, Boot: d.members.Get(subject).Boot, By: d.members.Self().ID})
		}
	}
}

// Recall adds a member remembered from an earlier run, and checks it unless it
// had left.
func (d *Detector) Recall(now time.Time, remembered Member) {
	d.advance(now)
	if d.members.Recall(importMember(remembered)) {
		d.checks.QueueDoubt(remembered.ID)
	}
}

// Sight takes a hint that a member is alive. Only its answer is believed.
func (d *Detector) Sight(now time.Time, p Peer) {
	d.advance(now)
	d.discovery.Hint(member.Peer(p), 0, 0)
}

// Doubt takes a hint that a member is dead, and checks.
func (d *Detector) Doubt(now time.Time, p Peer) {
	d.advance(now)
	if m := d.members.Get(p.ID); m != nil && m.Live() && p.Boot >= m.Boot {
		d.checks.QueueDoubt(m.ID)
	}
}

// Inquire finds out who reaches a member now. Effects.Inquiries has the answer.
func (d *Detector) Inquire(now time.Time, id uint64) {
	d.advance(now)
	if d.discovery.Inquire(id) {
		d.discovery.SetWitnesses(id, d.witnesses.Pick(id))
	}
}

// Forget drops a member that has failed or left, and reports whether it did.
func (d *Detector) Forget(id uint64) bool {
	m := d.members.Get(id)
	if m == nil || m.Live() {
		return false
	}
	d.checks.End(m)
	d.members.Remove(m)
	if len(d.members.Ring()) == 1 && len(d.members.Failed()) == 0 {
		d.health.EndIsolation() // Nobody is left to be cut off from.
	}
	return true
}

// Hold makes the local member not ready, or ready if reason is empty.
func (d *Detector) Hold(now time.Time, reason, message string) {
	d.advance(now)
	d.hold.reason, d.hold.message = reason, message
	d.updateReadiness()
}

func (d *Detector) updateReadiness() {
	reason, message := d.hold.reason, d.hold.message
	if reason == "" && d.health.Lossy() {
		reason, message = "PacketLoss", "most packets to this member are lost; check its network link"
	}
	if self := d.members.Self(); reason != self.Reason || message != self.Message {
		p := self.Profile
		p.Reason, p.Message = reason, message
		d.members.SetProfile(p)
		d.notices.AnnounceInfo()
	}
}

// SetTags replaces the local member's tags. The map must not change afterwards.
func (d *Detector) SetTags(now time.Time, tags map[string]string) {
	d.advance(now)
	if p := d.members.Self().Profile; !maps.Equal(p.Tags, tags) {
		p.Tags = tags
		d.members.SetProfile(p)
		d.notices.AnnounceInfo()
	}
}

// SetServicesVersion tells the other members which list of services is current.
func (d *Detector) SetServicesVersion(now time.Time, version uint64) {
	d.advance(now)
	if p := d.members.Self().Profile; p.ServicesVersion != version {
		p.ServicesVersion = version
		d.members.SetProfile(p)
		d.notices.AnnounceInfo()
	}
}

// SetStamp sets the version of the caller's leader record, which beats carry.
// See Effects.Stale.
func (d *Detector) SetStamp(stamp uint64) { d.watcher.SetLeaderVersion(stamp) }

// Stop tells everyone that the local member is going, with Stopped or Departed.
func (d *Detector) Stop(now time.Time, cause Cause) {
	d.advance(now)
	d.notices.AnnounceGoodbye(member.Cause(cause))
}

// Done reports whether Stop has told everyone that it can.
func (d *Detector) Done() bool { return d.notices.GoodbyeDone() }

// Health reports on the local member's own position, as of the last Effects.
func (d *Detector) Health() Health {
	// With no neighbour to agree with, the view is complete only if nobody else is
	// live or about to be. Otherwise a member could found a second cluster.
	agree, differ := d.watcher.Agreement()
	converged := differ == 0 && (agree > 0 || len(d.members.Ring()) == 1 && d.checks.Idle() && !d.discovery.Meeting())
	return Health{Converged: converged && !d.health.Isolated(), Isolated: d.health.Isolated(), Lossy: d.health.Lossy()}
}
