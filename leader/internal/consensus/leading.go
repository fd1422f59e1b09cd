package consensus

import (
	"time"

	"github.com/muster/muster/leader/internal/followers"
	"github.com/muster/muster/leader/internal/handover"
	"github.com/muster/muster/leader/internal/lease"
	"github.com/muster/muster/leader/internal/lock"
	"github.com/muster/muster/leader/internal/replica"
	"github.com/muster/muster/leader/internal/replicated"
	"github.com/muster/muster/leader/internal/wire"
)

func (n *Node) beginTerm(now time.Time) {
	cfg := n.cfg
	if promise := n.Elector.Promise(); promise.Length() < cfg.Lease {
		promise.Extend(now, cfg.Lease) // So that it is saved along with the term's first entry.
	}
	t := &Term{
		Number: n.Log.Term(), lease: lease.New(cfg.Lease, n.Log.Term()), renewAt: now,
		cause: n.Elector.Cause(now, n.Log.State(), cfg.Peers, n.Record),
		// The first lease needs that entry on a majority's disks, and each of them
		// may have another save to finish before it.
		expires: now.Add(cfg.Lease + 2*n.Elector.SlowestSave(n.saves.Took())),
		Sources: followers.Sources{Self: cfg.ID, FirstBoot: cfg.FirstBoot, Lease: cfg.Lease, Log: n.Log, Peers: cfg.Peers, RelayedBy: cfg.Router.RelayedBy, SaveTakes: n.saves.Took},
	}
	_, t.decided = n.Log.Last()
	t.Followers = followers.New(now, t.Sources)
	t.Handover = handover.New(t.Sources, t.Followers)
	n.Term = t
	n.Elector.Won()
	cfg.Router.SetLeading(true)
}

func (n *Node) endTerm() {
	n.Term = nil
	n.Log.KeepAfter(0)
	n.Author.StopWaiting()
	n.Author.Touch()
	n.cfg.Router.SetLeading(false)
}

// StepDown goes silent. The lease holds to its end, just before the promises do.
func (n *Node) StepDown(now time.Time) {
	n.Log.Rebuild()
	n.advance(now)
}

// KeepLease renews a leader's lease when that is due. The leader steps down if a
// whole lease has passed with no majority, or if its disk has hung.
func (n *Node) KeepLease(now time.Time) {
	switch t := n.Term; {
	case t == nil:
	case !now.Before(t.stepDownAt()) || n.saves.Hung(now):
		n.StepDown(now)
	case !now.Before(t.renewAt):
		for _, id := range t.Followers.Review(now) {
			n.Log.SnapshotLost(id)
		}
		n.keepForFollowers(now)
		n.renew(now)
	}
}

// Confirm asks a majority whether this member still leads, and returns the number of the
// round. It leaves the lease alone, so that a thousand reads a second are not as many leases.
func (n *Node) Confirm(now time.Time) uint64 {
	t := n.Term
	t.confirming++
	n.Log.Confirm(t.confirming)
	n.advance(now)
	return t.confirming
}

// RenewSoon brings the next renewal forward, but not so far that a stream of
// requests would set the pace.
func (n *Node) RenewSoon(now time.Time) {
	t := n.Term
	if t.renewAt = t.renewAt.Add(-lease.RenewEvery(n.cfg.Lease) * 7 / 8); !t.renewAt.After(now) {
		n.renew(now)
	}
}

func (n *Node) renew(now time.Time) {
	t := n.Term
	t.renewAt = now.Add(lease.RenewEvery(n.cfg.Lease))
	t.Followers.Asked(t.lease.Ask(now))
	n.Log.Renew(t.Round())
	// Raft can leave a round unanswered for ever, as when the voters shrink to one during
	// it, and every later read would queue behind that round. So it is asked again.
	if t.confirmed < t.confirming {
		n.Log.Confirm(t.confirming)
	}
	n.advance(now)
}

// renewed extends the lease, since a majority has answered a round.
func (n *Node) renewed(now time.Time, answer replica.Renewal) {
	// The leader is one of that majority. If it crashed and restarted with a
	// shorter promise, its vote could elect another while its programs still
	// counted on the lease. So the round counts only once its own promise is saved.
	t, length := n.Term, n.cfg.Lease
	if t == nil || n.saves.Promise() < length {
		return
	}
	wasHeld := t.HoldsLease(now)
	sent, ok := t.lease.Answer(answer.Term, answer.Round)
	if !ok {
		return
	}
	n.Elector.Promise().Extend(sent, length)
	// Raft keeps the rounds of a new leader until its first entry is committed. On
	// slow disks the first to be answered is then an old one, which must not bring
	// forward the time to step down.
	if sent.Add(length).After(t.expires) {
		t.expires = sent.Add(length)
	}
	if t.HoldsLease(now) {
		t.downloadUntil = time.Time{}
	}
	if !wasHeld {
		// Nobody can renew a lock during a handover. If a new leader passed the role
		// on at once, and the next did too, holders would lose their locks. So it
		// first leaves them time to reach it.
		if t.gains++; t.gains == 1 && lock.AnyHeld(n.Log.State().Locks) {
			t.Handover.Postpone(now.Add(lease.RenewEvery(length)))
		}
	}
	// A leader leads on through its handover, so that there is no gap.
	leadsOn := t.Handover.Active() && n.Author.Term() == t.Number && now.Before(n.Author.LeadsUntil())
	n.Author.Renewed(t.Number, t.cause, t.LeaseEnd(), leadsOn || n.Unwilling() == "")
	t.Handover.Renewed(answer.Round)
}

// HandOver moves a leader's handover on, and starts one if it should go.
func (n *Node) HandOver(now time.Time) {
	t := n.Term
	switch t.Handover.Next(now, handover.Leader{HoldsLease: t.HoldsLease(now), Round: t.Round(), Unwilling: n.Unwilling(), StopBy: n.stopBy}) {
	case handover.Wait:
	case handover.Renew:
		n.renew(now)
	case handover.StepDown:
		successor, why := t.Handover.Named()
		n.Author.HandOver(replicated.Seat(n.Log.State(), successor).Name)
		n.Elector.HandedOver(t.Number, successor, why)
		n.StepDown(now)
	case handover.Resign:
		n.Author.Resign()
		n.StepDown(now)
	}
}

// MayDecide reports whether this member holds the lease, and no earlier
// decision or handover is still on its way.
func (n *Node) MayDecide(now time.Time) bool {
	t := n.Term
	return t != nil && t.HoldsLease(now) && t.pending == 0 && !t.Handover.Active() && !n.Log.Joint()
}

// Decide proposes a decision. Every member logs the step once it is committed.
func (n *Node) Decide(now time.Time, step string, c *wire.Command) {
	if seats := c.GetSeats(); seats != nil {
		n.Author.StopWaiting()
		n.Term.pending = n.Log.ProposeSeats(seats.Seats)
	} else {
		n.Term.pending = n.Log.Propose(c)
	}
	n.Term.step = step
	n.advance(now)
}

// Propose appends a command that need not wait for a decision, nor hold one up.
// It returns the entry's index, or zero if raft refused it.
func (n *Node) Propose(now time.Time, c *wire.Command) uint64 {
	index := n.Log.Propose(c)
	n.advance(now)
	return index
}
