package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// age words a duration in at most two units.
func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Truncate(100*time.Millisecond).Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
}

func ageOf(t, now time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return age(now.Sub(t))
}

func ageMS(ms *int64) string {
	if ms == nil {
		return "-"
	}
	return age(time.Duration(*ms) * time.Millisecond)
}

// clock is a time of day in now's zone, with the date unless it is today.
func clock(t, now time.Time) string {
	if t = t.In(now.Location()); t.Format(time.DateOnly) != now.Format(time.DateOnly) {
		return t.Format("2006-01-02 15:04:05.000")
	}
	return t.Format("15:04:05.000")
}

// moment starts a row of a timeline.
func moment(t, now time.Time, rest ...span) row {
	return append(row{{dim, clock(t, now)}, {dim, ageOf(t, now) + " ago"}}, rest...)
}

// orDash keeps an empty cell a field, for awk and its kind.
func orDash(text string) string { return cmp.Or(text, "-") }

// listOf words names as "a, b and c".
func listOf(names []string) string {
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

// withDetail joins a word and its explanation, of which either may be empty.
func withDetail(word, detail string) string {
	if word == "" || detail == "" {
		return word + detail
	}
	return word + ": " + detail
}

func countOf(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
