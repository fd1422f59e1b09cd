package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/muster/muster/internal/kv/linear"
)

const (
	// searchLimit bounds the search for an order of one folder's calls. To run out of it is a violation.
	searchLimit = time.Minute

	// A run says little about the store unless 20 calls succeeded, and a write did in
	// one second of every 10. One outage can fill a short run, so 60 seconds do not count.
	leastCalls  = 20
	servedOneIn = 10
	idleExcused = 60
)

// Calls is what clients asked of muster's store, and what they were told.
type Calls struct {
	// The times in Ops and Grants count from Began, and so does Length.
	Began  time.Time
	Length time.Duration
	Ops    []linear.Op
	Grants []linear.Grant
}

// Violations returns the first fault in the history, and says if there is too little of it to judge.
func (c Calls) Violations() (found []Violation) {
	err := revisionsRise(c.Ops)
	if err == nil {
		err = linear.Check(c.Ops, c.Grants, searchLimit)
	}
	if err != nil {
		at := c.Length
		if fault, ok := errors.AsType[*linear.Fault](err); ok {
			at = fault.At
		}
		found = append(found, Violation{At: c.Began.Add(at), Checker: StoreHistory, Message: strings.NewReplacer("\n  ", " | ", "\n", " | ").Replace(err.Error())})
	}
	if err := c.Tally().Enough(); err != nil {
		found = append(found, Violation{At: c.Began.Add(c.Length), Checker: StoreIdle, Message: err.Error()})
	}
	return found
}

// revisionsRise requires each put to get a revision above all that were known when it began.
// That holds across folders, and through a recovery that loses writes.
func revisionsRise(ops []linear.Op) error {
	ops = slices.SortedFunc(slices.Values(ops), func(a, b linear.Op) int { return cmp.Compare(a.Return, b.Return) })
	highest := make([]uint64, len(ops)+1) // Among the first so many.
	for i, op := range ops {
		highest[i+1] = max(highest[i], op.Revision)
		for _, v := range op.Seen {
			highest[i+1] = max(highest[i+1], v.Revision)
		}
		known := highest[sort.Search(i, func(j int) bool { return ops[j].Return >= op.Call })]
		if op.Kind == linear.Put && op.Outcome == linear.Done && op.Revision <= known {
			return linear.Faultf(op, "a revision did not rise above %d, which a client had seen before: %v", known, op)
		}
	}
	return nil
}

// Tally counts the calls of one run, or of several.
type Tally struct {
	// A compare-and-set that was told the key's revision has Succeeded. Unknown counts only writes.
	Calls, Succeeded, Unknown int
	// Fenced counts the fenced writes that were applied, and Late those that began after
	// a later grant and were refused.
	Fenced, Late int
	// Served counts those of the Seconds in which a write succeeded.
	Seconds, Served int
}

// Tally counts the calls.
func (c Calls) Tally() Tally {
	t := Tally{Calls: len(c.Ops), Seconds: int(c.Length/time.Second) + 1}
	served := map[time.Duration]bool{}
	for _, op := range c.Ops {
		switch op.Outcome {
		case linear.Unknown:
			t.Unknown++
		case linear.Refused:
			if slices.ContainsFunc(c.Grants, func(g linear.Grant) bool { return g.Supersedes(op) }) {
				t.Late++
			}
		case linear.WrongRevision:
			t.Succeeded++
		case linear.Done:
			if t.Succeeded++; op.Lock != "" {
				t.Fenced++
			}
			if op.Kind != linear.Get && op.Kind != linear.List {
				served[op.Return/time.Second] = true
			}
		}
	}
	t.Served = len(served)
	return t
}

// Plus adds two tallies.
func (t Tally) Plus(u Tally) Tally {
	return Tally{t.Calls + u.Calls, t.Succeeded + u.Succeeded, t.Unknown + u.Unknown, t.Fenced + u.Fenced, t.Late + u.Late, t.Seconds + u.Seconds, t.Served + u.Served}
}

// Enough returns an error if hardly any call succeeded. A store that refuses everything is linearizable too.
func (t Tally) Enough() error {
	if t.Succeeded < leastCalls || t.Served == 0 || t.Served*servedOneIn < t.Seconds-idleExcused {
		return fmt.Errorf("too few calls succeeded to judge the store by: %v", t)
	}
	return nil
}

func (t Tally) String() string {
	return fmt.Sprintf("%d of %d calls succeeded, with writes in %d of %d seconds; %d writes had an unknown outcome; %d fenced writes were applied, and %d late ones refused",
		t.Succeeded, t.Calls, t.Served, t.Seconds, t.Unknown, t.Fenced, t.Late)
}
