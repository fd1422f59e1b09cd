package timing

import (
	"testing"
	"time"

	"github.com/muster/muster/internal/timings"
)

func TestOneSlowEchoDoesNotStretchDeadlines(t *testing.T) {
	var r RoundTrip
	now := time.Unix(0, 0)
	for i, step := range []struct{ sample, want time.Duration }{{1e6, 1e6}, {900e6, 1e6}, {1e6, 1e6}, {150e6, 1e6}, {160e6, 150e6}} {
		now = now.Add(time.Second)
		if r.AddSample(now, step.sample); r.RTT() != step.want {
			t.Errorf("after reading %d: %v, want %v", i, r.RTT(), step.want)
		}
	}
}

func TestOldSlowEchoesDelayAHintOnlyALittleAndOnlyUntilAPromptOne(t *testing.T) {
	const wait = 300 * time.Millisecond
	c := New(time.Unix(10, 0), timings.LAN.Set)
	for range 3 {
		c.Now = c.Now.Add(time.Second)
		c.NoteEcho(time.Minute)
	}
	c.Now = c.Now.Add(time.Hour)
	if got := c.Queued(wait, 0); got <= wait || got > 1500*time.Millisecond {
		t.Errorf("after slow echoes the wait is %v", got)
	}
	c.NoteEcho(time.Millisecond)
	if got := c.Queued(wait, 0); got != wait {
		t.Errorf("after a prompt echo the wait is %v", got)
	}
}

func TestTheEchoesOfAPauseDoNotStretchDeadlines(t *testing.T) {
	const ms = time.Millisecond
	var r RoundTrip
	now := time.Unix(10, 0)
	echo := func(after, took time.Duration) {
		now = now.Add(after)
		r.AddSample(now, took)
	}
	echo(0, 300*ms)
	echo(5000*ms, 3000*ms)
	if echo(400*ms, 2500*ms); r.RTT() != 300*ms {
		t.Errorf("after two late echoes of one pause the round trip is %v", r.RTT())
	}
	echo(time.Second, 300*ms)
	echo(5000*ms, 550*ms)
	if r.NoteSilence(); !r.NeedsReading() {
		t.Error("a high reading that ended a silence is not taken again, so the next pause would confirm it")
	}
	if echo(time.Second, 310*ms); r.NeedsReading() || r.RTT() != 310*ms {
		t.Errorf("after a clean reading the round trip is %v, and in doubt: %v", r.RTT(), r.NeedsReading())
	}
}

func TestOnlyRepeatedPausesStretchDeadlinesAndCalmUndoesIt(t *testing.T) {
	c := New(time.Unix(0, 0), timings.LAN.Set)
	for i, step := range []struct{ wait, late, want time.Duration }{
		{0, time.Second, 1}, {0, time.Second, 2}, {0, time.Second, 4}, {0, time.Second, 8}, {0, time.Second, 8},
		{calmTime, 0, 4}, {calmTime / 2, 0, 4}, {calmTime / 2, 0, 2},
	} {
		due := c.Now.Add(step.wait)
		if pause := c.Advance(due.Add(step.late), due); pause != step.late || c.Stretch(1) != step.want {
			t.Errorf("step %d: a pause of %v and a factor of %d, want %v and %d", i, pause, c.Stretch(1), step.late, step.want)
		}
	}
}

func TestSteadyLatenessStretchesDeadlinesInProportion(t *testing.T) {
	for late, want := range map[time.Duration]time.Duration{150e6: 1500e6, 450e6: 4500e6} {
		c := New(time.Unix(0, 0), timings.LAN.Set)
		for i := range 20 {
			due := c.Now.Add(500 * time.Millisecond)
			if pause := c.Advance(due.Add(late), due); i > 3 && (pause != 0 || c.Stretch(time.Second) != want) {
				t.Fatalf("call %d, %v late: a pause of %v and a second of %v, want none and %v", i, late, pause, c.Stretch(time.Second), want)
			}
		}
	}
}
