// Package saves keeps track of what is on disk while saves run in the
// background. A crash can come at any point of a save, so until the save has
// landed a member may rely only on what is true with it and without it.
package saves

import "time"

// HangAfter is how long a save may last, or four leases if that is longer. The
// member then falls silent until it ends, so that others take its place.
const HangAfter = 5 * time.Second

// slowSave is three syncs of 500 ms, the slowest disk that elections are meant to allow for at once.
const slowSave = 1500 * time.Millisecond

// Identity is the part of a member's state that everything it says rests on.
//
// Suppose that a proposer announced a new cluster and crashed before saving it.
// It would restart as a fresh member and could found a second one. A pledge and
// the epoch of a recovery are alike. So while the identity is not on disk, a
// member sends nothing and publishes nothing. That is rare, and no lease runs then.
type Identity struct{ Pledge, Cluster, Epoch uint64 }

// Summary is what a save holds, as far as others may rely on it.
type Summary struct {
	Identity
	// Promise is how long the member will wait after a restart before it votes.
	Promise time.Duration
	// Marked means format 2, which the first release refuses.
	Marked bool
}

// Tracker follows one member's saves, of which one at most is in flight.
type Tracker struct {
	// saved is on disk. writing replaces it at some moment during the save in
	// flight, and is equal to it between saves.
	saved, writing Summary
	inFlight       bool
	began          time.Time
	hangAfter      time.Duration
	// lasted is the length of the last save, and took is as much of that as counts.
	lasted, took time.Duration
}

// NewTracker starts from what was loaded. A save that lasts hangAfter counts as hung.
func NewTracker(loaded Summary, hangAfter time.Duration) Tracker {
	return Tracker{saved: loaded, writing: loaded, hangAfter: hangAfter}
}

// Begin notes that a save has started.
func (t *Tracker) Begin(now time.Time, s Summary) { t.writing, t.inFlight, t.began = s, true, now }

// End notes that it has landed. faulty says that the disk was failing or stuck.
//
// One long save may only have waited for the disk to be mended, or for a frozen process
// to be resumed, and the next will then be quick. So it counts in full only if the save
// before it was as slow. Otherwise it counts up to slowSave, or not at all on a faulty disk.
func (t *Tracker) End(now time.Time, faulty bool) {
	lasted, credible := min(now.Sub(t.began), t.hangAfter), t.lasted
	if !faulty {
		credible = max(credible, slowSave)
	}
	t.saved, t.inFlight, t.lasted, t.took = t.writing, false, lasted, min(lasted, credible)
}

// InFlight reports whether a save is under way.
func (t *Tracker) InFlight() bool { return t.inFlight }

// Lacks reports whether s needs a save that has not begun yet.
func (t *Tracker) Lacks(s Summary) bool { return s != t.writing }

// Has reports whether a restart at this moment would find the given identity.
func (t *Tracker) Has(id Identity) bool { return id == t.saved.Identity && id == t.writing.Identity }

// Promise is the least that a restart at this moment would wait. A save in
// flight may be about to shorten the stored promise, so both values count.
func (t *Tracker) Promise() time.Duration { return min(t.saved.Promise, t.writing.Promise) }

// Marked reports whether the mark of format 2 is on the disk. It is never taken off.
func (t *Tracker) Marked() bool { return t.saved.Marked }

// Took is how long a save can be expected to last. Timers that wait for saves allow for it.
func (t *Tracker) Took() time.Duration { return t.took }

// HangsAt is when the save in flight will count as hung, or zero if there is none.
func (t *Tracker) HangsAt() time.Time {
	if !t.inFlight {
		return time.Time{}
	}
	return t.began.Add(t.hangAfter)
}

// Hung reports whether the save in flight has lasted too long to wait for.
func (t *Tracker) Hung(now time.Time) bool { return t.inFlight && !now.Before(t.HangsAt()) }
