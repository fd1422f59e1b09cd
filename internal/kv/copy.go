package kv

import (
	"iter"
	"time"

	"github.com/google/btree"

	"github.com/muster/muster/internal/kv/internal/wire"
)

// Copy is a selection as it was at one moment. It never changes, so goroutines may share it.
type Copy struct {
	// Revision rises with each change to the selection, deletions included, and is never
	// zero. For one key that exists, it is that key's. Otherwise it also rises now and
	// then without a change, when the store forgets old deletions.
	Revision uint64
	// Bytes is roughly the memory that it takes.
	Bytes int

	rebased uint64
	// items is nil if there are none, or only one.
	items *btree.BTreeG[*wire.Item]
	only  *wire.Item
	log   changeLog
}

// ChangedSince reports whether a client that last saw a revision has news. After a
// recovery that is also so if its revision is of a write that was lost.
func (c *Copy) ChangedSince(revision uint64) bool {
	return c.Revision > revision || c.Revision < revision && revision < c.rebased
}

// Len counts the keys or sessions.
func (c *Copy) Len() int {
	switch {
	case c.items != nil:
		return c.items.Len()
	case c.only != nil:
		return 1
	}
	return 0
}

func (c *Copy) each(visit func(*wire.Item) bool) {
	if c.items != nil {
		c.items.Ascend(visit)
	} else if c.only != nil {
		visit(c.only)
	}
}

// Entries yields the keys in order of their bytes.
func (c *Copy) Entries() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		c.each(func(i *wire.Item) bool { return yield(entryOf(i)) })
	}
}

func entryOf(i *wire.Item) Entry {
	return Entry{Key: i.Name[1:], Value: i.Value, Revision: i.Revision, Created: i.Created, Flags: i.Flags, LockIndex: i.LockIndex, Session: i.Holder}
}

// Sessions yields the sessions in order of ID.
func (c *Copy) Sessions() iter.Seq[Session] {
	return func(yield func(Session) bool) {
		c.each(func(i *wire.Item) bool {
			s := i.Session
			return yield(Session{
				ID: i.Name[1:], Name: s.GetName(), Node: s.GetNode(), Member: s.GetMember(), TTL: time.Duration(s.GetTtlNs()), TTLText: s.GetTtlText(),
				LockDelay: time.Duration(s.GetLockDelayNs()), DeletesKeys: s.GetDeletesKeys(), Revision: i.Revision,
			})
		})
	}
}

func (c *Copy) set(item *wire.Item) {
	var old *wire.Item
	switch {
	case c.items == nil && item.Deleted:
		old, c.only = c.only, nil
	case c.items == nil:
		old, c.only = c.only, item
	case item.Deleted:
		old, _ = c.items.Delete(item)
	default:
		old, _ = c.items.ReplaceOrInsert(item)
	}
	c.Bytes += memoryOf(item) - memoryOf(old)
}

func memoryOf(item *wire.Item) int {
	if item == nil || item.Deleted {
		return 0
	}
	return 200 + len(item.Name) + len(item.Value) + item.Session.TextBytes()
}
