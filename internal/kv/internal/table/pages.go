package table

// Reading: a client keeps a copy of one key or one prefix, and each page brings it on.
//
// A prefix can hold the whole store, which is too much for one message or for one turn
// of the leader's loop. So pages follow the order of revision. An item that changes
// meanwhile moves to the end of that order, and a deletion leaves a tombstone there.
// When a page reaches the end, the copy is therefore exact, and the leader has had to
// remember nothing about the client.

import (
	"strings"

	"github.com/muster/muster/internal/kv/internal/wire"
)

const (
	// PageBytes is the size at which a page is full.
	PageBytes = 256 << 10
	// itemCost is roughly what an item adds to a page, or what it costs to pass over one.
	itemCost = 48
)

// selects reports whether a read is of the item with that name.
func selects(r *wire.Read, name string) bool {
	return name == r.Name || !r.Exact && strings.HasPrefix(name, r.Name)
}

// Page answers a read. cost is a measure of the work, in bytes.
func (t *Table) Page(r *wire.Read) (page *wire.Page, cost int) {
	page = &wire.Page{Id: r.Id, Latest: t.floor, Rebased: t.rebased, Next: &wire.Cursor{Revision: t.revision, Clean: t.revision}}
	from := r.Since
	if from == nil || from.Clean < t.floor || from.Clean > t.revision {
		page.Afresh, from = true, &wire.Cursor{Clean: t.revision}
	}
	filled := 0
	add := func(item *wire.Item) bool {
		page.Latest = max(page.Latest, item.Revision)
		if cost += itemCost; !item.Deleted || item.Revision > from.Clean {
			page.Items = append(page.Items, item)
			filled += itemCost + size(item) + len(item.Holder) + item.Session.TextBytes()
		}
		return filled < PageBytes
	}
	if r.Exact {
		if item, ok := t.byName.Get(&wire.Item{Name: r.Name}); ok && item.Revision > from.Revision {
			add(item)
		}
		return page, cost + filled + itemCost
	}
	if page.Afresh {
		// Most prefixes fit in one page, and are found far sooner by name.
		if t.Under(r.Name, add); filled < PageBytes {
			return page, cost + filled + itemCost
		}
		page.Items, filled = nil, 0
	}
	start := &wire.Item{Revision: from.Revision, Name: from.Name + "\x00"}
	if from.Name == "" {
		start = &wire.Item{Revision: from.Revision + 1}
	}
	// last is the item that filled the page. If none follows it the copy is whole, and must be
	// called so: one large key that is written again before each page would keep it from ever being.
	var last *wire.Item
	t.byRevision.AscendGreaterOrEqual(start, func(item *wire.Item) bool {
		switch {
		case !selects(r, item.Name):
			cost += itemCost
		case last != nil:
			page.More, page.Next = true, &wire.Cursor{Revision: last.Revision, Name: last.Name, Clean: max(from.Clean, last.Revision-1)}
		case !add(item):
			last = item
		}
		return !page.More
	})
	return page, cost + filled + itemCost
}
