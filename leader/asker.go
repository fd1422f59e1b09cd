package leader

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/internal/timings"
	"github.com/muster/muster/leader/internal/consensus"
	"github.com/muster/muster/leader/internal/forward"
	"github.com/muster/muster/leader/internal/lock"
	"github.com/muster/muster/leader/internal/record"
	"github.com/muster/muster/leader/internal/recovery"
	"github.com/muster/muster/leader/internal/requests"
	"github.com/muster/muster/leader/internal/wire"
)

// asker holds the requests that were made on this member, until each has its
// Reply. The parts under it deal in messages; it turns those into replies.
type asker struct {
	member consensus.Config
	node   *consensus.Node
	status *describer

	calls        *forward.Calls
	locks        *lock.Client
	subscription lock.Subscription
	// recovery is nil while none is under way.
	recovery *recovery.Recovery
	inits    []initRequest

	replies        []Reply
	lastHolders    []LockHolder
	holdersVersion uint64
}

type initRequest struct {
	ticket  uint64
	expires time.Time
}

func (a *asker) reply(ticket uint64, r Reply) {
	r.Ticket = ticket
	a.replies = append(a.replies, r)
}

func (a *asker) takeReplies() []Reply {
	replies := a.replies
	a.replies = nil
	return replies
}

func (a *asker) deadline(now time.Time) time.Time {
	at := alarm.Next(now, a.calls.Deadline(now), a.locks.Deadline(now), a.subscription.Deadline())
	if a.recovery != nil {
		at = alarm.Next(now, at, a.recovery.Deadline())
	}
	for _, r := range a.inits {
		at = alarm.Next(now, at, r.expires)
	}
	return at
}

// receive takes the answers to what this member has asked.
func (a *asker) receive(now time.Time, from uint64, env *wire.Envelope) {
	switch {
	case env.GetAnswer() != nil:
		a.answered(now, env.GetAnswer())
	case env.GetLockResults() != nil:
		a.locks.Receive(now, env.GetLockResults().Results)
		a.replyToLockCalls(now)
	case env.GetLockNews() != nil:
		a.subscription.SetEpoch(env.Epoch)
		a.subscription.Receive(now, env.GetLockNews())
	case env.GetRecovery().GetKind() == wire.Recovery_KIND_REPORT && a.recovery != nil:
		a.recovery.Reported(from, env.GetRecovery(), a.node.Record)
	}
}

func (a *asker) request(now time.Time, ticket uint64, r Request) {
	switch req, err := encodeRequest(r, a.member); {
	case err != nil:
		a.reply(ticket, Reply{Invalid: true, Message: err.Error()})
	case r.Op == OpRecover:
		a.startRecovery(now, ticket, r)
	case r.Op == OpLeave && record.Seat(a.node.Record, a.member.ID) == nil && a.node.LeaseHolder(now) == 0:
		a.reply(ticket, Reply{OK: true, Message: a.member.Name + " has no seat to give up"})
	case !a.calls.Add(now, ticket, req):
		a.reply(ticket, Reply{Message: requests.TooMany})
	}
}

func (a *asker) pursueRequests(now time.Time) {
	holder := a.node.LeaseHolder(now)
	send, unanswered := a.calls.Due(now, holder, a.node.Record.GetTerm())
	for _, req := range send {
		a.member.Router.Ask(now, holder, &wire.Envelope{Body: &wire.Envelope_Request{Request: req}})
	}
	for _, c := range unanswered {
		a.reply(c.Ticket, a.withoutAnswer(now, c))
	}
}

func (a *asker) answered(now time.Time, answer *wire.Answer) {
	if answer.Facts != nil && !record.Valid(answer.Facts) {
		return
	}
	c := a.calls.Answered(answer.Id)
	if c == nil {
		return
	}
	r := Reply{OK: answer.Ok, Invalid: answer.Invalid, Message: answer.Message, Locks: locksOf(answer.Locks)}
	if answer.Facts != nil {
		r.Status = a.status.fromLeader(answer, now.Sub(c.Started))
	} else if c.Request.GetStatus() != nil {
		r = a.withoutAnswer(now, c)
	}
	a.reply(c.Ticket, r)
}

func (a *asker) withoutAnswer(now time.Time, c *forward.Call) Reply {
	switch why := a.whyNoAnswer(now); {
	case c.Request.GetStatus() != nil:
		return Reply{OK: true, Status: a.status.fromOwnRecord(now)}
	case c.Request.GetSafeToStop() != nil || c.Request.GetLocks() != nil:
		return Reply{Message: "cannot tell, because " + why}
	case c.Sent:
		return Reply{Message: why + "; the change may yet be made, and it is safe to ask again"}
	default:
		return Reply{Message: "nothing was changed, because " + why}
	}
}

func (a *asker) whyNoAnswer(now time.Time) string {
	if state := a.status.state(now); state.Leader == 0 {
		return "there is no leader: " + state.Reason
	}
	return "the leader did not answer in time"
}

func (a *asker) lock(now time.Time, ticket uint64, r LockRequest) {
	call, err := encodeLock(r, a.member.Lease)
	if err != nil {
		a.reply(ticket, Reply{Invalid: true, Message: err.Error()})
		return
	}
	a.locks.Call(now, ticket, call, r.Wait, max(timings.MinCallTimeout, 4*a.member.Lease), r.NeedsOptions)
	a.replyToLockCalls(now)
}

// pursueLocks sends all that is due to the lease holder, in as few messages as it can.
func (a *asker) pursueLocks(now time.Time) {
	holder, term := a.node.LeaseHolder(now), a.node.Record.GetTerm()
	if holder == 0 {
		term = 0
	}
	send := func(calls *wire.LockCalls) {
		a.member.Router.Ask(now, holder, &wire.Envelope{Body: &wire.Envelope_LockCalls{LockCalls: calls}})
	}
	to := lock.Leader{Term: term, Name: a.node.Record.GetName(), KnowsOptions: a.node.Record.GetLockOptions(), KnowsRetries: a.node.Record.GetLockRetries()}
	for _, batch := range lock.Batches(a.locks.Due(now, to)) {
		send(&wire.LockCalls{Term: term, Calls: batch})
	}
	a.replyToLockCalls(now)
	a.subscription.SetEpoch(a.node.Record.GetEpoch())
	if calls := a.subscription.Due(now, term); calls != nil {
		send(calls)
	}
}

func (a *asker) replyToLockCalls(now time.Time) {
	for _, o := range a.locks.Outcomes() {
		if o.Result == nil {
			a.reply(o.Ticket, Reply{Message: a.whyNoAnswer(now)})
		} else {
			a.reply(o.Ticket, lockReply(o))
		}
	}
}

// holders is for State, so the list that it returns is never written again.
func (a *asker) holders() ([]LockHolder, uint64) {
	if table, version := a.subscription.Holders(); version != a.holdersVersion {
		a.lastHolders, a.holdersVersion = holdersOf(table), version
	}
	return a.lastHolders, a.holdersVersion
}

func (a *asker) startRecovery(now time.Time, ticket uint64, r Request) {
	switch rec := a.node.Record; {
	case rec == nil:
		a.reply(ticket, Reply{Message: "this member belongs to no cluster: run it on one that does"})
	case a.recovery != nil:
		a.reply(ticket, Reply{Message: "a recovery is already under way on this member"})
	case !record.Recoverable(rec.Epoch):
		a.reply(ticket, Reply{Message: "this cluster cannot be recovered again: found a new one"})
	default:
		a.recovery = recovery.Start(now, rec.Epoch, recovery.Request{
			Ticket: ticket, ID: a.member.Rand.Uint64(), Dead: r.Names, Confirm: r.Confirm,
			SurveyFor: max(time.Second, a.member.Lease, a.node.Elector.Promise().Length()), Timeout: timings.CallTimeout(a.member.Lease),
		})
	}
}

func (a *asker) pursueRecovery(now time.Time) {
	if a.recovery == nil {
		return
	}
	step := a.recovery.Next(now, recovery.Cluster{
		Self: &wire.Seat{Id: a.member.ID, Name: a.member.Name}, Record: a.node.Record, Peers: a.member.Peers,
		Led: a.node.LeaseHolder(now) != 0, Saved: a.node.IdentitySaved(),
	})
	for _, to := range step.To {
		a.member.Router.Ask(now, to, &wire.Envelope{Body: &wire.Envelope_Recovery{Recovery: step.Message}})
	}
	if answer := step.Answer; answer != nil {
		a.reply(a.recovery.Ticket, Reply{OK: answer.Ok, Invalid: answer.Invalid, Message: answer.Message})
		a.recovery = nil
	}
}

func (a *asker) init(now time.Time, ticket uint64) {
	switch {
	case a.node.Founder == nil && a.node.IdentitySaved():
		a.reply(ticket, Reply{OK: true, Message: a.alreadyFounded()})
	case len(a.inits) >= forward.MaxCalls:
		a.reply(ticket, Reply{Message: requests.TooMany})
	default:
		a.inits = append(a.inits, initRequest{ticket, now.Add(timings.MinCallTimeout)})
		if f := a.node.Founder; f != nil {
			f.SetInit(now, true)
		}
	}
}

func (a *asker) alreadyFounded() string {
	return fmt.Sprintf("cluster %016x is already founded", a.node.Record.Cluster)
}

// answerInits waits for the first leader too, so that the next command finds one.
func (a *asker) answerInits(now time.Time) {
	node := a.node
	if len(a.inits) == 0 {
		return
	}
	a.inits = slices.DeleteFunc(a.inits, func(r initRequest) bool {
		switch {
		case now.Before(r.expires) && (node.Record.GetTerm() == 0 || !node.IdentitySaved()):
			return false
		case !node.IdentitySaved():
			a.reply(r.ticket, Reply{Message: `no cluster was founded yet: this member's disk has not finished a write; see "muster status"`})
		case node.Founder != nil:
			a.reply(r.ticket, Reply{Message: "no cluster was founded: " + node.Founder.Waiting()})
		case node.Founded != "":
			a.reply(r.ticket, Reply{OK: true, Message: node.Founded})
		default:
			a.reply(r.ticket, Reply{OK: true, Message: a.alreadyFounded()})
		}
		return true
	})
	if len(a.inits) == 0 && node.Founder != nil {
		node.Founder.SetInit(now, false)
		node.Found(now)
	}
}
