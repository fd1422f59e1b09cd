package gossip

import (
	"container/list"
	"net"
	"sync"
)

const (
	// maxStrangers bounds the connections that have not proved the key.
	maxStrangers = 1024
	// maxUnproven bounds what they have sent between them. memberlist would
	// buffer 20 MiB from each before it tried the key. The state of 20,000
	// members fits.
	maxUnproven = 16 << 20
)

// lobby holds the connections that have not proved the key. With too many the
// oldest goes, and with too many bytes the largest, so that a crowd cannot keep
// a member out.
type lobby struct {
	mu      sync.Mutex
	waiting list.List
	bytes   int
}

// visitor is a connection that has, or had, a place in the lobby.
type visitor struct {
	net.Conn
	lobby *lobby
	// unread is given back to memberlist after the peek.
	unread []byte

	// The lobby's lock guards these. place is nil once the visitor has left.
	place *list.Element
	bytes int
}

func (l *lobby) enter(conn net.Conn) *visitor {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting.Len() >= maxStrangers {
		l.evict(l.oldest())
	}
	v := &visitor{Conn: conn, lobby: l}
	v.place = l.waiting.PushBack(v)
	return v
}

func (l *lobby) clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.waiting.Len() > 0 {
		l.evict(l.oldest())
	}
}

func (l *lobby) charge(v *visitor, bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if v.place == nil {
		return
	}
	v.bytes += bytes
	for l.bytes += bytes; l.bytes > maxUnproven; {
		l.evict(l.largest())
	}
}

func (l *lobby) oldest() *visitor { return l.waiting.Front().Value.(*visitor) }

func (l *lobby) largest() *visitor {
	most := l.oldest()
	for place := l.waiting.Front(); place != nil; place = place.Next() {
		if v := place.Value.(*visitor); v.bytes > most.bytes {
			most = v
		}
	}
	return most
}

func (l *lobby) evict(v *visitor) {
	l.remove(v)
	_ = v.Conn.Close()
}

func (l *lobby) remove(v *visitor) {
	if v.place != nil {
		l.waiting.Remove(v.place)
		v.place, l.bytes = nil, l.bytes-v.bytes
	}
}

func (v *visitor) leave() {
	v.lobby.mu.Lock()
	defer v.lobby.mu.Unlock()
	v.lobby.remove(v)
}

func (v *visitor) Read(b []byte) (int, error) {
	if len(v.unread) > 0 {
		n := copy(b, v.unread)
		v.unread = v.unread[n:]
		return n, nil
	}
	n, err := v.Conn.Read(b)
	v.lobby.charge(v, n)
	return n, err
}

func (v *visitor) Close() error {
	v.leave()
	return v.Conn.Close()
}
