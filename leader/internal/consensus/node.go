// Package consensus is the core of the election layer: raft's log, the promise,
// the lease and the leader record, kept in step with one another and the disk.
// The rules that keep two leaders apart are here and in the parts below it. They
// rest on the agent to read the clock afresh for each input and each query, and
// to pass on messages from only one boot of each member.
//
// Everything else in package leader stands on a Node. It reads the Node's state,
// and acts by asking it to renew, propose or step down.
package consensus

import (
	"math/rand/v2"
	"time"

	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/internal/statemachine"
	"github.com/muster/muster/leader/internal/founding"
	"github.com/muster/muster/leader/internal/lease"
	"github.com/muster/muster/leader/internal/peers"
	"github.com/muster/muster/leader/internal/record"
	"github.com/muster/muster/leader/internal/relay"
	"github.com/muster/muster/leader/internal/replica"
	"github.com/muster/muster/leader/internal/replicated"
	"github.com/muster/muster/leader/internal/saves"
	"github.com/muster/muster/leader/internal/transfer"
	"github.com/muster/muster/leader/internal/voting"
	"github.com/muster/muster/leader/internal/wire"
)

// Config is a member, and the parts that its Node shares with the layers above.
type Config struct {
	ID     uint64
	Name   string
	Expect int
	Lease  time.Duration
	Rand   *rand.Rand
	Peers  *peers.Table
	Router *relay.Router
	// FirstBoot is as in leader.Config.
	FirstBoot uint64
	// NewStore is nil on a member that keeps no store.
	NewStore func() statemachine.State
}

// Node is one member's share of the consensus.
type Node struct {
	cfg Config
	// Log, Elector and Author are for others to read. Only the Node changes them.
	Log     *replica.Replica
	Elector *voting.Elector
	Author  record.Author
	// Founder is nil once this member has a cluster, and Record is nil until then.
	Founder *founding.Founder
	Record  *wire.Record
	// RecordAt is when the record was last known to be current.
	RecordAt time.Time
	// Founded tells of the founding, if this member proposed it.
	Founded string
	// Term is nil unless this member is raft's leader.
	Term     *Term
	Drains   replicated.DrainTimers
	Calendar Calendar

	// stopBy is set once the member is stopping. A leader then gives up on
	// successors at that time.
	stopBy time.Time

	saves saves.Tracker
	// held are the messages that wait for a save.
	held          saves.Queue[relay.Message]
	recordUnsaved bool
	// marked is true once this member has consented to keep the store.
	marked        bool
	download      transfer.Download
	notes, panics []string
}

// Open resumes a member from everything that it has saved.
func Open(now time.Time, cfg Config, stored map[string][]byte) (*Node, error) {
	head, log, err := load(cfg, stored)
	if err != nil {
		return nil, err
	}
	n := &Node{
		cfg: cfg, Log: log, Record: head.Record, marked: head.Version == StoreFormat,
		Elector: voting.New(cfg.ID, cfg.Lease, cfg.Rand, lease.Resume(now, time.Duration(head.PromiseNs))),
	}
	cfg.Router.SetRecord(n.Record)
	if n.Record == nil {
		n.Founder = founding.New(founding.Config{ID: cfg.ID, Expect: cfg.Expect, Rand: cfg.Rand, Peers: cfg.Peers, Router: cfg.Router}, head.Pledge, now)
	}
	loaded := n.summary()
	loaded.Pledge = head.Pledge.GetCluster()
	n.saves = saves.NewTracker(loaded, max(saves.HangAfter, 4*cfg.Lease))
	return n, nil
}

// Reports returns what there is to tell the operator since the last call.
func (n *Node) Reports() (notes, panics []string) {
	notes, panics, n.notes, n.panics = n.notes, n.panics, nil, nil
	return notes, panics
}

// Stop has the member campaign no more, and hand over if it leads.
func (n *Node) Stop(now time.Time) {
	if !n.Stopping() {
		n.stopBy = now.Add(n.cfg.Lease)
	}
}

// Stopping reports whether Stop was called.
func (n *Node) Stopping() bool { return !n.stopBy.IsZero() }

// Stopped reports whether the member may now exit without leaving a gap.
func (n *Node) Stopped(now time.Time) bool {
	return n.Stopping() && n.Term == nil && !now.Before(n.Author.LeadsUntil()) && !now.Before(n.stayUntil())
}

// stayUntil is how long a leader that is stopping waits for its successor to be
// elected. Its vote may be needed, and the news of its stop makes every member
// write to the disk that the election is waiting for.
func (n *Node) stayUntil() time.Time {
	if n.Stopping() && n.Author.HandedOver() && n.Record.Term == n.Author.Term() {
		return n.Author.Until().Add(n.cfg.Lease / 4)
	}
	return time.Time{}
}

// Unwilling says why this member may not lead, or "" if it may.
func (n *Node) Unwilling() string {
	switch self := n.cfg.Peers.Get(n.cfg.ID); {
	case n.Stopping():
		return "it is stopping"
	case replicated.Drain(n.Log.State(), n.cfg.ID) != nil:
		return "it is drained"
	case self == nil || !self.Ready:
		return "it is not ready"
	case self.Priority <= 0:
		return "its priority is 0"
	}
	return ""
}

// LeaseHolder returns the member that holds the lease as far as this one knows,
// whether or not it may lead. Only an answer of its own ID is a guarantee.
func (n *Node) LeaseHolder(now time.Time) uint64 {
	rec := n.Record
	if rec.GetStanding() == wire.Record_STANDING_NONE {
		return 0
	}
	known := false
	switch p, heard := n.cfg.Peers.Get(rec.Leader), n.Elector.Leader(); {
	case rec.Leader == n.cfg.ID:
		known = now.Before(n.Author.Until())
	case p == nil || p.Boot > rec.Boot:
	case n.mayCampaign():
		// A voter has first-hand word, which may come through a relay.
		known = !p.Gone() && heard.Term == rec.Term && now.Before(heard.Until)
	default:
		known = p.Alive()
	}
	if !known {
		return 0
	}
	return rec.Leader
}

// hearsLeader reports whether this member knows first-hand of a lease that may still run.
func (n *Node) hearsLeader(now time.Time) bool {
	return now.Before(n.Elector.Leader().Until) || now.Before(n.Author.Until())
}

// Deadline is when the Node next has something to do; zero for never.
func (n *Node) Deadline(now time.Time) time.Time {
	at := alarm.Next(now, n.Author.Until(), n.Author.LeadsUntil(), n.stayUntil(), n.saves.HangsAt())
	if n.Founder != nil {
		at = alarm.Next(now, at, n.Founder.Deadline())
	}
	if t := n.Term; t != nil {
		// All else that a leader times is checked at each renewal.
		return alarm.Next(now, at, t.renewAt, t.stepDownAt())
	}
	return alarm.Next(now, at, n.Elector.Deadline(now, n.Log.IsVoter(n.cfg.ID)))
}
