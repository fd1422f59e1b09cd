package kv

import (
	"time"

	"github.com/muster/muster/internal/kv/internal/ask"
	"github.com/muster/muster/internal/kv/internal/table"
	"github.com/muster/muster/internal/kv/internal/wire"
)

// Selection is what a read is of. It can be the key of a map.
type Selection struct {
	name  string
	exact bool
}

// OneKey selects a key.
func OneKey(key string) Selection { return Selection{table.Key + key, true} }

// Prefix selects the keys that start with it.
func Prefix(prefix string) Selection { return Selection{table.Key + prefix, false} }

// OneSession selects a session.
func OneSession(id string) Selection { return Selection{table.Session + id, true} }

// AllSessions selects every session.
func AllSessions() Selection { return Selection{table.Session, false} }

// Single reports whether it selects one key or session at most.
func (s Selection) Single() bool { return s.exact }

// Check refuses a selection that nothing could match.
func (s Selection) Check() error {
	if s.name[:1] == table.Session {
		return checkSessionText(s.name[1:])
	}
	return checkKey(s.name[1:], !s.exact)
}

// Mode is how to read.
type Mode int

// The modes.
const (
	// Confirmed gives the selection as it is at some moment after the read began.
	Confirmed Mode = iota
	// NextChange waits for a change, unless an election is overdue. What it gives is committed, but a
	// leader that has been deposed may not know of the latest.
	NextChange
	// Renew is Confirmed for one session, and starts its TTL again.
	Renew
)

// Read is a question for the leader. It may be asked once.
type Read struct{ wire *wire.Read }

// Page is the answer to one.
type Page struct{ wire *wire.Page }

// Read starts a read. done is called once, from this or a later Step, and must not block.
func (p *Part) Read(now time.Time, r Read, done func(Page, error)) {
	p.client.Read(now, r.wire, func(o ask.Outcome) {
		switch {
		case o.Page != nil:
			done(Page{o.Page}, nil)
		case o.Refused:
			done(Page{}, Errorf(NotSwitched, "the store cannot be read, because %s", o.Why))
		default:
			done(Page{}, Errorf(NoLeader, "the store cannot be read, because %s", o.Why))
		}
	})
}

// Cancel ends a read, whose done is then not called.
func (p *Part) Cancel(r Read) { p.client.Cancel(r.wire) }
