// Package replica is one member's copy of the raft log. This file alone touches
// raft's RawNode.
//
// Every call runs raft until it is idle, as if its writes were already durable.
// That is sound because nothing that rests on those writes leaves the member
// before they are saved, and it lets several of raft's steps share one fsync.
package replica

import (
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/leader/internal/disk"
	"github.com/muster/muster/leader/internal/ledger"
	"github.com/muster/muster/leader/internal/wire"
)

// Replica is a raft node with its log and the state that the log builds.
type Replica struct {
	storage
	id   uint64
	node *raft.RawNode
	role raft.StateType
	out  Output
}

// Output is what raft has produced since the last Take.
type Output struct {
	Messages []*pb.Message
	Renewals []Renewal
	// Applied is true if the ledger may have changed.
	Applied bool
}

// Renewal is a round that a majority answered, with the term it was asked in.
// The ledger is by then applied up to the round's read index.
type Renewal struct{ Term, Round uint64 }

var quiet = &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)}

// Rebuild starts raft afresh from the log, as a follower. It is the only way
// to make a leader step down when raft's own timers are off.
func (r *Replica) Rebuild() {
	must(r.mem.SetHardState(r.hard))
	node, err := raft.NewRawNode(&raft.Config{
		ID:                        r.id,
		ElectionTick:              1 << 29, // Never: the promise decides when to campaign.
		HeartbeatTick:             1,
		Storage:                   r.mem,
		Applied:                   r.applied,
		MaxSizePerMsg:             64 << 10,
		MaxUncommittedEntriesSize: 4 << 20,
		MaxInflightMsgs:           64,
		PreVote:                   true,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		Logger:                    quiet,
	})
	must(err)
	r.node, r.role = node, raft.StateFollower
	r.run()
}

// Step hands raft a message that Decode accepted.
func (r *Replica) Step(m *pb.Message) {
	if !r.tryStep(m) {
		r.Rebuild()
	}
	r.run()
}

// tryStep survives raft's panics at messages that contradict its log. The log
// is untouched until run, so rebuilding forgets the message and nothing else.
func (r *Replica) tryStep(m *pb.Message) (ok bool) {
	defer func() { ok = recover() == nil }()
	_ = r.node.Step(m) // An error is a reply from a member with no seat.
	return
}

// Campaign starts a pre-vote.
func (r *Replica) Campaign() {
	_ = r.node.ForgetLeader() // Neither call fails on a local message.
	_ = r.node.Campaign()
	r.run()
}

// Withdraw gives up a pre-vote, if one is under way.
func (r *Replica) Withdraw() {
	if r.role == raft.StatePreCandidate {
		r.Rebuild()
	}
}

// Renew asks a majority to confirm this leader.
func (r *Replica) Renew(round uint64) {
	ctx := binary.BigEndian.AppendUint64(make([]byte, 0, 16), r.Term())
	sent := len(r.out.Messages)
	r.node.ReadIndex(binary.BigEndian.AppendUint64(ctx, round))
	r.run()
	// Raft sends nothing for a sole voter, or before the term's first commit.
	// Learners and lost appends still need a heartbeat.
	if len(r.out.Messages) == sent && r.Leading() {
		r.node.Tick()
		r.run()
	}
}

// Propose appends a command and returns its index, or zero if raft refused it.
func (r *Replica) Propose(c *wire.Command) uint64 {
	return r.proposed(r.node.Propose(disk.Marshal(c)))
}

// ProposeSeats is Propose for a change of seats. One that touches several is
// joint, and raft ends it unasked.
func (r *Replica) ProposeSeats(seats []*wire.Seat) uint64 {
	command := &wire.Command{Kind: &wire.Command_Seats{Seats: &wire.Seats{Seats: seats}}}
	cc := &pb.ConfChangeV2{Context: disk.Marshal(command)}
	change := func(kind pb.ConfChangeType, id uint64) {
		cc.Changes = append(cc.Changes, &pb.ConfChangeSingle{Type: &kind, NodeId: &id})
	}
	for _, s := range seats {
		switch old := ledger.Seat(r.ledger, s.Id); {
		case old != nil && old.Learner == s.Learner:
		case s.Learner:
			change(pb.ConfChangeAddLearnerNode, s.Id)
		default:
			change(pb.ConfChangeAddNode, s.Id)
		}
	}
	for _, old := range r.ledger.Seats {
		if !slices.ContainsFunc(seats, func(s *wire.Seat) bool { return s.Id == old.Id }) {
			change(pb.ConfChangeRemoveNode, old.Id)
		}
	}
	return r.proposed(r.node.ProposeConfChange(cc))
}

func (r *Replica) proposed(err error) uint64 {
	if err != nil {
		return 0
	}
	index := r.last() + 1
	r.run()
	return index
}

// LearnCommit takes word from outside raft that an entry is committed. Raft
// uses new voters only once it knows so, and if the leader dies before saying
// it, the survivors could wait for ever on voters that have left.
func (r *Replica) LearnCommit(index, term uint64) {
	if t, err := r.mem.Term(index); err != nil || t != term || index <= r.Commit() || r.Leading() {
		return
	}
	r.hard = &pb.HardState{Term: r.hard.Term, Vote: r.hard.Vote, Commit: &index}
	r.Rebuild()
}

// SnapshotLost lets raft send a member another snapshot, if it still needs one.
func (r *Replica) SnapshotLost(id uint64) {
	r.node.ReportSnapshot(id, raft.SnapshotFailure)
	r.run()
}

// Matches calls visit with how much of the leader's log each seat holds.
func (r *Replica) Matches(visit func(id, match uint64)) {
	r.node.WithProgress(func(id uint64, _ raft.ProgressType, pr tracker.Progress) { visit(id, pr.Match) })
}

// Leading reports whether this member is raft's leader and a voter.
func (r *Replica) Leading() bool { return r.role == raft.StateLeader && r.IsVoter(r.id) }

// Take returns the output so far.
func (r *Replica) Take() Output {
	out := r.out
	r.out = Output{}
	return out
}

func (r *Replica) run() {
	for r.node.HasReady() {
		rd := r.node.Ready()
		if rd.SoftState != nil {
			r.role = rd.RaftState
		}
		if !raft.IsEmptyHardState(rd.HardState) {
			r.hard = rd.HardState
		}
		// A new commit index alone is not worth an fsync: it can be learned again.
		r.dirty = r.dirty || rd.MustSync
		if !raft.IsEmptySnap(rd.Snapshot) {
			r.install(rd.Snapshot)
			r.out.Applied = true
		}
		r.append(rd.Entries)
		for _, e := range rd.CommittedEntries {
			r.apply(e)
		}
		r.out.Messages = append(r.out.Messages, rd.Messages...)
		for _, read := range rd.ReadStates {
			if r.Leading() {
				ctx := read.RequestCtx
				r.out.Renewals = append(r.out.Renewals, Renewal{binary.BigEndian.Uint64(ctx), binary.BigEndian.Uint64(ctx[8:])})
			}
		}
		r.node.Advance(rd)
	}
}

func (r *Replica) apply(e *pb.Entry) {
	command, cc, err := decodeEntry(e)
	must(err) // Entries are checked as they arrive and as they are loaded.
	ledger.Apply(r.ledger, command, e.GetIndex())
	r.applied, r.out.Applied = e.GetIndex(), true
	if cc != nil {
		r.conf = r.node.ApplyConfChange(cc)
		r.ledger.SeatsIndex, r.ledger.SeatsTerm = e.GetIndex(), e.GetTerm()
	}
	// Raft discards a snapshot that does not list its recipient, and Rebuild
	// takes the voters from the snapshot, so every change of seats needs one.
	if cc != nil || r.applied-r.snapshot >= snapshotEvery {
		r.compact()
	}
}

func decodeEntry(e *pb.Entry) (*wire.Command, *pb.ConfChangeV2, error) {
	command := &wire.Command{}
	switch e.GetType() {
	case pb.EntryNormal:
		return command, nil, proto.Unmarshal(e.GetData(), command)
	case pb.EntryConfChangeV2:
		cc := &pb.ConfChangeV2{}
		if err := proto.Unmarshal(e.GetData(), cc); err != nil {
			return nil, nil, err
		}
		return command, cc, proto.Unmarshal(cc.GetContext(), command)
	}
	return nil, nil, fmt.Errorf("entry of type %v", e.GetType())
}

func must(err error) {
	if err != nil {
		panic(fmt.Sprintf("leader: raft log: %v", err))
	}
}
