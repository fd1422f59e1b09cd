package seal

import (
	"slices"
	"sync"
	"time"
)

const (
	// reorder is how many of a sender's later packets may overtake one.
	reorder = 32
	// generation bounds memory: a session is forgotten after one or two of
	// these in silence. A replay after that revives nobody, since only the
	// echo of a new nonce does.
	generation = 5 * time.Minute
)

// Replays notices packets that have arrived before. The zero value is ready,
// and it is safe for concurrent use.
type Replays struct {
	mu           sync.Mutex
	young, old   map[uint64]*window
	nextRotation time.Time
}

// A sender has one counter for all its recipients, so the counters seen here
// are sparse and a bitmap would not do.
type window struct {
	floor  uint64
	recent []uint64 // Sorted, all above floor.
}

// Fresh records the packet and reports whether it is the first of its kind.
func (r *Replays) Fresh(now time.Time, h Header) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.After(r.nextRotation) {
		r.old, r.young = r.young, map[uint64]*window{}
		r.nextRotation = now.Add(generation)
	}
	w := r.young[h.Session]
	if w == nil {
		if w = r.old[h.Session]; w == nil {
			w = &window{}
		}
		r.young[h.Session] = w
	}
	at, seen := slices.BinarySearch(w.recent, h.Counter)
	if seen || h.Counter <= w.floor {
		return false
	}
	w.recent = slices.Insert(w.recent, at, h.Counter)
	if len(w.recent) >= reorder {
		w.floor = w.recent[0]
		w.recent = slices.Delete(w.recent, 0, 1)
	}
	return true
}
