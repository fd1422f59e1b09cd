package check

// Step 2 of detection: a closed link, a missing beat or a hint becomes suspicion.

import (
	"time"

	"github.com/muster/muster/detector/internal/member"
	"github.com/muster/muster/detector/internal/timing"
	"github.com/muster/muster/internal/alarm"
)

// LinkClosed checks a neighbour whose link has closed. A healthy process does
// not close it, so the neighbour is suspect at once.
func (k *Checker) LinkClosed(m *member.Entry) {
	c := k.judge(m, k.of(m).Grace)
	c.watched, c.linkClosed = true, true
	c.note(k.clock.Now, k.members.Self().ID, member.LinkClosed)
	c.probe.StartDialling(k.clock.Now)
	if m.Status == member.Alive {
		k.members.SetStatus(m, member.Suspect, member.Crashed, c.evidence)
	}
}

// BeatsStopped checks a neighbour that has missed a beat. One lost packet does
// that too, so the neighbour is only pinged at first.
func (k *Checker) BeatsStopped(m *member.Entry, quietSince time.Time) {
	c := k.judge(m, k.of(m).SuspectAfter-k.of(m).PingAfter)
	c.watched = true
	c.note(quietSince, k.members.Self().ID, member.BeatsStopped)
}

// Judging reports whether a member is being judged on more than a hint, so that
// its missing beats are no news.
func (k *Checker) Judging(m *member.Entry) bool {
	c := k.byID[m.ID]
	return c != nil && c.judging && !c.hintOnly()
}

// Doubt checks a member, which may be nil, on no better ground than a hint. Many
// members may get the same hint, so each waits a random time, and the first
// verdict spares the rest from asking witnesses.
func (k *Checker) Doubt(m *member.Entry) {
	if m != nil && m != k.members.Self() && (m.Live() || m.Status == member.Unknown) {
		wait := k.of(m).ProbeTime + time.Duration(k.rand.Int64N(int64(k.of(m).SuspectAfter)))
		k.judge(m, k.clock.Queued(wait, k.owed()))
	}
}

// owed counts the answers that this member waits for, or is about to.
func (k *Checker) owed() int { return len(k.byID) + len(k.hints.queue) }

// QueueDoubt is Doubt for hints that can come by the thousand.
func (k *Checker) QueueDoubt(id uint64) { k.hints.queue = append(k.hints.queue, hint{id: id}) }

// hintOnly reports whether a check rests on nothing that this member saw, and on no verdict.
func (c *check) hintOnly() bool { return c.judging && !c.watched && c.announced == member.NoCause }

// judge returns a check that suspects the member after wait at the latest.
func (k *Checker) judge(m *member.Entry, wait time.Duration) *check {
	c := k.start(m)
	c.mayBeBrief = c.mayBeBrief && c.announced != member.NoCause // Only another's verdict excuses the burst.
	if wait = k.clock.Stretch(wait); k.health.Lossy() {
		wait = k.of(m).AloneTime / 2 // The answers are probably being lost at this end.
	}
	if at := k.clock.Now.Add(wait + m.RTT()); !c.judging {
		c.judging, c.endAt, c.suspectAt = true, time.Time{}, at
		k.AddWitness(m, m.Voucher)
	} else if !c.suspectAt.IsZero() {
		c.suspectAt = alarm.Earliest(c.suspectAt, at)
	}
	return c
}

// suspect turns to the kernel and to witnesses, once pings alone have failed.
func (k *Checker) suspect(c *check) {
	now := k.clock.Now
	c.suspectAt = time.Time{}
	c.note(now, k.members.Self().ID, member.NoAnswer)
	if c.announced == member.NoCause {
		c.endAt = now.Add(k.probeTime(c.m))
		if !c.swept || c.watched { // A sweep has sent a whole burst by now.
			c.probe.Restart(now)
		}
		c.probe.StartDialling(now)
		k.pickWitnesses(c)
		if c.watched {
			// A witness that gets through does so at once, and then nobody else need be troubled.
			c.shareAt = now.Add(k.of(c.m).PingGap + 2*c.m.RTT())
		}
		k.noteSuspect(c.m)
	}
	// SWIM keeps declaring dead a member that few can reach, and the witnesses may
	// all be among the rest. So a hint is not shown until everyone could have vouched.
	if !c.hintOnly() {
		k.showSuspicion(c)
	}
}

func (k *Checker) showSuspicion(c *check) {
	if c.announced == member.Stalled {
		k.members.SetStatus(c.m, member.Suspect, member.Stalled, c.evidence)
	} else if c.m.Status != member.Unknown && c.m.Cause != member.Stalled {
		k.members.SetStatus(c.m, member.Suspect, member.Unreachable, c.evidence)
	}
}

// shareSuspicion has a suspicion announced, so that the others probe while the
// witnesses do. That only saves time, so it is left out when the silence has
// another likely cause, and when this machine has no time to spare.
func (k *Checker) shareSuspicion(c *check) {
	c.shareAt = time.Time{}
	explained := c.probe.Connected() || c.probe.Refused() || c.m.Cause == member.Stalled || c.m.Voucher != 0
	if !c.shared && c.announced == member.NoCause && !explained && !k.health.Lossy() && !k.clock.Starved() && !k.sweeps.widespread(k.clock) {
		c.shared, k.suspicions = true, append(k.suspicions, c.m)
	}
}

// TakeSuspicions returns the members whose suspicion is to be announced.
func (k *Checker) TakeSuspicions() (suspects []*member.Entry) {
	suspects, k.suspicions = k.suspicions, nil
	return suspects
}

// hints holds the members that wait to be doubted.
type hints struct {
	queue     []hint
	nextStart time.Time
}

type hint struct {
	id uint64
	// distance is how many places away in the ring a sweep found the member. It is zero for other hints.
	distance int
}

// take returns the next batch, if it is due.
func (h *hints) take(now time.Time) (batch []hint) {
	if n := min(len(h.queue), timing.StartBatch); n > 0 && !now.Before(h.nextStart) {
		batch, h.queue, h.nextStart = h.queue[:n], h.queue[n:], now.Add(timing.StartGap)
	}
	return batch
}
