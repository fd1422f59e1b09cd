// Package history remembers what an agent has seen happen, and keeps that in a file of
// its own so that it outlasts a restart. It is for people: no decision rests on it, so
// nothing waits for its writes, and a damaged file costs only the lines that are damaged.
package history

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/muster/muster/api"
)

// Entry is one thing that happened, with what it takes to tell later news from a repeat.
type Entry struct {
	api.HistoryEntry
	// Routine marks what comes in crowds and is seldom asked about: a member that
	// joined, a service that was added, or a gap between two leaders.
	Routine bool `json:"routine,omitempty"`
	// Previous is the leader before a new one.
	Previous string `json:"previous,omitempty"`
	// ID and Boot are a member's. Reason is why it is not ready, or why a service's checks fail.
	ID     uint64 `json:"id,string,omitempty"`
	Boot   uint64 `json:"boot,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// shelf is the entries that compete for the same room. A thousand members that join, or
// a check that flaps all night, must not push out the night's one change of leader.
type shelf struct {
	kind    api.EventType
	routine bool
}

var room = map[shelf]int{
	{api.EventLeader, false}: 64, {api.EventLeader, true}: 64,
	{api.EventVoter, false}:   128,
	{api.EventProblem, false}: 64,
	{api.EventMember, false}:  768, {api.EventMember, true}: 128,
	{api.EventService, false}: 384, {api.EventService, true}: 128,
}

const (
	// perSubject keeps one member, service or problem from filling its shelf.
	perSubject = 32
	// maxName is no less than the longest name of a member, or ID of a service.
	maxName    = 128
	maxReason  = 64
	maxMessage = 200
)

// subject is a member, one of its services or one of its problems.
type subject struct{ member, service, code string }

// Log is safe for concurrent use. No method waits for the disk, so the loops may call it.
type Log struct {
	// unsaved holds a token while the file is out of date.
	unsaved chan struct{}

	mu sync.Mutex
	// Both are in the order of adding. An Entry is never written once it is in them.
	shelves  map[shelf][]*numbered
	subjects map[subject][]*numbered
	added    uint64
}

type numbered struct {
	Entry
	number uint64
}

// New returns an empty log.
func New() *Log {
	return &Log{unsaved: make(chan struct{}, 1), shelves: map[shelf][]*numbered{}, subjects: map[subject][]*numbered{}}
}

func (e *Entry) shelf() shelf { return shelf{e.Type, e.Routine} }

func (e *Entry) subject() (s subject, has bool) {
	return subject{e.Member, e.Service, e.Code}, e.Type == api.EventMember || e.Type == api.EventService || e.Type == api.EventProblem
}

// Add keeps an entry, and drops the oldest of its kind if there is no room.
func (l *Log) Add(e Entry) {
	l.keep(e)
	l.markUnsaved()
}

func (l *Log) markUnsaved() {
	select {
	case l.unsaved <- struct{}{}:
	default:
	}
}

func (l *Log) keep(e Entry) {
	e.Member, e.Service, e.Previous = cut(e.Member, maxName), cut(e.Service, maxName), cut(e.Previous, maxName)
	e.Reason, e.Code, e.Message = cut(e.Reason, maxReason), cut(e.Code, maxReason), cut(e.Message, maxMessage)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.added++
	kept, on := &numbered{e, l.added}, e.shelf()
	l.shelves[on] = append(l.shelves[on], kept)
	if s, has := e.subject(); has {
		if l.subjects[s] = append(l.subjects[s], kept); len(l.subjects[s]) > perSubject {
			l.drop(l.subjects[s][0])
		}
	}
	if len(l.shelves[on]) > room[on] {
		l.drop(l.shelves[on][0])
	}
}

func (l *Log) drop(e *numbered) {
	without := func(list []*numbered) []*numbered {
		i := slices.Index(list, e)
		return slices.Delete(list, i, i+1)
	}
	l.shelves[e.shelf()] = without(l.shelves[e.shelf()])
	s, has := e.subject()
	if !has {
		return
	}
	// What is older goes first, from whichever shelf. Otherwise an old "joined" could
	// outlast the news of a failure, and pass for the last word on the member.
	for l.subjects[s][0] != e {
		l.drop(l.subjects[s][0])
	}
	if l.subjects[s] = without(l.subjects[s]); len(l.subjects[s]) == 0 {
		delete(l.subjects, s)
	}
}

// cut bounds a text that may come from any member, in JSON too.
func cut(text string, limit int) string {
	text = strings.ToValidUTF8(text[:min(len(text), limit)], "")
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// About returns the entries of a member, or with an ID of one of its services, oldest first.
func (l *Log) About(member, service string) []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return copies(l.subjects[subject{member: cut(member, maxName), service: cut(service, maxName)}])
}

// Last is the newest entry that About would return.
func (l *Log) Last(member, service string) (e Entry, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if list := l.subjects[subject{member: cut(member, maxName), service: cut(service, maxName)}]; len(list) > 0 {
		return list[len(list)-1].Entry, true
	}
	return Entry{}, false
}

// HasReason reports whether the entry was added with this reason.
func (e *Entry) HasReason(reason string) bool { return e.Reason == cut(reason, maxReason) }

// Says reports whether the entry was added with this message.
func (e *Entry) Says(message string) bool { return e.Message == cut(message, maxMessage) }

// Entries returns those of the given types, or of all, in the order in which they were added.
func (l *Log) Entries(kinds ...api.EventType) []Entry {
	var all []*numbered
	l.mu.Lock()
	for on, list := range l.shelves {
		if len(kinds) == 0 || slices.Contains(kinds, on.kind) {
			all = append(all, list...)
		}
	}
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b *numbered) int { return cmp.Compare(a.number, b.number) })
	return copies(all)
}

// Timeline is Entries for people, in order of time.
func (l *Log) Timeline(kinds ...api.EventType) []api.HistoryEntry {
	timeline := []api.HistoryEntry{}
	for _, e := range l.Entries(kinds...) {
		timeline = append(timeline, e.HistoryEntry)
	}
	slices.SortStableFunc(timeline, func(a, b api.HistoryEntry) int { return a.Time.Compare(b.Time) })
	return timeline
}

func copies(list []*numbered) []Entry {
	entries := make([]Entry, len(list))
	for i, e := range list {
		entries[i] = e.Entry
	}
	return entries
}
