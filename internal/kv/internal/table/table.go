// Package table is the store's replicated state: keys, sessions and what guards them.
//
// It is one ordered set of items, none of which is changed once it is in the set. So
// a copy of the whole table costs nothing, and an item may be shared with any goroutine.
package table

import (
	"cmp"
	"strings"

	"github.com/google/btree"

	"github.com/muster/muster/internal/kv/internal/wire"
)

// The first letter of an item's name says what it is.
const (
	Key     = "k"
	Session = "s"
	// Delay keeps a key from being acquired for a while after its holder's session ended.
	Delay = "d"

	client   = "c"
	counters = "m"
)

// The limits. Every voter must refuse the same writes, so these are part of the format.
const (
	MaxKeys     = 20_000
	MaxBytes    = 16 << 20
	MaxSessions = 4096

	maxTombstones     = 8192
	maxTombstoneBytes = 1 << 20
	// maxClients and maxResults bound what is kept for repeated writes; see once.go.
	// A result takes about 88 bytes of memory, so all of them take 22 MiB at most.
	maxClients = 1024
	maxResults = 1 << 18
)

const degree = 16

type items = btree.BTreeG[*wire.Item]

// Table implements statemachine.State.
type Table struct {
	byName *items
	// byRevision has the keys, sessions and delays, with the tombstones, which are
	// also in a set of their own. byHolder has the keys that a session holds.
	byRevision, tombstones, byHolder *items

	// These four are the record of the counters; see wire.Counters.
	revision, floor, forgotten, rebased uint64
	// bytes is the size of the keys and their values, and of the delays' names.
	keys, bytes, sessions, delays, clients, results, tombstoneBytes int
	// changed names the records that the disk lacks.
	changed map[string]bool
}

// New returns an empty table. Its revision is 1, since 0 means "no such key".
func New() *Table {
	inOrderOfRevision := func(a, b *wire.Item) bool {
		return a.Revision < b.Revision || a.Revision == b.Revision && a.Name < b.Name
	}
	return &Table{
		byName:     btree.NewG(degree, func(a, b *wire.Item) bool { return a.Name < b.Name }),
		byRevision: btree.NewG(degree, inOrderOfRevision),
		tombstones: btree.NewG(degree, inOrderOfRevision),
		byHolder: btree.NewG(degree, func(a, b *wire.Item) bool {
			return cmp.Or(cmp.Compare(a.Holder, b.Holder), cmp.Compare(a.Name, b.Name)) < 0
		}),
		revision: 1, floor: 1, changed: map[string]bool{},
	}
}

// Revision is that of the latest change.
func (t *Table) Revision() uint64 { return t.revision }

// Size returns what counts against MaxKeys, MaxBytes and MaxSessions.
func (t *Table) Size() (keys, bytes, sessions int) { return t.keys, t.bytes, t.sessions }

// Floor is the revision after which Since misses no deletion.
func (t *Table) Floor() uint64 { return t.floor }

// Get returns an item, or nil if there is none or only its tombstone.
func (t *Table) Get(name string) *wire.Item {
	if item, ok := t.byName.Get(&wire.Item{Name: name}); ok && !item.Deleted {
		return item
	}
	return nil
}

// Under visits the items with a prefix, tombstones too, in order of name.
func (t *Table) Under(prefix string, visit func(*wire.Item) bool) {
	t.byName.AscendGreaterOrEqual(&wire.Item{Name: prefix}, func(item *wire.Item) bool {
		return strings.HasPrefix(item.Name, prefix) && visit(item)
	})
}

// Since visits the keys, sessions and delays that changed after a revision, oldest first.
func (t *Table) Since(revision uint64, visit func(*wire.Item) bool) {
	t.byRevision.AscendGreaterOrEqual(&wire.Item{Revision: revision + 1}, visit)
}

// set adds an item, in place of any with its name.
func (t *Table) set(item *wire.Item) {
	if old, replaced := t.byName.ReplaceOrInsert(item); replaced {
		t.index(old, -1)
	}
	t.index(item, 1)
	t.changed[item.Name] = true
}

// drop removes an item and leaves no tombstone.
func (t *Table) drop(item *wire.Item) {
	t.byName.Delete(item)
	t.index(item, -1)
	t.changed[item.Name] = true
}

// bury deletes a key or a session at the present revision.
func (t *Table) bury(name string) {
	t.set(&wire.Item{Name: name, Revision: t.revision, Deleted: true})
}

// index puts an item into the counts and the other sets, or with a sign of -1 takes it out.
func (t *Table) index(item *wire.Item, sign int) {
	into := func(set *items) {
		if sign > 0 {
			set.ReplaceOrInsert(item)
		} else {
			set.Delete(item)
		}
	}
	switch kind := item.Name[:1]; {
	case kind == client:
		t.clients += sign
		t.results += sign * len(item.Client.GetResults())
		return
	case item.Deleted:
		t.tombstoneBytes += sign * len(item.Name)
		into(t.tombstones)
	case kind == Session:
		t.sessions += sign
	case kind == Delay:
		t.delays += sign
		t.bytes += sign * size(item)
	default:
		t.keys += sign
		t.bytes += sign * size(item)
		if item.Holder != "" {
			into(t.byHolder)
		}
	}
	into(t.byRevision)
}

func size(item *wire.Item) int {
	if item == nil {
		return 0
	}
	return len(item.Name) - 1 + len(item.Value)
}

// trimTombstones forgets the older half when there are too many. A watcher that is
// further behind than that must start afresh, and every watcher is woken, since any of
// the forgotten deletions could have been its own. Half at a time keeps that rare.
func (t *Table) trimTombstones() {
	if t.tombstones.Len() <= maxTombstones && t.tombstoneBytes <= maxTombstoneBytes {
		return
	}
	for t.tombstones.Len() > maxTombstones/2 || t.tombstoneBytes > maxTombstoneBytes/2 {
		oldest, _ := t.tombstones.Min()
		t.drop(oldest)
		t.floor = max(t.floor, oldest.Revision)
	}
}

// Rebase raises the floor as well. A recovery may have lost the last writes, and a
// watcher that saw them would otherwise keep them.
func (t *Table) Rebase(base uint64) {
	t.revision = max(t.revision, base+1)
	t.floor, t.rebased = t.revision, t.revision
}
