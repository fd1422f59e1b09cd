package check

import (
	"fmt"
	"sync"
	"time"
)

// Store is a fenced register that holds a list. A leader reads the list, and
// some time later writes it back with one more entry. The store refuses any
// token below the highest it has seen, so an acknowledged entry can vanish only
// if two writers share a token. It is safe for concurrent use.
type Store struct {
	// Unfenced makes the store ignore tokens, to show what they prevent.
	Unfenced bool

	mu      sync.Mutex
	fence   uint64
	list    *entry
	acked   []*entry
	refused int
}

type entry struct {
	before *entry
	writer string
	token  uint64
	at     time.Time
}

// Append is a write that has been prepared and not yet made.
type Append struct{ entry *entry }

// Read prepares a write from the list as it is now.
func (s *Store) Read(writer string, token uint64) Append {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fence = max(s.fence, token)
	return Append{&entry{before: s.list, writer: writer, token: token}}
}

// Write replaces the list, and reports whether the store acknowledged it.
func (s *Store) Write(a Append) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.entry.token < s.fence && !s.Unfenced {
		s.refused++
		return false
	}
	a.entry.at = time.Now()
	s.list = a.entry
	s.acked = append(s.acked, a.entry)
	return true
}

// Writes counts the writes that were acknowledged and refused.
func (s *Store) Writes() (acked, refused int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.acked), s.refused
}

// Violations reports the first acknowledged write that the list lacks.
func (s *Store) Violations() []Violation {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := map[*entry]bool{}
	for e := s.list; e != nil; e = e.before {
		kept[e] = true
	}
	for _, e := range s.acked {
		if !kept[e] {
			return []Violation{{e.at, LostWrite, e.writer, fmt.Sprintf(
				"the store lost %d of %d acknowledged writes, first one by %s with token %d",
				len(s.acked)-len(kept), len(s.acked), e.writer, e.token)}}
		}
	}
	return nil
}
