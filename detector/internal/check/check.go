// Package check decides whether a member that may be dead is dead. A check is a
// probe of that member, the witnesses that were asked, and the evidence so far.
// Any answer ends it.
//
// This file runs the checks. suspect.go (step 2 of detection), witnesses.go
// (step 3) and verify.go (step 5) start and feed them, and conclude.go turns
// their evidence into verdicts. sweep.go looks for more when several members go
// silent together, and brief.go shortens the checks of a large cluster.
package check

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster/detector/internal/health"
	"github.com/muster/muster/detector/internal/member"
	"github.com/muster/muster/detector/internal/outbox"
	"github.com/muster/muster/detector/internal/probe"
	"github.com/muster/muster/detector/internal/timing"
	"github.com/muster/muster/detector/internal/wire"
	"github.com/muster/muster/detector/internal/witness"
	"github.com/muster/muster/internal/alarm"
)

const (
	// grid merges the wake-ups of many checks.
	grid = 2 * time.Millisecond
	// A check pings more slowly while it has little to go on, or nothing to do but wait.
	relaxedPingGap = 100 * time.Millisecond
	slowPingGap    = 250 * time.Millisecond
	// maxEvidence keeps a verdict small enough for several to share a datagram.
	maxEvidence = 8
)

// Checker runs the checks. A member has one at most, which serves every reason to probe it.
type Checker struct {
	clock   *timing.Clock
	members *member.Table
	out     *outbox.Outbox
	rand    *rand.Rand
	health  *health.Monitor
	picker  *witness.Picker

	byID     map[uint64]*check
	schedule schedule
	// started counts the checks so far, and briefs the running ones that were brief at their last step.
	started uint64
	briefs  int
	next    time.Time
	hints   hints
	sweeps  sweeps

	// verdicts wait to be taken, and accused has the cause that each running check announced.
	verdicts []*wire.Verdict
	accused  map[uint64]member.Cause
	// suspicions wait to be taken too.
	suspicions []*member.Entry
}

type check struct {
	m        *member.Entry
	probe    probe.Probe
	panel    witness.Panel
	askers   witness.Askers
	evidence []member.Observation
	// number is its place in order of starting. place is its index in the schedule plus one, or zero.
	number uint64
	place  int

	// began is when it started, or started over after a pause of this process.
	// silentSince moves on only by the length of a pause. The long deadlines count
	// from it, or else regular pauses would put them off for ever.
	began, silentSince time.Time
	// due is its next step. At suspectAt, which is zero afterwards, pings alone have
	// failed. At endAt it concludes.
	due, suspectAt, endAt time.Time
	// shareAt, if set, is when to announce the suspicion. shared means that some member has.
	shareAt time.Time
	shared  bool
	// lastPingSent means that it waits only for the echo of the ping sent at its deadline.
	lastPingSent, ended bool

	// judging means that it may change the member's status. Without that it only
	// serves the askers, and wantsProof means that one of them doubts this member's word.
	judging, wantsProof bool
	// watched means that a neighbour's beats stopped or its link closed, and linkClosed the latter.
	watched, linkClosed bool
	// swept means that a sweep has come to the member.
	swept bool
	// mayBeBrief means that it rests on a suspicion or a fresh verdict in a large
	// cluster, and disputed that some member has taken a verdict back.
	mayBeBrief, disputed bool
	// countedBrief means that it is among the Checker's briefs.
	countedBrief bool
	// announced is the cause in another member's verdict.
	announced member.Cause
}

// New returns a Checker with nothing to check.
func New(clock *timing.Clock, members *member.Table, out *outbox.Outbox, rand *rand.Rand, health *health.Monitor, picker *witness.Picker) *Checker {
	return &Checker{
		clock: clock, members: members, out: out, rand: rand, health: health, picker: picker,
		byID: map[uint64]*check{}, accused: map[uint64]member.Cause{},
	}
}

// Idle reports whether no check is running or waiting to start.
func (k *Checker) Idle() bool { return len(k.hints.queue) == 0 && len(k.byID) == 0 }

// Evidence returns what a member's check has found, and whether it has a check.
func (k *Checker) Evidence(id uint64) (evidence []member.Observation, running bool) {
	if c := k.byID[id]; c != nil {
		return c.evidence, true
	}
	return nil, false
}

// start returns the member's check, begun if need be, and due for a step.
func (k *Checker) start(m *member.Entry) *check {
	c := k.byID[m.ID]
	if c == nil {
		m.Nonce = k.rand.Uint64()
		k.started++
		c = &check{m: m, number: k.started, began: k.clock.Now, silentSince: k.clock.Now}
		c.probe.Restart(k.clock.Now)
		k.byID[m.ID] = c
	}
	k.wake(c)
	return c
}

func (k *Checker) wake(c *check) {
	c.due, k.next = k.clock.Now, k.clock.Now
	k.schedule.set(c)
}

// End ends a member's check, if it has one, with no verdict.
func (k *Checker) End(m *member.Entry) {
	if c := k.byID[m.ID]; c != nil {
		c.probe.StopDialling(k.out, 0)
		c.ended = true
		delete(k.byID, m.ID)
		delete(k.accused, m.ID)
		k.schedule.remove(c)
		k.countBrief(c, false)
	}
}

// Resume gives every member a whole probe again, after a pause of this process.
// Their echoes may be waiting unread, so the silence so far proves nothing.
func (k *Checker) Resume(pause time.Duration) {
	now := k.clock.Now
	for _, c := range k.byID {
		c.began, c.silentSince = now, alarm.Earliest(c.silentSince.Add(pause), now)
		until := now.Add(k.probeTime(c.m))
		timing.Postpone(&c.suspectAt, until)
		timing.Postpone(&c.endAt, until)
		c.probe.PostponeCrash(until)
		c.probe.Restart(now)
		c.lastPingSent = false
		k.wake(c)
	}
}

// of returns the deadlines for a member.
func (k *Checker) of(m *member.Entry) timing.Deadlines { return k.clock.For(m.Timings) }

func (k *Checker) probeTime(m *member.Entry) time.Duration {
	return k.clock.Stretch(k.of(m).ProbeTime) + 2*m.RTT()
}

// Deadline is when Tick is next needed. It may be zero.
func (k *Checker) Deadline() time.Time {
	if len(k.hints.queue) > 0 {
		return alarm.Earliest(k.next, k.hints.nextStart)
	}
	return k.next
}

// Tick steps the checks that are due.
func (k *Checker) Tick() {
	for _, h := range k.hints.take(k.clock.Now) {
		if m := k.members.Get(h.id); h.distance == 0 {
			k.Doubt(m)
		} else {
			k.checkSwept(m, h.distance)
		}
	}
	if !k.clock.Reached(k.next) {
		return
	}
	for _, c := range k.schedule.takeDue(k.clock.Now) {
		k.countBrief(c, k.brief(c))
		if k.step(c); !c.ended {
			k.schedule.set(c)
		}
	}
	if k.next = k.schedule.next(); len(k.byID) > timing.StartBatch {
		k.next = k.next.Add(grid - 1).Truncate(grid)
	}
	if len(k.hints.queue) > 0 && k.clock.Reached(k.hints.nextStart) { // A step has begun a sweep.
		k.Tick()
	}
}

func (k *Checker) step(c *check) {
	if k.clock.Reached(c.suspectAt) {
		k.suspect(c)
	}
	if k.clock.Reached(c.shareAt) {
		k.shareSuspicion(c)
	}
	c.probe.Step(k.clock, k.out, c.m.Peer(), c.m.Nonce, k.pace(c))
	k.askWitnesses(c)
	switch burstSent := k.burstSent(c); {
	case c.judging && k.clock.Reached(c.probe.CrashAt()) && burstSent:
		k.concludeCrash(c)
	case !k.clock.Reached(c.endAt):
	case !c.judging:
		k.endWitnessing(c)
	case burstSent:
		k.concludeSilence(c)
	}
	nextPing, nextDial := c.probe.Next()
	c.due = alarm.Earliest(nextPing, alarm.Next(k.clock.Now, c.suspectAt, c.shareAt, c.endAt, c.probe.CrashAt(), nextDial, c.panel.NextAsk()))
}

// fullChecks leaves out the brief ones, which must not slow the checks that lead to verdicts.
func (k *Checker) fullChecks() int { return len(k.byID) - k.briefs }

func (k *Checker) pace(c *check) probe.Pace {
	if k.brief(c) {
		return k.briefPace(c)
	}
	// Only a watcher and its witnesses need to be sure whether a connection opens.
	pace := probe.Pace{PingGap: k.of(c.m).PingGap, SlowDials: c.announced == member.Unreachable, Probes: k.fullChecks()}
	switch burstSent := c.probe.Pings() >= probe.Burst; {
	case burstSent && (!c.judging || c.m.Cause == member.Stalled || k.health.Isolated()):
		pace.PingGap = k.clock.Scale(slowPingGap) // It is only waiting out a long deadline.
	case c.hintOnly() && !c.swept && !c.suspectAt.IsZero() && len(c.askers) == 0:
		pace.PingGap = k.clock.Queued(k.clock.Scale(relaxedPingGap), k.owed()) // Most hints are wrong.
	case burstSent && !c.watched:
		pace.PingGap = k.clock.Scale(relaxedPingGap) // A burst that has failed needs no second.
	}
	return pace
}

// Linked takes what happened to a link of a member's check.
func (k *Checker) Linked(id, link uint64, found member.Finding) {
	c := k.byID[id]
	k.wake(c)
	c.probe.Linked(k.clock.Now, k.out, link, found, c.m.RTT())
	if found == member.Refused || found == member.Replaced {
		c.note(k.clock.Now, k.members.Self().ID, found)
		// The kernel has now said twice that the process is gone. Witnesses could add
		// nothing, and every member checks for itself anyway, so this skips step 3.
		if c.linkClosed && c.announced == member.NoCause {
			k.accuse(c, member.Crashed)
		}
	}
}

// note keeps each observer's first finding of each kind, in order of time.
func (c *check) note(at time.Time, by uint64, found member.Finding) {
	if slices.ContainsFunc(c.evidence, func(o member.Observation) bool { return o.By == by && o.Finding == found }) {
		return
	}
	// When the list is full the newest finding, which decides, displaces the last one.
	c.evidence = append(c.evidence[:min(len(c.evidence), maxEvidence-1)], member.Observation{At: at, By: by, Finding: found})
	slices.SortStableFunc(c.evidence, func(a, b member.Observation) int { return a.At.Compare(b.At) })
}
