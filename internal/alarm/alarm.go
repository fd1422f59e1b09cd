// Package alarm works out when a state machine must next be woken. The zero time means never.
package alarm

import "time"

// Earliest returns the earliest of the deadlines that are set, or zero if none is.
func Earliest(deadlines ...time.Time) (at time.Time) {
	for _, t := range deadlines {
		if !t.IsZero() && (at.IsZero() || t.Before(at)) {
			at = t
		}
	}
	return at
}

// Next is Earliest for only those deadlines that are still to come.
func Next(now time.Time, deadlines ...time.Time) (at time.Time) {
	for _, t := range deadlines {
		if t.After(now) {
			at = Earliest(at, t)
		}
	}
	return at
}
