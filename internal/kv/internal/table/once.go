package table

// A write is applied once, however often it is in the log.
//
// An agent cannot tell a lost request from a lost answer, so it repeats a write, to
// each new leader too. It numbers its writes, and the table keeps their results until
// the agent says that it has stopped asking. It says so only with its next write, which
// may never come. So beyond a limit the table forgets whole clients, and answers a write
// that one of them may have sent before with "forgotten", and does not apply it.

import (
	"cmp"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/kv/internal/wire"
)

func clientName(id uint64) string { return client + strconv.FormatUint(id, 16) }

func findResult(c *wire.Client, number uint64) (int, bool) {
	return slices.BinarySearchFunc(c.GetResults(), number, func(r *wire.Result, n uint64) int { return cmp.Compare(r.Number, n) })
}

// Results returns a function that finds what became of a client's write. It gives
// nil for one that has not been applied, or that the client no longer asks about.
func (t *Table) Results(id uint64) func(number uint64) *wire.Result {
	c := t.Get(clientName(id)).GetClient()
	return func(number uint64) *wire.Result {
		if i, ok := findResult(c, number); ok {
			return c.Results[i]
		}
		return nil
	}
}

// Apply carries out one entry of the log.
func (t *Table) Apply(data []byte, holds func(lock string, token uint64) bool) {
	entry := &wire.Entry{}
	if proto.Unmarshal(data, entry) != nil {
		return // Every member skips it alike.
	}
	for _, expired := range entry.Expired {
		t.expire(expired)
	}
	for _, batch := range entry.Writes {
		t.applyOnce(batch, holds)
	}
	t.trimTombstones()
}

func (t *Table) applyOnce(batch *wire.Writes, holds func(string, uint64) bool) {
	name := clientName(batch.Client)
	old := t.Get(name)
	c := &wire.Client{FirstOpen: max(batch.FirstOpen, old.GetClient().GetFirstOpen())}
	finished, _ := findResult(old.GetClient(), c.FirstOpen)
	c.Results = slices.Clone(old.GetClient().GetResults()[finished:])
	// A client that the table does not know may be new, or may have been forgotten along
	// with its results. doubt is the revision up to which that may have happened. It is
	// kept as the item's Created, since an old write of the client can come later still.
	doubt := old.GetCreated()
	if old == nil {
		doubt = t.forgotten
	}
	for _, w := range batch.Writes {
		at, repeated := findResult(c, w.Number)
		if repeated || w.Number < c.FirstOpen {
			continue
		}
		// A write is first sent after the store has reached its Known. So if Known is at
		// least doubt, the write is newer than every result that the table has forgotten.
		result := &wire.Result{Outcome: wire.Result_OUTCOME_FORGOTTEN}
		if w.Known >= doubt {
			result = t.write(w, holds)
		}
		result.Number = w.Number
		c.Results = slices.Insert(c.Results, at, result)
	}
	t.set(&wire.Item{Name: name, Revision: t.revision, Created: doubt, Client: c})
	for t.clients > maxClients || t.results > maxResults && t.clients > 1 {
		t.forgetClients(name)
	}
}

// forgetClients drops the half that have not written for longest. Each start of an agent is a new client.
func (t *Table) forgetClients(except string) {
	var all []*wire.Item
	t.Under(client, func(item *wire.Item) bool {
		if item.Name != except {
			all = append(all, item)
		}
		return true
	})
	slices.SortStableFunc(all, func(a, b *wire.Item) int { return cmp.Compare(a.Revision, b.Revision) })
	// A write that was refused raised no revision, though it may succeed if it is
	// tried again. So the doubt reaches one further, and the store's revision follows.
	for _, item := range all[:(len(all)+1)/2] {
		t.drop(item)
		t.forgotten = max(t.forgotten, item.Revision+1)
	}
	t.revision = max(t.revision, t.forgotten)
}
