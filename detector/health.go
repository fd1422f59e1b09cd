package detector

import (
	"slices"
	"time"
)

const (
	// A member is lossy once every neighbour's beats show this much loss, and
	// until one has stayed under the lower mark for lossCalm.
	lossHigh = 0.5
	lossLow  = 0.25
	lossCalm = 5 * time.Second
	// lossWeight is that of each new beat, and lossSamples how many make a reading.
	lossWeight  = 1.0 / 8
	lossSamples = 6
)

type health struct {
	// senders are the last few members heard, the latest first.
	senders   [4]uint64
	lastHeard time.Time
	isolated  bool
	lossy     bool
	calmSince time.Time
}

// lossMeter estimates loss as the share of beats that come after a gap. An
// outage is one gap however long it was, so a healed partition is not loss.
type lossMeter struct {
	seq     uint32
	samples int
	rate    float64
}

func (l *lossMeter) add(seq uint32) {
	step := int32(seq - l.seq)
	if l.samples > 0 && step <= 0 {
		return
	}
	if l.rate -= l.rate * lossWeight; l.samples > 0 && step > 1 {
		l.rate += lossWeight
	}
	l.seq = seq
	l.samples++
}

func (d *Detector) noteSender(id uint64) {
	h := &d.health
	at := slices.Index(h.senders[:], id)
	if at < 0 {
		at = len(h.senders) - 1
	}
	copy(h.senders[1:at+1], h.senders[:at])
	h.senders[0], h.lastHeard = id, d.now
}

// judgeLoss blames this member only when two links agree. One bad link may be
// the fault of its other end.
func (d *Detector) judgeLoss() {
	h := &d.health
	high, low := 0, 0
	for _, w := range d.watching.neighbours {
		switch {
		case w.loss.samples >= lossSamples && w.loss.rate > lossHigh:
			high++
		case w.loss.samples >= 2*lossSamples && w.loss.rate < lossLow:
			low++
		}
	}
	if low == 0 && len(d.ring) > 1 {
		h.calmSince = d.now
	}
	if lossy := high >= 2 || h.lossy && d.now.Sub(h.calmSince) < lossCalm; lossy != h.lossy {
		h.lossy = lossy
		d.updateReadiness()
	}
}

func (d *Detector) updateReadiness() {
	p := d.self.Profile
	p.Reason, p.Message = d.hold.reason, d.hold.message
	if p.Reason == "" && d.health.lossy {
		p.Reason, p.Message = "PacketLoss", "most packets to this member are lost; check its network link"
	}
	if p.Reason != d.self.Reason || p.Message != d.self.Message {
		d.publish(p)
	}
}

// Health reports on the local member's own position, as of the last Effects.
func (d *Detector) Health() Health {
	agree, differ := 0, 0
	for _, w := range d.watching.neighbours {
		heard := d.now.Sub(w.lastBeat) < 4*d.times.silence
		if heard && w.digest == d.digest {
			agree++
		} else if heard {
			differ++
		}
	}
	h := &d.health
	converged := differ == 0 && (agree > 0 || d.alone())
	return Health{Converged: converged && !h.isolated, Isolated: h.isolated, Lossy: h.lossy}
}

// alone reports whether no other member is live, nor about to be. Pings to the
// failed do not count, since those never end.
func (d *Detector) alone() bool {
	unlisted := func(h *hail) bool { return d.members[h.to.ID] == nil }
	return len(d.ring) == 1 && len(d.checks.queue) == 0 && len(d.checks.running) == 0 &&
		len(d.hails.queue) == 0 && !slices.ContainsFunc(d.hails.running, unlisted)
}
