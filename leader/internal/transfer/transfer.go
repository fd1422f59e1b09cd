// Package transfer carries the store of a snapshot to a member that is too far behind
// for the log. The member asks for one chunk after another, and gives raft the snapshot
// only when it has them all. So neither side does much in one turn of its loop, and a
// lost message costs one chunk.
package transfer

import (
	"maps"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/muster/muster/internal/statemachine"
	"github.com/muster/muster/leader/internal/wire"
)

// chunkBytes is the size at which a chunk is full.
const chunkBytes = 256 << 10

// MaxGaps bounds the wait before a request is repeated; see Download.Request.
const MaxGaps = 6

// Uploads is the leader's side. The log moves on while a member fetches a snapshot,
// so the leader keeps that one for it. Its zero value keeps none.
type Uploads struct{ byMember map[uint64]*upload }

type upload struct {
	index  uint64
	store  statemachine.State
	usedAt time.Time
}

// Offer keeps a snapshot for a member, unless it may still be at an earlier one.
func (u *Uploads) Offer(now time.Time, member, index uint64, store statemachine.State) {
	if u.byMember == nil {
		u.byMember = map[uint64]*upload{}
	}
	if u.byMember[member] == nil && store != nil {
		u.byMember[member] = &upload{index, store, now}
	}
}

// Chunk answers a request. index and store are the leader's latest snapshot.
func (u *Uploads) Chunk(now time.Time, member uint64, r *wire.ChunkRequest, index uint64, store statemachine.State) *wire.Chunk {
	if up := u.byMember[member]; up == nil || up.index != r.Index {
		if delete(u.byMember, member); index == r.Index {
			u.Offer(now, member, index, store)
		}
	}
	chunk, up := &wire.Chunk{Request: r}, u.byMember[member]
	if up == nil {
		return chunk
	}
	up.usedAt = now
	size := 0
	for name, data := range up.store.Records(r.After) {
		chunk.Records = append(chunk.Records, &wire.StoreRecord{Name: name, Data: data})
		if size += len(name) + len(data); size >= chunkBytes {
			break
		}
	}
	return chunk
}

// Trim drops the snapshots that their members have stored, or have not asked about
// since a given time. It returns the index of the oldest that is left, or zero.
func (u *Uploads) Trim(since time.Time, stored func(member uint64) uint64) (oldest uint64) {
	maps.DeleteFunc(u.byMember, func(member uint64, up *upload) bool { return up.usedAt.Before(since) || stored(member) >= up.index })
	for _, up := range u.byMember {
		if oldest == 0 || up.index < oldest {
			oldest = up.index
		}
	}
	return oldest
}

// Download is the member's side. Its zero value has none under way.
type Download struct {
	// Snapshot is raft's message, and Store what has arrived for it.
	Snapshot *pb.Message
	Store    statemachine.State

	missing uint64
	after   string
	// movedAt is when the last chunk arrived, and askedAt when the next was last asked for.
	movedAt, askedAt time.Time
	// repeatAfter is twice as long as a chunk was last seen to take.
	repeatAfter time.Duration
}

// Start begins to fetch so many records into an empty store.
func Start(now time.Time, snapshot *pb.Message, records uint64, into statemachine.State) Download {
	return Download{Snapshot: snapshot, Store: into, missing: records, movedAt: now}
}

// Index is that of the snapshot, or zero if none is under way.
func (d *Download) Index() uint64 { return d.Snapshot.GetSnapshot().GetMetadata().GetIndex() }

// Stalled reports whether no chunk has arrived for so long.
func (d *Download) Stalled(now time.Time, limit time.Duration) bool {
	return now.Sub(d.movedAt) >= limit
}

// Request returns the request for the next chunk, or nil if it is too soon to repeat it.
//
// On a slow link a repeat brings a second copy of the chunk, and the next chunk waits behind
// it. With a fixed wait, that one would then be asked for more often still. So the wait
// follows the time that chunks take, from one gap up to MaxGaps.
func (d *Download) Request(now time.Time, gap time.Duration) *wire.ChunkRequest {
	if d.Snapshot == nil || !d.askedAt.IsZero() && now.Sub(d.askedAt) < min(max(gap, d.repeatAfter), MaxGaps*gap) {
		return nil
	}
	d.askedAt, d.repeatAfter = now, max(d.repeatAfter, 2*now.Sub(d.movedAt))
	return &wire.ChunkRequest{Index: d.Index(), After: d.after}
}

// Take adds a chunk, and reports whether the store is now whole. A chunk that says the
// snapshot is gone ends the download, and the leader soon offers another.
func (d *Download) Take(now time.Time, from uint64, chunk *wire.Chunk) (whole bool) {
	if r := chunk.Request; d.Snapshot == nil || from != d.Snapshot.GetFrom() || r.GetIndex() != d.Index() || r.GetAfter() != d.after {
		return false
	}
	sound := len(chunk.Records) > 0 && uint64(len(chunk.Records)) <= d.missing
	for _, record := range chunk.Records {
		sound = sound && record.Name > d.after && d.Store.Load(record.Name, record.Data) == nil
		d.after = record.Name
	}
	if !sound {
		*d = Download{}
		return false
	}
	d.repeatAfter = 2 * now.Sub(d.movedAt)
	d.missing, d.movedAt, d.askedAt = d.missing-uint64(len(chunk.Records)), now, time.Time{}
	return d.missing == 0
}
