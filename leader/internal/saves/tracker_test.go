package saves

import (
	"slices"
	"testing"
	"time"
)

func TestOnlyWhatHoldsWithAndWithoutTheSaveInFlightCounts(t *testing.T) {
	now := time.Unix(1000, 0)
	tracker := NewTracker(Summary{Promise: 2 * time.Second}, HangAfter)
	for _, step := range []struct{ next, during time.Duration }{{5 * time.Second, 2 * time.Second}, {time.Second, time.Second}} {
		tracker.Begin(now, Summary{Promise: step.next})
		during := tracker.Promise()
		if tracker.End(now, false); during != step.during || tracker.Promise() != step.next {
			t.Errorf("saving %v: %v counted during the save, and %v after it", step.next, during, tracker.Promise())
		}
	}
}

func TestItemWaitsForTheSaveThatHasItsChange(t *testing.T) {
	var q Queue[string]
	q.Add("in this save", false)
	q.Add("in the next", true)
	first := q.End()
	q.Begin()
	if second := q.End(); !slices.Equal(first, []string{"in this save"}) || !slices.Equal(second, []string{"in the next"}) {
		t.Errorf("released %q, and then %q", first, second)
	}
}

func TestOneLongSaveSaysLittleAboutTheNext(t *testing.T) {
	const quick, long = time.Millisecond, 4 * time.Second
	tracker, now := NewTracker(Summary{}, HangAfter), time.Unix(0, 0)
	for i, save := range []struct {
		lasts  time.Duration
		faulty bool
		counts time.Duration
	}{
		{quick, false, quick}, {time.Second, false, time.Second},
		{quick, false, quick}, {long, false, slowSave}, {long, false, long},
		{quick, false, quick}, {long, true, quick}, {long, true, long},
	} {
		tracker.Begin(now, Summary{})
		now = now.Add(save.lasts)
		if tracker.End(now, save.faulty); tracker.Took() != save.counts {
			t.Errorf("save %d counts as %v, want %v", i+1, tracker.Took(), save.counts)
		}
	}
}
