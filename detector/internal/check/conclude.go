package check

// How a check ends: the member answers, or its evidence becomes a verdict.

import (
	"time"

	"github.com/muster/muster/detector/internal/member"
	"github.com/muster/muster/detector/internal/probe"
	"github.com/muster/muster/detector/internal/timing"
	"github.com/muster/muster/detector/internal/wire"
	"github.com/muster/muster/internal/alarm"
)

// NoteAlive ends the check of a member whose answer reached by, and tells those who wait.
func (k *Checker) NoteAlive(m *member.Entry, by uint64, restarted bool) {
	c, firstHand := k.byID[m.ID], by == k.members.Self().ID
	// A witness reports only what it got itself. If it passed on another's word, two
	// members could keep a dead one alive by vouching to each other.
	if c == nil || !firstHand && !c.judging {
		return
	}
	if k.accused[m.ID] != member.NoCause && !restarted {
		k.Retract(m, by)
	}
	k.End(m)
	if firstHand {
		for _, asker := range c.askers {
			asker.Report(k.out, m, member.Answered)
		}
	}
}

// concludeCrash ends a check that was refused and got no echo. A firewall may
// refuse this member alone, so unless a crash has been announced already, the
// others are told first and have a moment to vouch.
func (k *Checker) concludeCrash(c *check) {
	if (c.announced == member.NoCause || c.announced == member.Stalled) && k.accuse(c, member.Crashed) {
		c.probe.PostponeCrash(k.clock.Now.Add(probe.CrashWait + 2*c.m.RTT()))
		return
	}
	k.fail(c, member.Crashed)
}

// concludeSilence judges a burst that got no answer.
func (k *Checker) concludeSilence(c *check) {
	now := k.clock.Now
	c.note(now, k.members.Self().ID, member.NoAnswer)
	switch waited := now.Sub(c.silentSince); {
	case c.probe.Refused():
		// concludeCrash is about to.
	case c.probe.Connected() || c.panel.Connected() || c.announced == member.Stalled || c.m.Cause == member.Stalled:
		k.concludeStall(c, waited)
	case k.health.Lossy() && waited < k.of(c.m).AloneTime:
		c.endAt = now.Add(k.probeTime(c.m)) // The answers are probably being lost at this end.
	case c.announced == member.NoCause && !c.panel.Confirmed():
		k.concludeAlone(c, waited)
	case c.announced == member.NoCause && k.accuse(c, member.Unreachable):
		// A member that was no witness may still reach it. The others wait as long.
		c.endAt = now.Add(k.of(c.m).Grace + 2*c.m.RTT())
	case !c.lastPingSent:
		// The member may have come back since the ping before, so it is asked once more.
		// All members ask at this moment, and the answer may have to queue behind the others'.
		k.out.Ping(c.m.Peer(), c.m.Nonce)
		c.lastPingSent, c.endAt = true, now.Add(k.clock.Stretch(max(timing.Nearby, k.of(c.m).LastWait))+c.m.RTT())
	default:
		k.showSuspicion(c)
		k.fail(c, member.Unreachable)
	}
}

// concludeStall handles a silent process on a host that is up. It is paused or
// overloaded, and will most likely be back, so it gets the longer deadline.
func (k *Checker) concludeStall(c *check, waited time.Duration) {
	if waited >= k.of(c.m).StallAfter {
		k.fail(c, member.Stalled)
		return
	}
	if c.announced != member.Stalled {
		k.accuse(c, member.Stalled)
	}
	k.members.SetStatus(c.m, member.Suspect, member.Stalled, c.evidence)
	c.endAt = c.silentSince.Add(k.of(c.m).StallAfter)
}

// concludeAlone handles silence that no witness has confirmed. It may be this
// member that is cut off, so it announces nothing, looks for anyone at all, and waits.
func (k *Checker) concludeAlone(c *check, waited time.Duration) {
	k.showSuspicion(c)
	k.health.NoWitness(k.clock.Now, k.of(c.m).SuspectAfter)
	if waited >= k.of(c.m).AloneTime {
		k.fail(c, member.Unreachable)
		return
	}
	k.sweep()
	k.pickWitnesses(c)
	c.endAt = alarm.Earliest(k.clock.Now.Add(k.probeTime(c.m)), c.silentSince.Add(k.of(c.m).AloneTime))
}

func (k *Checker) fail(c *check, cause member.Cause) {
	k.End(c.m)
	c.m.Voucher = 0
	k.members.SetStatus(c.m, member.Failed, cause, c.evidence)
}

// accuse has a verdict announced once, and reports whether this call did. A verdict
// makes every member probe, so one that hears badly accuses nobody. Nor does one
// that only remembers the subject, whose failure is old news to the others.
func (k *Checker) accuse(c *check, cause member.Cause) bool {
	if c.probe.Connected() {
		c.note(k.clock.Now, k.members.Self().ID, member.Accepted)
	}
	if k.accused[c.m.ID] == cause || k.health.Lossy() || c.m.Status == member.Unknown {
		return false
	}
	k.accused[c.m.ID] = cause
	k.verdicts = append(k.verdicts, c.m.Verdict(k.clock.Now, cause, c.evidence))
	return true
}

// Retract takes a verdict back. It names who reached the member, so that others
// that cannot reach it know whom to ask.
func (k *Checker) Retract(m *member.Entry, reachedBy uint64) {
	k.verdicts = append(k.verdicts, &wire.Verdict{Subject: m.ID, Boot: m.Boot, Via: reachedBy})
}

// TakeVerdicts returns the verdicts to announce, and the members that stand
// accused. Both are valid until the Checker is next called.
func (k *Checker) TakeVerdicts() (verdicts []*wire.Verdict, accused map[uint64]member.Cause) {
	verdicts, k.verdicts = k.verdicts, k.verdicts[:0]
	return verdicts, k.accused
}
