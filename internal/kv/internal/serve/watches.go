package serve

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/kv/internal/wire"
)

// maxWatches is how many reads may wait for a change. One beyond that is looked at
// each time that its client repeats it, so it only learns of a change later.
const maxWatches = 65_536

// watches holds the reads that wait for a change.
type watches struct {
	// bySelection has one for each member at most, which its next replaces.
	bySelection map[selection][]query
	count       int
	// lengths counts the prefixes of each length. A changed name is looked up once for each.
	lengths map[int]int
	sweepAt time.Time
}

type selection struct {
	name  string
	exact bool
}

func newWatches() watches {
	return watches{bySelection: map[selection][]query{}, lengths: map[int]int{}}
}

func (w *watches) find(q query) (selection, int) {
	sel := selection{q.Name, q.Exact}
	return sel, slices.IndexFunc(w.bySelection[sel], func(old query) bool { return old.Route.From == q.Route.From })
}

// extend reports whether q repeats a read that is waiting, which then waits on.
func (w *watches) extend(q query) bool {
	sel, i := w.find(q)
	if i < 0 || w.bySelection[sel][i].Client != q.Client || w.bySelection[sel][i].Id != q.Id {
		return false
	}
	w.bySelection[sel][i].until, w.bySelection[sel][i].Route = q.until, q.Route
	return true
}

func (w *watches) park(q query) {
	switch sel, i := w.find(q); {
	case i < 0 && w.count < maxWatches:
		w.set(sel, append(w.bySelection[sel], q))
	case i >= 0 && (w.bySelection[sel][i].Client != q.Client || w.bySelection[sel][i].Id < q.Id):
		w.bySelection[sel][i] = q // But not if q has been overtaken by its successor.
	}
}

func (w *watches) set(sel selection, list []query) {
	was := len(w.bySelection[sel])
	w.count += len(list) - was
	if w.bySelection[sel] = list; len(list) == 0 {
		delete(w.bySelection, sel)
	}
	if !sel.exact {
		if w.lengths[len(sel.name)] += len(list) - was; w.lengths[len(sel.name)] == 0 {
			delete(w.lengths, len(sel.name))
		}
	}
}

// wake resumes the reads of a name that has changed. They were still waiting at
// revision seen, so nothing that they select had changed by then.
func (w *watches) wake(name string, seen uint64, resume func(query)) {
	if w.count == 0 {
		return
	}
	w.resume(selection{name, true}, seen, resume)
	var found []int
	for n := range w.lengths {
		if n <= len(name) && w.bySelection[selection{name: name[:n]}] != nil {
			found = append(found, n)
		}
	}
	slices.Sort(found) // So that a simulation replays.
	for _, n := range found {
		w.resume(selection{name: name[:n]}, seen, resume)
	}
}

// wakeAll is for a rise of the floor, which every client must hear of.
func (w *watches) wakeAll(seen uint64, resume func(query)) {
	for _, sel := range slices.SortedFunc(maps.Keys(w.bySelection), func(a, b selection) int { return cmp.Compare(a.name, b.name) }) {
		w.resume(sel, seen, resume)
	}
}

func (w *watches) resume(sel selection, seen uint64, resume func(query)) {
	list := w.bySelection[sel]
	if list == nil {
		return
	}
	w.set(sel, nil)
	for _, q := range list {
		// It no longer waits, whatever it finds, and need not pass over all the changes to other names.
		q.Read = &wire.Read{Id: q.Id, Name: q.Name, Exact: q.Exact, Since: &wire.Cursor{Revision: seen, Clean: seen}}
		resume(q)
	}
}

// expire drops the reads that their clients no longer repeat.
func (w *watches) expire(now time.Time) {
	if w.count == 0 || now.Before(w.sweepAt) {
		return
	}
	w.sweepAt = now.Add(time.Second)
	for sel, list := range w.bySelection {
		if over := func(q query) bool { return !now.Before(q.until) }; slices.ContainsFunc(list, over) {
			w.set(sel, slices.DeleteFunc(slices.Clone(list), over))
		}
	}
}
