package detector

import (
	"slices"
	"time"
)

// checkGrid merges the wake-ups of many checks.
const checkGrid = 2 * time.Millisecond

// check is the probe of one member that is listed as live, or only remembered.
// A member has one at most, which serves every reason to probe it. Any answer
// ends it.
type check struct {
	m        *member
	nonce    uint64
	began    time.Time
	evidence []Observation
	// silentSince is when it began, moved on by each pause of this process. If
	// pauses restarted the long deadlines, regular ones would put them off for ever.
	silentSince time.Time
	probe

	// judging means that the check may change the member's status. Without it
	// the check only serves those who asked for a witness, until endAt.
	judging bool
	// suspectAt is when pinging turns into suspicion. It is zero after that.
	suspectAt time.Time
	endAt     time.Time
	// watched means that its beats stopped or its link closed. A mere hint is not
	// shown as suspicion until every member has had the chance to vouch.
	watched bool
	// closed means that its link closed, so a refusal needs no witnesses.
	closed bool
	// rumour is the cause that another member announced.
	rumour Cause
	// accused is the cause that this member announced.
	accused Cause

	witnessing
}

type checks struct {
	running []*check
	next    time.Time
	// queue holds members to doubt, at the pace that answers can be read.
	queue     []uint64
	nextStart time.Time

	// Two suspicions close together start a sweep of every member.
	lastSuspect   uint64
	lastSuspectAt time.Time
	nextSweep     time.Time
}

func (cs *checks) deadline() time.Time {
	if len(cs.queue) > 0 {
		return earliest(cs.next, cs.nextStart)
	}
	return cs.next
}

// checkOf returns the member's check, begun if need be, and due for a step.
func (d *Detector) checkOf(m *member) *check {
	if m.check == nil {
		m.nonce = d.rand.Uint64()
		m.check = &check{m: m, nonce: m.nonce, began: d.now, silentSince: d.now}
		m.check.nextPing = d.now
		d.checks.running = append(d.checks.running, m.check)
	}
	d.wake(m.check)
	return m.check
}

// judge returns a check that suspects the member after wait at the latest.
func (d *Detector) judge(m *member, wait time.Duration) *check {
	c := d.checkOf(m)
	if wait = d.strain.stretch(wait); d.health.lossy {
		wait = d.times.alone / 2
	}
	if !c.judging {
		c.judging, c.endAt, c.suspectAt = true, time.Time{}, d.now.Add(wait+m.rtt)
		d.addWitness(c, m.via)
	} else if !c.suspectAt.IsZero() {
		c.suspectAt = earliest(c.suspectAt, d.now.Add(wait+m.rtt))
	}
	return c
}

// doubt checks a member on no better ground than a hint.
func (d *Detector) doubt(m *member) {
	if m != nil && m != d.self && (m.Live() || m.Status == Unknown) {
		// When many doubt the same member, the first verdict spares the rest.
		d.judge(m, d.times.probe+time.Duration(d.rand.Int64N(int64(d.times.silence))))
	}
}

// hinted reports whether a check rests on nothing that this member saw or was told.
func (c *check) hinted() bool { return c.judging && !c.watched && c.rumour == NoCause }

// nudge checks a neighbour that has missed a beat.
func (d *Detector) nudge(w *watch) {
	c := d.judge(w.m, d.times.silence-d.times.nudge)
	c.watched = true
	c.note(w.quietSince, d.self.ID, BeatsStopped)
}

// linkLost checks a neighbour whose link has closed.
func (d *Detector) linkLost(m *member) {
	c := d.judge(m, d.times.grace)
	c.watched, c.closed = true, true
	c.note(d.now, d.self.ID, LinkClosed)
	d.startDialling(c)
	if m.Status == Alive {
		d.setStatus(m, Suspect, Crashed, c.evidence)
	}
}

// verify checks first-hand what another member announced.
func (d *Detector) verify(m *member, cause Cause) *check {
	c := d.judge(m, d.times.grace)
	if c.rumour == NoCause && c.endAt.IsZero() {
		// Time already spent probing as a witness counts. The grace leaves room
		// for somebody to vouch.
		c.endAt, c.nextPing = later(c.began.Add(d.probeTime(m)), c.suspectAt), d.now
	}
	// A frozen process's backlog is small, so the crowd does not dial it.
	if c.rumour = cause; cause != Stalled {
		d.startDialling(c)
	}
	return c
}

func (d *Detector) probeTime(m *member) time.Duration {
	return d.strain.stretch(d.times.probe) + 2*m.rtt
}

// restart gives the member a whole probe again, after a pause of this process.
func (d *Detector) restart(c *check, pause time.Duration) {
	c.silentSince = earliest(c.silentSince.Add(pause), d.now)
	c.began, c.pings, c.nextPing = d.now, 0, d.now
	for _, t := range []*time.Time{&c.suspectAt, &c.endAt, &c.crashAt} {
		if !t.IsZero() {
			*t = later(*t, d.now.Add(d.probeTime(c.m)))
		}
	}
	d.wake(c)
}

func (d *Detector) wake(c *check) {
	c.due, d.checks.next = d.now, d.now
}

func (d *Detector) tickChecks() {
	cs := &d.checks
	if len(cs.queue) > 0 && !d.now.Before(cs.nextStart) {
		n := min(len(cs.queue), paceCount)
		for _, id := range cs.queue[:n] {
			d.doubt(d.members[id])
		}
		cs.queue, cs.nextStart = cs.queue[n:], d.now.Add(paceGap)
	}
	if !d.reached(cs.next) {
		return
	}
	var next time.Time
	for i := 0; i < len(cs.running); i++ {
		c := cs.running[i]
		if c.m.check == c && d.reached(c.due) {
			d.step(c)
		}
		if c.m.check == c {
			next = earliest(next, c.due)
		}
	}
	cs.running = slices.DeleteFunc(cs.running, func(c *check) bool { return c.m.check != c })
	if cs.next = next; len(cs.running) > paceCount {
		cs.next = next.Add(checkGrid - 1).Truncate(checkGrid)
	}
	if len(cs.queue) > 0 && d.reached(cs.nextStart) { // A step has begun a sweep.
		d.tickChecks()
	}
}

func (d *Detector) step(c *check) {
	if d.reached(c.suspectAt) {
		d.suspect(c)
	}
	d.stepProbe(c)
	d.stepWitnesses(c)
	switch {
	case c.judging && d.reached(c.crashAt) && c.pings >= burst:
		d.concludeCrash(c)
	case !d.reached(c.endAt):
	case !c.judging:
		d.endWitnessing(c)
	case c.pings >= burst:
		d.conclude(c)
	}
	c.due = c.nextPing
	for _, t := range [...]time.Time{c.suspectAt, c.endAt, c.crashAt, c.nextDial, c.nextAsk} {
		if t.After(d.now) {
			c.due = earliest(c.due, t)
		}
	}
}

// suspect turns to the kernel and to witnesses, once pings alone have failed.
func (d *Detector) suspect(c *check) {
	c.suspectAt = time.Time{}
	c.note(d.now, d.self.ID, NoAnswer)
	if c.rumour == NoCause {
		c.endAt, c.pings, c.nextPing = d.now.Add(d.probeTime(c.m)), 0, d.now
		d.startDialling(c)
		d.recruit(c)
		d.noteSuspicion(c.m)
	}
	if c.watched || c.rumour != NoCause {
		d.showSuspicion(c)
	}
}

func (d *Detector) showSuspicion(c *check) {
	if c.rumour == Stalled {
		d.setStatus(c.m, Suspect, Stalled, c.evidence)
	} else if c.m.Status != Unknown && c.m.Cause != Stalled {
		d.setStatus(c.m, Suspect, Unreachable, c.evidence)
	}
}

// noteSuspicion sweeps when two members go together: others may have gone with
// them, along with those who watched them.
func (d *Detector) noteSuspicion(m *member) {
	cs := &d.checks
	if m.ID != cs.lastSuspect && d.now.Sub(cs.lastSuspectAt) < 4*d.times.silence {
		d.sweep()
	}
	cs.lastSuspect, cs.lastSuspectAt = m.ID, d.now
}

func (d *Detector) sweep() {
	if d.now.Before(d.checks.nextSweep) || d.health.lossy {
		return
	}
	d.checks.nextSweep = d.now.Add(4*d.times.silence + time.Duration(len(d.ring))*time.Millisecond)
	for _, i := range d.rand.Perm(len(d.ring)) {
		d.checks.queue = append(d.checks.queue, d.ring[i].ID)
	}
	if d.checks.nextStart.Before(d.now) {
		d.checks.nextStart = d.now
	}
}

// cleared ends the check of a member that answered, and tells those who wait.
func (d *Detector) cleared(m *member, by uint64, restarted bool) {
	c := m.check
	if c == nil {
		return
	}
	if by != d.self.ID && !c.judging {
		return // Those who asked want this member's own finding.
	}
	d.endCheck(m)
	if by == d.self.ID {
		d.tellAskers(c, Answered)
	}
	if c.accused != NoCause && !restarted {
		d.retract(m, by)
	}
}

func (d *Detector) endCheck(m *member) {
	if c := m.check; c != nil {
		d.stopDialling(c, nil)
		m.check = nil
		d.checks.next = earliest(d.checks.next, d.now.Add(slowPing)) // To drop it from the list.
	}
}
