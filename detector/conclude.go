package detector

import (
	"slices"
	"time"

	"github.com/muster/muster/detector/internal/wire"
)

// concludeCrash ends a check that was refused and got no echo. Unless this
// member saw its link close, others are first given the chance to vouch.
func (d *Detector) concludeCrash(c *check) {
	if (c.rumour == NoCause || c.rumour == Stalled) && d.accuse(c, Crashed) {
		c.crashAt = d.now.Add(crashWait + 2*c.m.rtt)
		return
	}
	d.fail(c, Crashed)
}

// conclude judges a burst that got no answer.
func (d *Detector) conclude(c *check) {
	c.note(d.now, d.self.ID, NoAnswer)
	switch waited := d.now.Sub(c.silentSince); {
	case !c.crashAt.IsZero():
		// concludeCrash is about to.
	case c.handshake() || c.rumour == Stalled || c.m.Cause == Stalled:
		if waited >= d.times.stall {
			d.fail(c, Stalled)
			return
		}
		if c.rumour != Stalled {
			d.accuse(c, Stalled)
		}
		d.setStatus(c.m, Suspect, Stalled, c.evidence)
		c.endAt = c.silentSince.Add(d.times.stall)
	case d.health.lossy && waited < d.times.alone:
		c.endAt = d.now.Add(d.probeTime(c.m))
	case c.rumour != NoCause:
		d.showSuspicion(c)
		d.fail(c, Unreachable)
	case c.confirmed():
		if d.accuse(c, Unreachable) {
			// The others take longer than this anyway, and one may vouch.
			c.endAt = d.now.Add(d.times.grace + 2*c.m.rtt)
			return
		}
		d.showSuspicion(c)
		d.fail(c, Unreachable)
	default:
		d.concludeAlone(c, waited)
	}
}

// concludeAlone handles silence that no witness has confirmed. It may be this
// member that is cut off, so it looks for anyone at all, and waits.
func (d *Detector) concludeAlone(c *check, waited time.Duration) {
	d.showSuspicion(c)
	if d.now.Sub(d.health.lastHeard) > d.times.silence {
		d.health.isolated = true
	}
	if waited >= d.times.alone {
		d.fail(c, Unreachable)
		return
	}
	d.sweep()
	d.recruit(c)
	c.endAt = earliest(d.now.Add(d.probeTime(c.m)), c.silentSince.Add(d.times.alone))
}

func (d *Detector) fail(c *check, cause Cause) {
	d.endCheck(c.m)
	c.m.via = 0
	d.setStatus(c.m, Failed, cause, c.evidence)
}

// maxEvidence keeps a verdict small enough for a dozen to share a datagram.
const maxEvidence = 8

// note keeps each observer's first finding of each kind, in order of time.
func (c *check) note(at time.Time, by uint64, found Finding) {
	same := func(o Observation) bool { return o.By == by && o.Finding == found }
	if slices.ContainsFunc(c.evidence, same) {
		return
	}
	if len(c.evidence) >= maxEvidence {
		// The newest finding decides, so it displaces the one before it.
		c.evidence = c.evidence[:maxEvidence-1]
	}
	c.evidence = append(c.evidence, Observation{at, by, found})
	slices.SortStableFunc(c.evidence, func(a, b Observation) int { return a.At.Compare(b.At) })
}

func (d *Detector) verdict(m *member, cause Cause, evidence []Observation) *wire.Verdict {
	v := &wire.Verdict{Subject: m.ID, Boot: m.Boot, Cause: wire.Cause(cause), Nonce: m.nonce}
	for _, o := range evidence {
		age := uint32(min(d.now.Sub(o.At), 24*time.Hour).Milliseconds())
		v.Evidence = append(v.Evidence, &wire.Observation{By: o.By, Finding: wire.Finding(o.Finding), AgeMs: age})
	}
	return v
}
