// Package outcome reads the words with which a holder releases a lock.
//
// A flag beside them would be simpler, but an agent or a leader of the first
// release would drop it, and a failed run would pass for a good one.
package outcome

import "strings"

// Expired is what a leader writes for a holder that fell silent.
const Expired = "expired"

// Failed reports whether a run ended badly, or without a word. A holder that lets go as
// it was asked to has done well, unless it ran for a once-key: that work is left undone.
func Failed(outcome string, once bool) bool {
	gist, _, _ := strings.Cut(outcome, ":")
	if status, ok := strings.CutPrefix(gist, "exit "); ok {
		return status != "0"
	}
	switch gist {
	case "failed", "lost", Expired, "killed":
		return true
	case "let go", "stopped":
		return once
	}
	return false
}
