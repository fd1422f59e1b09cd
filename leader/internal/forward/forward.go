// Package forward carries an operator's request from any member to the lease
// holder. It repeats the request, to each new leader too, until there is an
// answer or the time is up. Package requests is the leader's side.
package forward

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/internal/timings"
	"github.com/muster/muster/leader/internal/wire"
)

const (
	// MaxCalls is how many requests may be open on one member.
	MaxCalls = 256
	// departTimeout outlasts the replacement of a voter.
	departTimeout = 20 * time.Second
	statusTimeout = 500 * time.Millisecond
)

// Call is a request on its way.
type Call struct {
	Ticket  uint64
	Request *wire.Request
	Started time.Time
	// Sent is true once some leader may have acted on it.
	Sent bool
	// resendAt is when to ask the same leader again. A new one is asked at once.
	resendAt, expires time.Time
}

// Calls holds a member's open requests.
type Calls struct {
	lease time.Duration
	rand  *rand.Rand
	open  []*Call
}

// New returns an empty set of calls.
func New(lease time.Duration, rand *rand.Rand) *Calls { return &Calls{lease: lease, rand: rand} }

// Add opens a call, and reports whether there was room for it.
func (c *Calls) Add(now time.Time, ticket uint64, req *wire.Request) bool {
	if len(c.open) >= MaxCalls {
		return false
	}
	timeout := timings.CallTimeout(c.lease)
	if req.GetStatus() != nil {
		timeout = timings.Patience(statusTimeout, c.lease)
	}
	req.Id = c.rand.Uint64()
	c.open = append(c.open, &Call{Ticket: ticket, Request: req, Started: now, expires: now.Add(timeout)})
	return true
}

// Due returns the requests to send to the lease holder now, and the calls that
// have ended with no answer. holder is zero if none is known.
func (c *Calls) Due(now time.Time, holder, term uint64) (send []*wire.Request, unanswered []*Call) {
	c.open = slices.DeleteFunc(c.open, func(call *Call) bool {
		switch req := call.Request; {
		case !now.Before(call.expires) || holder == 0 && req.GetStatus() != nil:
			unanswered = append(unanswered, call)
			return true
		case holder != 0 && (req.Term != term || !now.Before(call.resendAt)):
			if t := req.GetTransfer(); t != nil && t.From == 0 {
				t.From = holder
			}
			if req.GetDepart() != nil && !call.Sent {
				call.expires = call.Started.Add(min(max(departTimeout, 8*c.lease), timings.MaxCallTimeout))
			}
			req.Term, call.resendAt, call.Sent = term, now.Add(c.lease/4), true
			send = append(send, req)
		}
		return false
	})
	return send, unanswered
}

// Answered ends the call that an answer is for, and returns it; nil if it has ended already.
func (c *Calls) Answered(id uint64) *Call {
	i := slices.IndexFunc(c.open, func(call *Call) bool { return call.Request.Id == id })
	if i < 0 {
		return nil
	}
	call := c.open[i]
	c.open = slices.Delete(c.open, i, i+1)
	return call
}

// Deadline is when Due is next needed; zero for never.
func (c *Calls) Deadline(now time.Time) (at time.Time) {
	for _, call := range c.open {
		at = alarm.Next(now, at, call.resendAt, call.expires)
	}
	return at
}
