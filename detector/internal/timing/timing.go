// Package timing holds the detector's time: the present moment, the deadlines
// that follow from the settings, and the estimate of a round trip.
package timing

import (
	"time"

	"github.com/muster/muster/internal/timings"
)

const (
	// At most StartBatch checks, and as many discovery probes, start in each
	// StartGap, so that the answers fit in a socket's buffer.
	StartBatch = 32
	StartGap   = 5 * time.Millisecond
	// SmallCluster is the most members that may all probe one host at full speed.
	SmallCluster = 64
	// MaxRTT keeps one wild sample from stretching a deadline without end.
	MaxRTT = time.Second
	// Nearby is a round trip too short to matter to any deadline.
	Nearby = 5 * time.Millisecond

	// maxBeatGap holds however long FailAfter is, because beats also carry the
	// digest that founding and the exchange of views wait for.
	maxBeatGap = time.Second
	// latenessAtLAN is how late a call may be, by default, before it counts as a pause.
	latenessAtLAN = 100 * time.Millisecond
	maxDoublings  = 3
	// calmTime is how long without a pause undoes one doubling.
	calmTime = 2 * time.Second
	// fullSpeedProbes holds a member to about 2,000 pings a second.
	fullSpeedProbes = 64
	// Up to promptProbes unanswered hints keep their pace. More wait up to maxQueued times as long.
	promptProbes = 8
	maxQueued    = 10
	// Echoes that come within readingGap of each other make one reading.
	readingGap = 150 * time.Millisecond
)

// Deadlines are the shares of one FailAfter. The figures are for 1.5 s, of which
// silence costs 500 ms to suspect, 330 ms with witnesses and 120 ms of grace. A
// member that missed the suspicion takes 210 ms more. The rest is slack.
type Deadlines struct {
	BeatGap      time.Duration // 200 ms between beats.
	PingAfter    time.Duration // After 300 ms a beat is missing, and the watcher pings.
	SuspectAfter time.Duration // After 500 ms it suspects.
	PingGap      time.Duration // 30 ms between the pings of a probe.
	ProbeTime    time.Duration // A probe lasts 330 ms, besides two round trips.
	Grace        time.Duration // An accused member has 120 ms to answer or be vouched for.
	LastWait     time.Duration // The ping that ends the grace has 20 ms for its answer.
	AloneTime    time.Duration // Silence that nobody confirms must last 4.7 s.
	StallAfter   time.Duration
}

func shareOut(failAfter, stallAfter time.Duration) Deadlines {
	unit := failAfter / 150
	return Deadlines{
		BeatGap: min(20*unit, maxBeatGap), PingAfter: 30 * unit, SuspectAfter: 50 * unit,
		PingGap: 3 * unit, ProbeTime: 33 * unit, Grace: 12 * unit, LastWait: 2 * unit, AloneTime: 470 * unit, StallAfter: stallAfter,
	}
}

// Clock is the time as the detector was last told it, with the local member's
// deadlines. Other parts only read it.
type Clock struct {
	Now time.Time
	Deadlines

	own timings.Set
	// maxLateness is how late a call may be before it counts as a pause.
	maxLateness time.Duration
	doublings   int
	calmAt      time.Time
	// worst is the longest that a call has lately been late.
	worst time.Duration
	// echoes times the answers of all members together. A new member has no round
	// trip of its own yet, and is unlikely to answer sooner than the quickest of the rest.
	//
	// It needs no ageing. The next prompt echo from anybody lowers it at once. Until then
	// it only delays what a hint asks for, by 1.5 s at most, and never a missed beat's check.
	echoes RoundTrip
}

// New returns the clock of a member with the given timings.
func New(now time.Time, own timings.Set) *Clock {
	c := &Clock{Now: now, Deadlines: shareOut(own.FailAfter, own.StallAfter), own: own}
	c.maxLateness = c.Scale(latenessAtLAN)
	return c
}

// For returns the deadlines by which to judge a member that states these timings.
// A slow member beats seldom and is allowed long pauses, so a quick one would fail
// it for behaving as it was told to. The longer of the two therefore counts.
func (c *Clock) For(theirs timings.Set) Deadlines {
	if theirs.FailAfter == 0 {
		theirs = c.own.Assumed()
	}
	return shareOut(max(c.own.FailAfter, theirs.FailAfter), max(c.own.StallAfter, theirs.StallAfter))
}

// Scale fits a gap between retries, as it is by default, to the local timings.
func (c *Clock) Scale(gap time.Duration) time.Duration { return timings.Scale(gap, c.own.FailAfter) }

// Advance moves the clock, for a call that was wanted by due. If the call is so
// late that this process must have been paused, it returns the length of the pause.
//
// A machine that is short of CPU pauses again and again. Its answers are late,
// so its peers probe it, and probes cost more CPU. To break that circle, each
// pause that soon follows another doubles the lateness that is tolerated, and the
// gaps and deadlines grow with the lateness that is measured.
func (c *Clock) Advance(now, due time.Time) (pause time.Duration) {
	lateness, recent := now.Sub(Later(due, c.Now)), now.Before(c.calmAt)
	c.Now = now
	switch tolerated := c.maxLateness << c.doublings; {
	case lateness > tolerated:
		if recent {
			c.doublings = min(c.doublings+1, maxDoublings)
		} else {
			c.worst = 0
		}
		c.worst, c.calmAt = max(c.worst, lateness), now.Add(calmTime)
		return lateness
	case c.doublings == 0:
	case lateness > tolerated/2:
		// The last doubling is still needed. If it were undone, the next such call would
		// count as a pause and restart every probe, and none might ever finish.
		c.worst, c.calmAt = max(c.worst, lateness), now.Add(calmTime)
	case !recent:
		c.doublings--
		c.worst, c.calmAt = min(c.worst, tolerated/2), now.Add(calmTime)
	}
	return 0
}

// Stretch lengthens a gap or a deadline while this process keeps being paused:
// threefold if it is woken 300 ms late, and eightfold at most.
func (c *Clock) Stretch(d time.Duration) time.Duration {
	lateness := min(max(c.worst, c.maxLateness), c.maxLateness<<c.doublings)
	return time.Duration(float64(d) * float64(lateness) / float64(c.maxLateness))
}

// Starved reports whether this process keeps being paused.
func (c *Clock) Starved() bool { return c.doublings > 0 }

// Paced stretches the gap between two sends of one probe, so that all the
// running probes together send no more than fullSpeedProbes would.
func (c *Clock) Paced(gap time.Duration, probes int) time.Duration {
	return c.Stretch(gap * time.Duration(max(probes, fullSpeedProbes)) / fullSpeedProbes)
}

// Queued stretches a wait for one of many answers that nothing urgent hangs on.
//
// When a crowd starts, each member pings all the others at once, and the echoes
// queue. To ask again at the usual pace would lengthen that queue, and so bring
// more asking. The more answers a member is owed, the longer it therefore waits.
func (c *Clock) Queued(wait time.Duration, owed int) time.Duration {
	return max(wait*time.Duration(min(max(owed, promptProbes), maxQueued*promptProbes))/promptProbes, c.echoes.RTT()*3/2)
}

// Queueing reports whether a member that is owed so many answers should ask for no more than it must.
func (c *Clock) Queueing(owed int) bool { return owed > promptProbes && c.echoes.RTT() > Nearby }

// NoteEcho takes the time that any member's echo took.
// Here a queue is the very thing to measure, so every echo may begin a reading.
func (c *Clock) NoteEcho(took time.Duration) {
	c.echoes.add(c.Now, took, c.Now.Sub(c.echoes.readAt) > readingGap)
}

// Reached reports whether a deadline is set and has come.
func (c *Clock) Reached(t time.Time) bool { return !t.IsZero() && !c.Now.Before(t) }

// Micros is the time as a ping carries it.
func (c *Clock) Micros() uint32 { return uint32(c.Now.UnixMicro()) }

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Postpone moves a deadline, if it is set, to until at the soonest.
func Postpone(deadline *time.Time, until time.Time) {
	if !deadline.IsZero() {
		*deadline = Later(*deadline, until)
	}
}

// RoundTrip estimates the time to a member as the lower of its last two
// readings. A busy process or a queue delays an echo and nothing speeds one up,
// so one high reading is more likely noise than distance.
type RoundTrip struct {
	rtt, reading, previous time.Duration
	readAt                 time.Time
	// afterSilence means that the newest reading came from a member that had been silent.
	afterSilence bool
}

// RTT is the estimate. It is zero before the first echo.
func (r *RoundTrip) RTT() time.Duration { return r.rtt }

// AddSample takes the time that one echo took.
//
// A process that wakes from a pause answers all the pings that waited for it, and
// copies that went by TCP can follow much later. If those made two readings, both
// would be of the pause. So a reading begins only with a ping sent after the last began.
func (r *RoundTrip) AddSample(now time.Time, sample time.Duration) {
	r.add(now, sample, now.Sub(r.readAt) > max(readingGap, sample))
}

func (r *RoundTrip) add(now time.Time, sample time.Duration, newReading bool) {
	sample = min(max(sample, 1), MaxRTT)
	if newReading {
		r.previous, r.reading, r.readAt, r.afterSilence = r.reading, sample, now, false
	}
	r.reading = min(r.reading, sample)
	if r.rtt = r.reading; r.previous != 0 {
		r.rtt = min(r.reading, r.previous)
	}
}

// NoteSilence says that the newest reading ended a silence. The ping may have waited
// in the socket of a paused process, so the reading can be too high by the gap between
// pings. Two pauses in a row would then lengthen the member's deadlines for good.
func (r *RoundTrip) NoteSilence() { r.afterSilence = true }

// NeedsReading reports whether another reading could change a deadline much.
func (r *RoundTrip) NeedsReading() bool {
	return r.reading > Nearby && (r.reading > 2*r.previous || r.afterSilence && r.reading > r.rtt+Nearby)
}
