package view

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/leader"
)

// Lock describes who holds a lock.
func (v *View) Lock(h leader.LockHolder) api.Lock {
	l := api.Lock{Name: h.Lock}
	if h.Member != "" {
		l.Holder, l.Token = &h.Member, h.Token
		if e := v.ByID(h.ID); e != nil {
			l.Addr = e.Addr.String()
		}
	}
	return l
}

// heldLocks is nil while the holders are not known.
func (v *View) heldLocks() []api.Lock {
	if v.State.Holders == nil {
		return nil
	}
	locks := make([]api.Lock, len(v.State.Holders))
	for i, h := range v.State.Holders {
		locks[i] = v.Lock(h)
	}
	return locks
}

// tellLocks emits an event for each lock that has changed hands since old.
func (u *Update) tellLocks(old []leader.LockHolder) {
	next := u.State.Holders
	if next == nil || len(old) == len(next) && (len(old) == 0 || &old[0] == &next[0]) {
		return
	}
	tell := func(h leader.LockHolder) {
		u.events = append(u.events, api.Event{Type: api.EventLock, Time: u.wall, Lock: new(u.Lock(h))})
	}
	// Both are sorted by name.
	for len(old)+len(next) > 0 {
		switch {
		case len(next) == 0 || len(old) > 0 && old[0].Lock < next[0].Lock:
			tell(leader.LockHolder{Lock: old[0].Lock})
			old = old[1:]
		case len(old) == 0 || next[0].Lock < old[0].Lock:
			tell(next[0])
			next = next[1:]
		default:
			if old[0] != next[0] {
				tell(next[0])
			}
			old, next = old[1:], next[1:]
		}
	}
}
