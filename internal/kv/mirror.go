package kv

import (
	"github.com/google/btree"

	"github.com/muster/muster/internal/kv/internal/table"
	"github.com/muster/muster/internal/kv/internal/wire"
)

// Mirror keeps a copy of a selection up to date, by asking only for what has changed.
// One goroutine at a time may use it.
type Mirror struct {
	sel    Selection
	cursor *wire.Cursor
	draft  Copy
	// behind counts the pages since the copy was last whole.
	behind int
}

// maxBehind is four times the pages of a full store.
const maxBehind = 4 * MaxBytes / table.PageBytes

// NewMirror returns one that has nothing yet.
func NewMirror(sel Selection) *Mirror { return &Mirror{sel: sel} }

// Bytes is roughly the memory that it takes.
func (m *Mirror) Bytes() int { return m.draft.Bytes + m.draft.log.bytes }

// Next returns the read that brings the mirror on.
func (m *Mirror) Next(mode Mode) Read {
	return Read{&wire.Read{Name: m.sel.name, Exact: m.sel.exact, Since: m.cursor, Wait: mode == NextChange, Renew: mode == Renew}}
}

// Take applies the answer to the last Next. It returns nil if there is more to read first.
func (m *Mirror) Take(p Page) *Copy {
	page, d := p.wire, &m.draft
	if page.Afresh {
		*d = Copy{}
	}
	if d.items == nil && !m.sel.exact {
		d.items = btree.NewG(16, func(a, b *wire.Item) bool { return a.Name < b.Name })
	}
	for _, item := range page.Items {
		d.set(item)
		d.log.add(item)
	}
	m.cursor, d.Revision, d.rebased = page.Next, max(d.Revision, page.Latest), page.Rebased
	if page.More {
		m.behind++
		return nil
	}
	m.behind = 0
	if d.items != nil && d.log.since == 0 {
		d.log.since = d.Revision
	}
	whole := *d
	if d.items != nil {
		whole.items = d.items.Clone()
	} else if d.only != nil {
		whole.Revision = d.only.Revision
	}
	return &whole
}

// Outrun follows a Take that returned nil. Keys that are written faster than this member can
// fetch them leave more to read after every page, so at some point it gives the reader an error.
func (m *Mirror) Outrun() error {
	if m.behind < maxBehind {
		return nil
	}
	m.behind = 0
	return Errorf(Busy, "the keys change faster than this agent can fetch them, and it stopped at its limit of %d MiB for one list; use a longer prefix, or try again", maxBehind*table.PageBytes>>20)
}
