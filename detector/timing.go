package detector

import "time"

const (
	// burst is the least number of pings before silence counts. At 10% loss
	// one ping fails 19% of the time, and ten fail once in 16 million.
	burst = 10
	// crashWait is the least time between a refusal and a verdict, in which an
	// echo can show that it was a firewall that refused.
	crashWait = 20 * time.Millisecond
	// slowPing paces a probe that has outlasted its burst, and healing.
	slowPing = 250 * time.Millisecond
	// maxLateness is how late a call may be before it counts as a pause.
	maxLateness = 100 * time.Millisecond
	// maxRTT keeps one wild sample from stretching a deadline without end.
	maxRTT = time.Second
	// nearby is a round trip too short to matter to any deadline.
	nearby     = 5 * time.Millisecond
	readingGap = 150 * time.Millisecond
	// maxBeat holds however long FailAfter is, since beats also carry the digest
	// that founding and repair wait for.
	maxBeat = time.Second

	// At most paceCount checks, and as many hails, start in each paceGap, so
	// that the answers fit in a socket's buffer.
	paceCount = 32
	paceGap   = 5 * time.Millisecond
	// fullSpeedChecks holds a member to about 2,000 pings a second.
	fullSpeedChecks = 64
)

// timing shares out FailAfter. At 1.5 s, silence costs at most 500 ms to
// notice, 330 ms with witnesses and 330 ms first-hand; the rest is slack.
type timing struct {
	beat time.Duration
	// nudge is when a watcher starts to ping: one beat is missing.
	nudge time.Duration
	// silence is when it suspects.
	silence time.Duration
	ping    time.Duration
	// probe is how long a probe waits, besides two round trips.
	probe time.Duration
	// grace is how long a member is pinged on a rumour before it is suspected.
	grace time.Duration
	// alone is how long silence must last when nobody can confirm it.
	alone time.Duration
	stall time.Duration
}

func newTiming(cfg Config) timing {
	unit := cfg.FailAfter / 150
	return timing{
		beat: min(20*unit, maxBeat), nudge: 30 * unit, silence: 50 * unit,
		ping: 3 * unit, probe: 33 * unit, grace: 12 * unit,
		alone: 470 * unit, stall: cfg.StallAfter,
	}
}

// strain slows the detector down on a machine that keeps waking it late. Probes
// cost work, so without it a busy cluster would probe itself busier.
type strain struct {
	// doublings is how often the gaps and deadlines have been doubled.
	doublings int
	calmAt    time.Time
}

const (
	maxDoublings = 3
	// strainMemory is how long without a late call undoes one doubling.
	strainMemory = 2 * time.Second
)

// paused reports whether a call that is this late means a pause. One pause
// alone, as of a process that was frozen, is no strain.
func (s *strain) paused(now time.Time, lateness time.Duration) bool {
	recent := now.Before(s.calmAt)
	if lateness > s.stretch(maxLateness) {
		if recent {
			s.doublings = min(s.doublings+1, maxDoublings)
		}
		s.calmAt = now.Add(strainMemory)
		return true
	}
	if !recent && s.doublings > 0 {
		s.doublings--
		s.calmAt = now.Add(strainMemory)
	}
	return false
}

func (s *strain) stretch(d time.Duration) time.Duration { return d << s.doublings }

// paced stretches the gap between two sends of a check, so that all the checks
// together send no more than fullSpeedChecks would.
func (d *Detector) paced(gap time.Duration) time.Duration {
	return d.strain.stretch(gap * time.Duration(max(len(d.checks.running), fullSpeedChecks)) / fullSpeedChecks)
}

// earliest ignores zero times.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// reached reports whether a deadline is set and has come.
func (d *Detector) reached(t time.Time) bool { return !t.IsZero() && !d.now.Before(t) }

func (d *Detector) micros() uint32 { return uint32(d.now.UnixMicro()) }

// roundTrip estimates the time to a member as the lower of its last two
// readings. A busy process or a queue delays an echo and nothing speeds one up,
// so one high reading is more likely noise than distance.
type roundTrip struct {
	rtt time.Duration
	// The echoes of one burst make one reading: the lowest of them.
	reading, previous time.Duration
	readAt            time.Time
}

func (r *roundTrip) add(now time.Time, sample time.Duration) {
	sample = min(max(sample, 1), maxRTT)
	if now.Sub(r.readAt) > readingGap {
		r.previous, r.reading, r.readAt = r.reading, sample, now
	}
	r.reading = min(r.reading, sample)
	if r.rtt = r.reading; r.previous != 0 {
		r.rtt = min(r.reading, r.previous)
	}
}

// unsure reports whether a second reading could change a deadline much.
func (r *roundTrip) unsure() bool { return r.reading > nearby && r.reading > 2*r.previous }
