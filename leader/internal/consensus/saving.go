package consensus

import (
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/internal/statemachine"
	"github.com/muster/muster/leader/internal/disk"
	"github.com/muster/muster/leader/internal/record"
	"github.com/muster/muster/leader/internal/replica"
	"github.com/muster/muster/leader/internal/saves"
	"github.com/muster/muster/leader/internal/wire"
)

// The storage formats, and the key that every save rewrites. The first release would
// drop the store at its next snapshot, so a member that may keep one has a format that
// the release refuses. Until then it has the release's, and can go back.
const (
	Format      = 1
	StoreFormat = 2
	HeadKey     = "head"
)

// ErrNewer is the error for state that a later release has saved.
var ErrNewer = errors.New("a newer muster has written it")

func load(cfg Config, stored map[string][]byte) (*wire.Head, *replica.Replica, error) {
	head, id, newest := &wire.Head{}, cfg.ID, uint32(StoreFormat)
	if cfg.NewStore == nil {
		newest = Format
	}
	if len(stored) > 0 {
		switch err := disk.Decode(stored, HeadKey, head); {
		case err != nil:
			return nil, nil, fmt.Errorf("the stored vote is damaged: %w", err)
		case head.Version < Format || head.Version > newest:
			return nil, nil, fmt.Errorf("%w, in format %d, and this one reads up to format %d", ErrNewer, head.Version, newest)
		case head.Member != id:
			return nil, nil, errors.New("the stored vote belongs to another member")
		}
	}
	log, err := replica.Open(id, head.Log, stored, cfg.NewStore)
	if err != nil {
		return nil, nil, fmt.Errorf("the stored log is damaged: %w", err)
	}
	return head, log, nil
}

func (n *Node) summary() saves.Summary {
	return saves.Summary{
		Identity: saves.Identity{Pledge: n.Founder.Pledge().GetCluster(), Cluster: n.Record.GetCluster(), Epoch: n.Record.GetEpoch()},
		Promise:  n.Elector.Promise().Length(),
		Marked:   n.marked,
	}
}

// Mark has the next save raise the format, and reports whether that is on the disk already.
func (n *Node) Mark() (saved bool) {
	n.marked = true
	return n.saves.Marked()
}

// IdentitySaved reports whether the member may speak; see saves.Identity.
func (n *Node) IdentitySaved() bool { return n.saves.Has(n.summary().Identity) }

func (n *Node) dirty() bool { return n.recordUnsaved || n.Log.Dirty() || n.saves.Lacks(n.summary()) }

// holdSince keeps back the queued messages from the given one on, until all
// changes so far are on disk.
func (n *Node) holdSince(first int) {
	for _, msg := range n.cfg.Router.Take(first) {
		n.held.Add(msg, n.dirty())
	}
}

// Save ends a batch of work. It returns the writes of a save, if one is needed
// and none is in flight. Changes that are made during a save share the next one.
func (n *Node) Save(now time.Time) map[string][]byte {
	if !n.IdentitySaved() {
		n.holdSince(0)
	}
	if n.saves.InFlight() || !n.dirty() {
		return nil
	}
	writes, log := n.Log.Flush()
	version := uint32(Format)
	if n.marked {
		version = StoreFormat
	}
	if n.marked && !n.saves.Marked() {
		writes[statemachine.MarkKey] = []byte("the store")
	}
	writes[HeadKey] = disk.Encode(&wire.Head{
		Version: version, Member: n.cfg.ID, Record: record.ForDisk(n.Record), Log: log,
		Pledge: n.Founder.Pledge(), PromiseNs: int64(n.Elector.Promise().Length()),
	})
	n.recordUnsaved = false
	n.saves.Begin(now, n.summary())
	n.held.Begin()
	return writes
}

// Saved notes that the last Save is on disk, and lets go what waited for it.
func (n *Node) Saved(now time.Time) {
	if !n.saves.InFlight() {
		return
	}
	n.saves.End(now, n.cfg.Peers.Get(n.cfg.ID).Diskless())
	n.cfg.Router.Queue(n.held.End()...)
	n.Elector.Saved(now, n.saves.Took(), n.Log.Dirty())
	n.Log.Saved()
	n.advance(now)
	if t := n.Term; t != nil && t.LeaseEnd().IsZero() {
		t.renewAt = now // The first lease may have waited for this save.
	}
}
