package consensus

import (
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/muster/muster/leader/internal/followers"
	"github.com/muster/muster/leader/internal/handover"
	"github.com/muster/muster/leader/internal/lease"
	"github.com/muster/muster/leader/internal/record"
	"github.com/muster/muster/leader/internal/transfer"
	"github.com/muster/muster/leader/internal/wire"
)

// Term is the state of raft's leader, from its election until it steps down.
// Being elected is not enough to act: it must also hold the lease.
type Term struct {
	Number uint64
	// Sources, Followers and Handover are for the leader's other parts to use.
	Sources   followers.Sources
	Followers *followers.Tracker
	Handover  *handover.Handover

	cause string
	lease lease.Lease
	// gains counts the times that the lease was first held, or held again after a lapse.
	gains int
	// expires is when to step down for want of a renewal.
	renewAt, expires time.Time
	// downloadUntil puts that off while a voter fetches the store, but only until the first lease.
	downloadUntil time.Time

	// pending is the log index of a decision on its way, and step describes it.
	// A decision is a change to the seats, the policy, a drain or a departure.
	pending uint64
	step    string
	// decided is the last decision to be committed, or else the term's first entry.
	decided   uint64
	decisions int
	// inRecord is the count of the followers' changes that the Author has been told of.
	inRecord int

	// confirming is the latest round for reads, and confirmed the latest that a majority has answered.
	confirming, confirmed uint64
	uploads               transfer.Uploads
}

// Confirmed is the latest round of Node.Confirm that a majority has answered.
func (t *Term) Confirmed() uint64 { return t.confirmed }

// HoldsLease reports whether the lease is valid now.
func (t *Term) HoldsLease(now time.Time) bool { return t.lease.Held(now) }

// LeaseEnd is when the lease ends, and zero before it is first held.
func (t *Term) LeaseEnd() time.Time { return t.lease.Until() }

// Gains rises each time that the lease begins, at first or after a lapse.
func (t *Term) Gains() int { return t.gains }

// Round is the latest renewal.
func (t *Term) Round() uint64 { return t.lease.Round() }

// NextRenewal is when the next renewal is due.
func (t *Term) NextRenewal() time.Time { return t.renewAt }

// Decided is the log index of the last decision that is committed.
func (t *Term) Decided() uint64 { return t.decided }

// Changes rises with each decision, and each change in a seat's health.
func (t *Term) Changes() int { return t.decisions + t.Followers.Changes() }

func (t *Term) stepDownAt() time.Time {
	if t.downloadUntil.After(t.expires) {
		return t.downloadUntil
	}
	return t.expires
}

// applied follows a change to the replicated state, and reports whether the
// record must be written again.
func (t *Term) applied(now time.Time, commit uint64, author *record.Author) bool {
	if t.pending == 0 && !t.Followers.SeatsChanged() {
		return false
	}
	if t.pending != 0 && commit >= t.pending {
		t.decided, t.pending = t.pending, 0
		author.Did(t.step)
	}
	t.decisions++
	author.Touch()
	t.Followers.TrackSeats(now)
	return true
}

// sending fills in what the leader tells its followers with each message.
func (t *Term) sending(now time.Time, msg *pb.Message, env *wire.Raft, rec *wire.Record) {
	env.Round, env.Floor = t.Round(), t.Followers.Floor()
	env.Successor, env.Why = t.Handover.Named()
	if rec.Term == t.Number {
		env.RecordVersion = record.Version(rec)
	}
	if msg.GetType() == pb.MsgSnap {
		t.Followers.SnapshotSent(now, msg.GetTo())
	}
}
