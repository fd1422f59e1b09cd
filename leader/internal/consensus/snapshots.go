package consensus

// Snapshots that have a store; see package transfer.

import (
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/muster/muster/leader/internal/saves"
	"github.com/muster/muster/leader/internal/transfer"
	"github.com/muster/muster/leader/internal/wire"
)

// downloadFirst reports whether a message is a snapshot that raft may not see yet.
// Each message from the leader also serves to repeat a request that was lost.
func (n *Node) downloadFirst(now time.Time, from uint64, msg *pb.Message) bool {
	d, records := &n.download, n.Log.NeedsStore(msg)
	if d.Snapshot != nil && (d.Index() <= n.Log.Commit() || d.Snapshot.GetTerm() < msg.GetTerm() || d.Stalled(now, 12*n.cfg.Lease)) {
		*d = transfer.Download{}
	}
	// While a snapshot is being saved, the leader has not heard of it and offers the next.
	// On a slow disk each would take the place of the last, so none is begun meanwhile.
	if records > 0 && d.Snapshot == nil && !n.Log.Unsaved() && n.marked {
		*d = transfer.Start(now, msg, records, n.cfg.NewStore())
	}
	if d.Snapshot != nil && d.Snapshot.GetFrom() == from {
		n.requestChunk(now)
	}
	return records > 0
}

// chunkGap is the shortest wait before a chunk is asked for again. It follows the
// leader's lease, so that both sides agree on how long a request may take to come.
func chunkGap(leadersLease time.Duration) time.Duration { return leadersLease / 2 }

func (n *Node) requestChunk(now time.Time) {
	if r := n.download.Request(now, chunkGap(n.Elector.Leader().Lease)); r != nil {
		n.cfg.Router.Send(n.download.Snapshot.GetFrom(), &wire.Envelope{Body: &wire.Envelope_ChunkRequest{ChunkRequest: r}})
	}
}

// ReceiveChunk adds to the snapshot that is being fetched, and gives it to raft once it is whole.
func (n *Node) ReceiveChunk(now time.Time, from uint64, chunk *wire.Chunk) {
	if !n.download.Take(now, from, chunk) {
		n.requestChunk(now)
		return
	}
	done := n.download
	n.download = transfer.Download{}
	n.Log.StepSnapshot(done.Snapshot, done.Store)
	n.advance(now)
}

// offerSnapshot keeps the store of a snapshot that is being sent.
func (n *Node) offerSnapshot(now time.Time, msg *pb.Message) {
	if index, store := n.Log.FrozenStore(); msg.GetType() == pb.MsgSnap {
		n.Term.uploads.Offer(now, msg.GetTo(), index, store)
		n.keepForFollowers(now)
	}
}

// ReceiveChunkRequest answers a member that is fetching a snapshot from this leader. It
// is a seat, or a voter that has lost its seat in a change that is still half done.
func (n *Node) ReceiveChunkRequest(now time.Time, from uint64, r *wire.ChunkRequest) {
	t, votes := n.Term, n.Log.IsVoter(from)
	if t == nil || t.Followers.Get(from) == nil && !votes {
		return
	}
	index, store := n.Log.FrozenStore()
	chunk := t.uploads.Chunk(now, from, r, index, store)
	if len(chunk.Records) > 0 {
		t.Followers.Downloading(now, from)
		// The first lease needs a majority to store an entry, and this voter may be part of the
		// only one. If the leader stepped down meanwhile, the download would start again in each
		// new term, and never end. So it waits for as long as the next request may take to come.
		if votes && t.LeaseEnd().IsZero() {
			t.downloadUntil = now.Add(transfer.MaxGaps*chunkGap(n.cfg.Lease) + t.Followers.StoreTimeout())
		}
	}
	n.cfg.Router.Send(from, &wire.Envelope{Body: &wire.Envelope_Chunk{Chunk: chunk}})
}

// keepForFollowers has the log keep what a follower needs that is only a little behind,
// or that is taking a snapshot. Without a store a snapshot is small, and does as well.
func (n *Node) keepForFollowers(now time.Time) {
	t := n.Term
	if n.Log.Store() == nil {
		return
	}
	// After the last chunk the member must save them all, before it can say so.
	keep := t.uploads.Trim(now.Add(-max(saves.HangAfter, 4*n.cfg.Lease)), func(id uint64) uint64 {
		if f := t.Followers.Get(id); f != nil {
			return f.Match
		}
		return 0
	})
	for id, f := range t.Followers.All {
		if f.Match != 0 && t.Followers.Answering(now, id) && (keep == 0 || f.Match < keep) {
			keep = f.Match
		}
	}
	n.Log.KeepAfter(keep)
}
