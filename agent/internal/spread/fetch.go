package spread

import (
	"math/rand/v2"
	"time"

	"github.com/muster/muster/agent/internal/spread/internal/wire"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/internal/alarm"
)

const (
	// A member is asked again after firstRetry, and then half as often each time.
	firstRetry   = 100 * time.Millisecond
	maxDoublings = 5
	// A newcomer lacks every list. It asks for fetchBurst of them in each
	// fetchEvery, so that the answers fit its socket's buffer.
	fetchBurst = 32
	fetchEvery = 10 * time.Millisecond
)

// fetcher asks for the lists that are behind their members' announced versions.
type fetcher struct {
	wanted map[uint64]*wanted
	// next is when step has work, or zero for never.
	next time.Time
}

type wanted struct {
	due   time.Time
	tries int
}

// want waits for one fetchEvery, in case the change was merely overtaken by its announcement.
func (f *fetcher) want(now time.Time, id uint64) {
	if w := f.wanted[id]; w == nil || w.tries > 0 {
		f.wanted[id] = &wanted{due: now.Add(fetchEvery)}
		f.next = alarm.Earliest(f.next, now.Add(fetchEvery))
	}
}

// step sends the requests that are due. The first goes to the member itself.
// Every other one after that goes to a third member, since the two may be cut
// off from each other and still alive.
func (f *fetcher) step(now time.Time, v *view.View, send func(to *view.Entry, body []byte)) {
	if f.next.IsZero() || now.Before(f.next) {
		return
	}
	f.next = time.Time{}
	var thirds []*view.Entry
	sent := 0
	for id, w := range f.wanted {
		e := v.ByID(id)
		if e == nil || !e.ServicesBehind() || !e.Live() { // The view reports it again if it returns.
			delete(f.wanted, id)
			continue
		}
		if !now.Before(w.due) && sent < fetchBurst {
			to := e
			if w.tries%2 == 1 {
				if thirds == nil {
					thirds = liveOthers(v)
				}
				to = pickThird(thirds, e)
			}
			send(to, encode(&wire.Message{Kind: &wire.Message_Fetch{Fetch: &wire.Fetch{Member: id, Boot: e.Boot, Version: e.ServicesVersion}}}))
			w.due = now.Add(firstRetry << min(w.tries, maxDoublings))
			w.tries++
			sent++
		}
		f.next = alarm.Earliest(f.next, w.due)
	}
	if soonest := now.Add(fetchEvery); !f.next.IsZero() && f.next.Before(soonest) {
		f.next = soonest
	}
}

// pickThird returns the owner only if there is nobody else.
func pickThird(live []*view.Entry, owner *view.Entry) *view.Entry {
	for len(live) > 1 {
		if e := live[rand.IntN(len(live))]; e.ID != owner.ID {
			return e
		}
	}
	return owner
}

// liveOthers is never nil. A member of the first release may be
// among them, and ignores the request.
func liveOthers(v *view.View) []*view.Entry {
	live := []*view.Entry{}
	for e := range v.Others() {
		if e.Live() {
			live = append(live, e)
		}
	}
	return live
}
