package alarm

import (
	"testing"
	"time"
)

func TestZeroMeansNever(t *testing.T) {
	var never time.Time
	now := time.Unix(1000, 0)
	past, soon, late := now.Add(-time.Second), now.Add(time.Second), now.Add(time.Hour)
	for _, c := range []struct {
		deadlines      []time.Time
		earliest, next time.Time
	}{
		{nil, never, never},
		{[]time.Time{never, never}, never, never},
		{[]time.Time{never, late, soon, never}, soon, soon},
		{[]time.Time{late, past, now}, past, late},
	} {
		if got := Earliest(c.deadlines...); !got.Equal(c.earliest) {
			t.Errorf("Earliest(%v) = %v, want %v", c.deadlines, got, c.earliest)
		}
		if got := Next(now, c.deadlines...); !got.Equal(c.next) {
			t.Errorf("Next(%v) = %v, want %v", c.deadlines, got, c.next)
		}
	}
}
