package history

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
)

// problemPoll is also how long a problem must last to be kept. Most starts have a
// moment in which the member has not joined yet, and that is no news.
const problemPoll = time.Second

const problemOver = "it is over"

// Problems notes when each of the local member's own problems begins and ends. A member
// that is cut off sees all the others fail, so without these its history would blame them.
type Problems struct {
	Log    *Log
	Member string
	// List returns the problems as they are now.
	List      func() []api.Problem
	TimeOfDay func() time.Time
}

// Run looks for changes until ctx ends.
func (p Problems) Run(ctx context.Context) error {
	p.closeEarlier()
	// firstSeen has the problems of the last look, and recorded those that are in the log.
	firstSeen, recorded := map[string]time.Time{}, map[string]bool{}
	for sleep.For(ctx, problemPoll) == nil {
		now, current := p.TimeOfDay(), map[string]string{}
		for _, problem := range slices.Backward(p.List()) { // The first with each code stands for all.
			current[problem.Code] = problem.Message
		}
		for _, code := range slices.Sorted(maps.Keys(firstSeen)) {
			switch message, lasts := current[code]; {
			case lasts && !recorded[code]:
				recorded[code] = true
				p.add(firstSeen[code], code, message)
			case !lasts:
				if recorded[code] {
					p.add(now, code, problemOver)
				}
				delete(firstSeen, code)
				delete(recorded, code)
			}
		}
		for code := range current {
			if _, known := firstSeen[code]; !known {
				firstSeen[code] = now
			}
		}
	}
	return nil
}

// closeEarlier ends the problems that the last run still had. A restart is the usual cure,
// and one that is still there begins again within seconds.
func (p Problems) closeEarlier() {
	last := map[string]Entry{}
	for _, e := range p.Log.Entries(api.EventProblem) {
		last[e.Code] = e
	}
	for _, code := range slices.Sorted(maps.Keys(last)) {
		if e := last[code]; e.Message != problemOver {
			e.Time, e.OrEarlier, e.Message = p.TimeOfDay(), true, problemOver
			p.Log.Add(e)
		}
	}
}

func (p Problems) add(at time.Time, code, message string) {
	p.Log.Add(Entry{HistoryEntry: api.HistoryEntry{Time: at, Type: api.EventProblem, Member: p.Member, Code: code, Message: message}})
}
