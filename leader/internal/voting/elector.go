// Package voting decides when a member may vote, and when it campaigns. Raft
// counts the votes, but its own timers are off: the promise takes their place.
package voting

import (
	"math/rand/v2"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/leader/internal/lease"
	"github.com/muster/muster/leader/internal/relay"
	"github.com/muster/muster/leader/internal/saves"
	"github.com/muster/muster/leader/internal/wire"
)

// maxDeferred is how many requests for a vote may wait for the promise to end.
const maxDeferred = 16

// Leader is what raft's leader last told this member.
type Leader struct {
	Term, Round uint64
	// Floor is the index that a current log has reached.
	Floor uint64
	// Lease is the length of its lease. Until is when this member stops believing in it, unless it hears more.
	Lease time.Duration
	Until time.Time
	// Successor is whom it is handing over to, and Why the reason.
	Successor uint64
	Why       string
}

// Request is a request for this member's vote.
type Request struct {
	Route   relay.Route
	Message *pb.Message
}

// Elector is one member's part in elections, while it is not raft's leader.
type Elector struct {
	self  uint64
	lease time.Duration
	rand  *rand.Rand

	promise lease.Promise
	// asked is the longest promise that was asked for since the last EndBatch.
	asked    time.Duration
	leader   Leader
	campaign campaign
	// resumed is when this member last woke from a pause.
	resumed time.Time
}

// campaign lasts from the end of a promise until there is a leader again.
type campaign struct {
	at       time.Time
	tries    int
	deferred []Request
	// yielded is true once this member has stood back for another's pre-vote.
	yielded bool
	// askedAt is when this member last asked for votes, and slowestVote the
	// longest that one took to come. A voter answers only once it has saved.
	askedAt     time.Time
	slowestVote time.Duration
	// voteUnsaved is true while a vote that this member cast is on its way to the disk.
	voteUnsaved bool
	// oldLeaderTookPart shows that the last leader still runs.
	oldLeaderTookPart bool
}

// New returns an elector that is bound by the given promise.
func New(self uint64, length time.Duration, rand *rand.Rand, promise lease.Promise) *Elector {
	return &Elector{self: self, lease: length, rand: rand, promise: promise}
}

// Promise is the member's promise, which a leader also extends for itself.
func (e *Elector) Promise() *lease.Promise { return &e.promise }

// Leader returns what this member last heard.
func (e *Elector) Leader() Leader { return e.leader }

// HearLeader takes any message from raft's leader, and promises what it asks.
func (e *Elector) HearLeader(now time.Time, term uint64, env *wire.Raft) {
	length, l := time.Duration(env.LeaseNs), &e.leader
	e.promise.Extend(now, length)
	e.campaign, e.asked = campaign{}, max(e.asked, length)
	if term != l.Term {
		*l = Leader{Term: term}
	}
	l.Lease, l.Until = length, now.Add(length)
	if env.Round >= l.Round {
		l.Round, l.Floor, l.Successor, l.Why = env.Round, env.Floor, env.Successor, env.Why
	}
}

// EndBatch starts the promises of a batch of inputs again from its end.
//
// Machine.Receive asks for a time that was read after the message arrived, and
// this is a second defence. A caller that read its clock once, and then worked
// through messages that were still arriving, would start a promise before the
// leader asked for it. It would end before the lease that rests on it.
func (e *Elector) EndBatch(now time.Time) {
	if e.asked > 0 {
		e.promise.Extend(now, e.asked)
		e.asked = 0
	}
}

// Won ends the campaign of a member that has become raft's leader.
func (e *Elector) Won() { e.campaign, e.leader.Successor = campaign{}, 0 }

// HandedOver has a leader that steps down favour its successor, as the others do.
func (e *Elector) HandedOver(term, successor uint64, why string) {
	e.leader = Leader{Term: term, Successor: successor, Why: why}
}

// NewEpoch forgets the leader and the campaign. The promise stands.
func (e *Elector) NewEpoch() { e.leader, e.campaign = Leader{}, campaign{} }

// Defer keeps a request that came just before the promise ends, and drops any
// other. The voters' promises end moments apart, and the first candidate would
// otherwise have to ask twice.
func (e *Elector) Defer(now time.Time, r Request) {
	c, favoured := &e.campaign, e.leader.Successor == 0 || e.leader.Successor == r.Route.From
	if favoured && e.promise.Until().Sub(now) <= lease.RenewEvery(e.lease) && len(c.deferred) < maxDeferred {
		c.deferred = append(c.deferred, r)
	}
}

// Candidacy is whether and how soon a member would campaign.
type Candidacy struct {
	Eligible bool
	// Delay is how long it lets others campaign first.
	Delay time.Duration
	// Saving holds a campaign back. A member that cannot save would take the
	// others' votes and never use them.
	Saving bool
}

// Step is for a member whose promise has ended. It says to campaign now, or
// else returns the requests that may now have their answer.
func (e *Elector) Step(now time.Time, me Candidacy) (campaign bool, deferred []Request) {
	c := &e.campaign
	if !me.Eligible {
		c.at = time.Time{}
	} else if c.at.IsZero() {
		c.at = now.Add(me.Delay)
	}
	deferred, c.deferred = c.deferred, nil
	if c.at.IsZero() || now.Before(c.at) || me.Saving {
		return false, deferred
	}
	c.tries++
	c.at = now.Add(e.lease/4 + e.jitter(min(c.tries, 4)))
	return true, nil
}

// Sending takes each request for a vote, vote and pre-vote that this member
// sends, and gives an election that is going well the time to finish. It reports
// whether this member should withdraw a pre-vote of its own.
func (e *Elector) Sending(now time.Time, msg *pb.Message, saveTakes time.Duration) (withdraw bool) {
	c := &e.campaign
	switch to, successor := msg.GetTo(), e.leader.Successor; {
	case msg.GetType() != pb.MsgPreVoteResp:
		// That includes a refusal. The candidate has won its pre-vote, so it can win without this member.
		c.voteUnsaved = true
	case msg.GetReject():
		return false
	case c.yielded:
		return false // Or a candidate that cannot win would hold up one that can for ever.
	default:
		// Two that ask at once would each win the pre-vote, and then split the vote.
		c.yielded, withdraw = true, to == successor || to < e.self && successor != e.self
	}
	if msg.GetType() == pb.MsgVote {
		c.askedAt = now
	}
	e.putOff(now, saveTakes)
	return withdraw
}

// VoteArrived times an answer to this member's campaign.
func (e *Elector) VoteArrived(now time.Time) {
	if c := &e.campaign; !c.askedAt.IsZero() {
		c.slowestVote = max(c.slowestVote, min(now.Sub(c.askedAt), saves.HangAfter))
	}
}

// Saved starts the wait for the winner again, since a vote counts only from now.
func (e *Elector) Saved(now time.Time, saveTook time.Duration, moreToSave bool) {
	if c := &e.campaign; c.voteUnsaved {
		c.voteUnsaved = moreToSave
		e.putOff(now, saveTook)
	}
}

// SlowestSave is how long the slowest disk in this election is known to take.
func (e *Elector) SlowestSave(own time.Duration) time.Duration {
	return max(own, e.campaign.slowestVote)
}

// putOff allows for a save. On slow disks, a campaign that began again after a
// fixed time would cancel each election just before its votes arrived.
func (e *Elector) putOff(now time.Time, saveTakes time.Duration) {
	c := &e.campaign
	if at := now.Add(e.lease/2 + e.SlowestSave(saveTakes) + e.jitter(1+min(c.tries, 8))); at.After(c.at) {
		c.at = at
	}
}

func (e *Elector) jitter(eighthsOfALease int) time.Duration {
	return time.Duration(e.rand.Int64N(int64(e.lease/8) * int64(eighthsOfALease)))
}

// Deadline is when Step is next needed; zero for never.
func (e *Elector) Deadline(now time.Time, voter bool) time.Time {
	if !voter && len(e.campaign.deferred) == 0 {
		return time.Time{}
	}
	return alarm.Next(now, e.promise.Until(), e.leader.Until, e.campaign.at)
}
