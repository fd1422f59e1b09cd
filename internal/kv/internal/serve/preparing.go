package serve

import (
	"time"

	"github.com/muster/muster/internal/statemachine"
)

const (
	// PrepareEvery is how often a client that waits for the switch says so. It does not
	// follow the lease, since the leader's may be shorter than the client's.
	PrepareEvery = 100 * time.Millisecond
	// switchPoll is how often a switch that is under way is moved on.
	switchPoll = 10 * time.Millisecond
	// maxPreparing is how many clients may wait for the switch. The others ask again.
	maxPreparing = 1024
)

// preparing holds the clients that are about to write, until the store is on.
//
// They send no write before they have heard that it is. If they did, a write could be
// refused, and a second copy of it then be applied after a later switch.
type preparing struct {
	// timeout is how long the switch goes on after the last client has asked.
	timeout time.Duration
	callers []Caller
	askedAt time.Time
	// refusal is given again until refuseUntil. A repeat that crossed it on the way would
	// otherwise begin another attempt, and could switch the store on for nobody.
	refusal     string
	refuseUntil time.Time
}

func (p *preparing) add(now time.Time, c Caller) {
	if p.askedAt = now; len(p.callers) < maxPreparing {
		p.callers = append(p.callers, c)
	}
}

// answer reports whether the clients must wait on.
func (p *preparing) answer(now time.Time, log statemachine.Log, out *outbox) (waiting bool) {
	switch {
	case len(p.callers) == 0 || now.Sub(p.askedAt) > p.timeout:
		p.callers = nil
	case log.State() != nil:
		p.refusal = ""
	case !now.Before(p.refuseUntil):
		if p.refusal = log.SwitchOn(); p.refusal == "" {
			return true
		}
		p.refuseUntil = now.Add(p.timeout)
	}
	for _, c := range p.callers {
		out.to(c, 0).Refusal = p.refusal
	}
	p.callers = nil
	return false
}
