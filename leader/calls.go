package leader

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/leader/internal/wire"
)

const (
	maxCalls     = 256
	tooManyCalls = "too many requests are waiting: try again shortly"
	maxNames     = 1024
	maxVoters    = 9
	maxSelector  = 512
	defaultDrain = 15 * time.Minute

	// callPatience outlasts an election, and departPatience a replacement.
	callPatience   = 5 * time.Second
	departPatience = 20 * time.Second
	statusPatience = 500 * time.Millisecond
	// maxPatience ends a call before the agent gives up on it, so that the
	// caller learns why, and no leader is asked for a change that nobody awaits.
	maxPatience = 23 * time.Second
)

// call is a request made on this member, on its way to the leader.
type call struct {
	ticket  uint64
	req     *wire.Request
	started time.Time
	expires time.Time
	// resendAt is when to ask the same leader again. A new one is asked at once.
	resendAt time.Time
	// sent is true once some leader may have acted on it.
	sent bool
}

// Do starts a request, which brings exactly one Reply within a bounded time. It
// works on any member, waits through an election, and is safe to repeat, though
// each OpTransfer with no name moves leadership again.
func (m *Machine) Do(now time.Time, ticket uint64, r Request) {
	req, err := m.encode(r)
	seat := seatIn(m.record, m.cfg.ID)
	switch {
	case err != nil:
		m.reply(Reply{Ticket: ticket, Invalid: true, Message: err.Error()})
	case r.Op == OpRecover:
		m.startRecovery(now, ticket, r)
	case r.Op == OpLeave && seat == nil && m.holder(now) == 0:
		m.reply(Reply{Ticket: ticket, OK: true, Message: m.cfg.Name + " has no seat to give up"})
	case len(m.calls) >= maxCalls:
		m.reply(Reply{Ticket: ticket, Message: tooManyCalls})
	default:
		patience := m.patience()
		if r.Op == OpStatus {
			patience = statusPatience
		}
		req.Id = m.rand.Uint64()
		m.calls = append(m.calls, &call{ticket: ticket, req: req, started: now, expires: now.Add(patience)})
	}
}

func (m *Machine) patience() time.Duration {
	return min(max(callPatience, 4*m.cfg.Lease), maxPatience)
}

func (m *Machine) encode(r Request) (*wire.Request, error) {
	req, name := &wire.Request{}, ""
	if len(r.Names) > 0 {
		name = r.Names[0]
	}
	single := r.Op == OpDrain || r.Op == OpRelease || r.Op == OpRemove
	switch {
	case len(r.Names) > maxNames:
		return nil, fmt.Errorf("name at most %d members", maxNames)
	case slices.ContainsFunc(r.Names, func(n string) bool { return n == "" || n != text(n) }):
		return nil, errors.New("a member's name must be text, and not empty")
	case (single || r.Op == OpTransfer) && len(r.Names) > 1:
		return nil, errors.New("name only one member")
	case (single || r.Op == OpSafeToStop || r.Op == OpRecover) && name == "":
		return nil, errors.New("name a member")
	case r.For < 0:
		return nil, fmt.Errorf("a drain cannot last %v", r.For)
	}
	switch r.Op {
	case OpStatus:
		req.Kind = &wire.Request_Status{Status: &wire.StatusRequest{}}
	case OpLocks:
		req.Kind = &wire.Request_Locks{Locks: &wire.StatusRequest{}}
	case OpSafeToStop:
		req.Kind = &wire.Request_SafeToStop{SafeToStop: &wire.StopRequest{Names: r.Names}}
	case OpDrain:
		d := &wire.Drain{Name: name, ForNs: int64(cmp.Or(r.For, defaultDrain))}
		if p := m.peers.named(name); p != nil {
			d.Id, d.Boot = p.ID, p.Boot
		}
		req.Kind = &wire.Request_Drain{Drain: d}
	case OpRelease:
		req.Kind = &wire.Request_Release{Release: name}
	case OpLeave:
		req.Kind = &wire.Request_Depart{Depart: &wire.Departure{Id: m.cfg.ID, Name: m.cfg.Name, Boot: m.boot(m.cfg.ID)}}
	case OpRemove:
		req.Kind = &wire.Request_Depart{Depart: &wire.Departure{Name: name, Removed: true}}
	case OpTransfer:
		req.Kind = &wire.Request_Transfer{Transfer: &wire.TransferRequest{To: name}}
	case OpPolicy:
		p := &wire.PolicyRequest{
			ReplaceAfterNs: (*int64)(r.Policy.ReplaceAfter), ForgetAfterNs: (*int64)(r.Policy.ForgetAfter),
			SetEligible: r.Policy.Eligible != nil, Eligible: r.Policy.Eligible,
		}
		if n := r.Policy.Voters; n != nil {
			p.Voters = new(uint32(min(max(*n, 0), maxVoters+1)))
		}
		req.Kind = &wire.Request_Policy{Policy: p}
		return req, checkPolicy(p)
	case OpRecover:
	default:
		return nil, fmt.Errorf("unknown request %d", r.Op)
	}
	return req, nil
}

func checkPolicy(p *wire.PolicyRequest) error {
	size := 0
	for k, v := range p.Eligible {
		if size += len(k) + len(v); k == "" || k != text(k) || v != text(v) {
			return fmt.Errorf("eligible has %q=%q, but needs a tag's name and value", k, v)
		}
	}
	switch {
	case p.Voters != nil && (*p.Voters%2 == 0 || *p.Voters > maxVoters):
		return fmt.Errorf("voters must be an odd number from 1 to %d", maxVoters)
	case p.GetReplaceAfterNs() < 0 || p.GetForgetAfterNs() < 0:
		return errors.New("replace-after and forget-after cannot be negative")
	case size > maxSelector:
		return fmt.Errorf("eligible is %d bytes, and the limit is %d", size, maxSelector)
	}
	return nil
}

// pursueCalls sends each call to the lease holder until it is answered.
func (m *Machine) pursueCalls(now time.Time) {
	holder := m.holder(now)
	for _, c := range slices.Clone(m.calls) {
		switch {
		case !now.Before(c.expires) || holder == 0 && c.req.GetStatus() != nil:
			m.endCall(c, m.unanswered(now, c))
		case holder != 0 && (c.req.Term != m.record.Term || !now.Before(c.resendAt)):
			if t := c.req.GetTransfer(); t != nil && t.From == 0 {
				t.From = holder
			}
			if c.req.GetDepart() != nil && !c.sent {
				c.expires = c.started.Add(min(max(departPatience, 8*m.cfg.Lease), maxPatience))
			}
			c.req.Term, c.resendAt, c.sent = m.record.Term, now.Add(m.cfg.Lease/4), true
			if holder == m.cfg.ID {
				m.receiveRequest(now, route{from: holder}, c.req)
			} else {
				m.send(now, holder, &wire.Envelope{Body: &wire.Envelope_Request{Request: c.req}}, true)
			}
		}
	}
}

func (m *Machine) whyUnanswered(now time.Time) string {
	if m.refreshState(now); m.state.Leader == 0 {
		return "there is no leader: " + m.state.Reason
	}
	return "the leader did not answer in time"
}

func (m *Machine) unanswered(now time.Time, c *call) Reply {
	why := m.whyUnanswered(now)
	switch {
	case c.req.GetStatus() != nil:
		st := m.describe(m.record, m.state.Leader != 0, false)
		if st.Age = -1; !m.recordAt.IsZero() {
			st.Age = now.Sub(m.recordAt)
		}
		return Reply{OK: true, Status: &st}
	case c.req.GetSafeToStop() != nil || c.req.GetLocks() != nil:
		return Reply{Message: "cannot tell, because " + why}
	case c.sent:
		return Reply{Message: why + "; the change may yet be made, and it is safe to ask again"}
	}
	return Reply{Message: "nothing was changed, because " + why}
}

func (m *Machine) receiveAnswer(now time.Time, a *wire.Answer) {
	i := slices.IndexFunc(m.calls, func(c *call) bool { return c.req.Id == a.Id })
	if i < 0 || a.Facts != nil && !validRecord(a.Facts) {
		return
	}
	c, reply := m.calls[i], Reply{OK: a.Ok, Invalid: a.Invalid, Message: a.Message, Locks: locksOf(a.Locks)}
	if a.Facts == nil && c.req.GetStatus() != nil {
		reply = m.unanswered(now, c)
	} else if a.Facts != nil {
		st := m.describe(a.Facts, a.Facts.Standing == wire.Record_STANDING_LEADS, true)
		st.Age = now.Sub(c.started)
		for _, d := range a.Drains {
			st.Drains = append(st.Drains, Drain{d.Name, time.Duration(d.ForNs)})
		}
		reply.Status = &st
	}
	m.endCall(c, reply)
}

func (m *Machine) endCall(c *call, r Reply) {
	m.calls = slices.DeleteFunc(m.calls, func(other *call) bool { return other == c })
	r.Ticket = c.ticket
	m.reply(r)
}

func (m *Machine) reply(r Reply) { m.fx.Replies = append(m.fx.Replies, r) }
