// Package followers is what raft's leader knows first-hand about each seat:
// whether it answers, keeps up and is willing to lead. The leader's own seat is
// among them. Decisions about the quorum go by this, and not by gossip.
package followers

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/leader/internal/peers"
	"github.com/muster/muster/leader/internal/replicated"
	"github.com/muster/muster/leader/internal/saves"
	"github.com/muster/muster/leader/internal/upkeep"
	"github.com/muster/muster/leader/internal/wire"
)

// The troubles that the leader sees for itself. The rest are the detector's causes.
const (
	Silent   = "not answering"
	Behind   = "behind"
	Drained  = "drained"
	Diskless = "unable to save"
)

// Follower is one seat. Only its Tracker writes to it.
type Follower struct {
	// Since is when this leader began to watch it, or it last restarted.
	Since      time.Time
	AnsweredAt time.Time
	// OutSince is when it last answered, or is known to have been down since.
	OutSince time.Time
	// Round is the last renewal that it answered. Willing and Stopping came with that.
	Round             uint64
	Willing, Stopping bool
	// Match is how much of the leader's log it has stored.
	Match uint64
	// ProvenAt is when it was last Proven, or else first watched.
	ProvenAt time.Time
	// DrainAskedAt is when a drain of this boot was last asked for.
	DrainAskedAt time.Time
	Trouble      string
	Relayed      bool
	Pace         saves.Pace

	// currentSince to currentAt is its present spell of keeping up.
	currentSince, currentAt time.Time
	cannotSave              bool
	firstBoot               uint64
}

// Current reports whether its log keeps up.
func (f *Follower) Current() bool { return !f.currentSince.IsZero() }

// Proven reports whether it has kept up for long enough to be given a vote.
func (f *Follower) Proven() bool {
	return f.Current() && f.currentAt.Sub(f.currentSince) >= upkeep.Probation && f.AnsweredAt.Sub(f.currentSince) >= upkeep.Probation
}

// Log is the leader's log, as far as the leader's parts read it.
type Log interface {
	State() *wire.ClusterState
	Commit() uint64
	Last() (term, index uint64)
	Matches(visit func(id, match uint64))
}

// Sources is what a Tracker reads. It changes none of them.
type Sources struct {
	Self  uint64
	Lease time.Duration
	Log   Log
	Peers *peers.Table
	// FirstBoot is as in leader.Config.
	FirstBoot uint64
	// RelayedBy returns the relay that a member is reached through, or zero.
	RelayedBy func(now time.Time, id uint64) uint64
	// SaveTakes is how long a save of the leader's own can be expected to take.
	SaveTakes func() time.Duration
}

// Tracker follows the seats through one term.
type Tracker struct {
	src  Sources
	byID map[uint64]*Follower
	// snapshotAt is when each member was last sent part of a snapshot. It is not kept with the
	// seats, since a voter that is being replaced has none, yet raft may still need its answer.
	snapshotAt map[uint64]time.Time
	// floor is the commit index one renewal ago. A log that has it is current.
	floor, commit uint64
	round         uint64
	seatsIndex    uint64
	changes       int
}

// New starts to watch the present seats.
func New(now time.Time, src Sources) *Tracker {
	t := &Tracker{src: src, byID: map[uint64]*Follower{}, snapshotAt: map[uint64]time.Time{}, floor: src.Log.Commit(), commit: src.Log.Commit()}
	t.TrackSeats(now)
	return t
}

// Get returns a seat, or nil.
func (t *Tracker) Get(id uint64) *Follower { return t.byID[id] }

// All yields each seat, in no order.
func (t *Tracker) All(yield func(uint64, *Follower) bool) { maps.All(t.byID)(yield) }

// Floor is the index that a current log has reached.
func (t *Tracker) Floor() uint64 { return t.floor }

// Changes rises whenever a seat's Trouble or Relayed does change.
func (t *Tracker) Changes() int { return t.changes }

// SeatsChanged reports whether TrackSeats is needed.
func (t *Tracker) SeatsChanged() bool { return t.seatsIndex != t.src.Log.State().SeatsIndex }

// TrackSeats starts to watch new seats, and forgets those that have gone.
func (t *Tracker) TrackSeats(now time.Time) {
	state := t.src.Log.State()
	t.seatsIndex = state.SeatsIndex
	maps.DeleteFunc(t.byID, func(id uint64, _ *Follower) bool { return replicated.Seat(state, id) == nil })
	for _, s := range state.Seats {
		if t.byID[s.Id] == nil {
			f := &Follower{Since: now, OutSince: now, ProvenAt: now}
			if p := t.src.Peers.Get(s.Id); p != nil && !p.Alive() {
				f.OutSince = p.DownSince
			}
			t.byID[s.Id] = f
		}
	}
	t.Assess(now)
}

// Asked notes the leader's latest renewal, which its own seat has thereby answered.
func (t *Tracker) Asked(round uint64) { t.round = round }

// Answered takes a member's answer to a heartbeat or an append.
func (t *Tracker) Answered(now time.Time, id uint64, env *wire.Raft) {
	f := t.byID[id]
	if f == nil {
		return
	}
	f.AnsweredAt, f.OutSince, f.firstBoot = now, now, env.FirstBoot
	if env.Round >= f.Round {
		f.Round, f.Willing, f.Stopping, f.cannotSave = env.Round, env.Willing, env.Stopping, env.CannotSave
	}
}

// Restarted forgets what a member said in its last boot.
func (t *Tracker) Restarted(now time.Time, id uint64) {
	if f := t.byID[id]; f != nil {
		f.Since, f.AnsweredAt, f.currentSince, f.DrainAskedAt = now, time.Time{}, time.Time{}, time.Time{}
		f.cannotSave, f.firstBoot = false, 0
	}
}

// FirstBoot returns the boot at which a member's process started. A seat tells
// that in each answer. Of any other member, only the present boot is known.
func (t *Tracker) FirstBoot(id uint64) uint64 {
	var told uint64
	if id == t.src.Self {
		told = t.src.FirstBoot
	} else if f := t.byID[id]; f != nil {
		told = f.firstBoot
	}
	return cmp.Or(told, t.src.Peers.Boot(id))
}

// DrainAsked notes that an operator wants to stop a member.
func (t *Tracker) DrainAsked(now time.Time, id uint64) {
	if f := t.byID[id]; f != nil {
		f.DrainAskedAt = now
	}
}

// SnapshotSent starts the wait for a member to take a snapshot.
func (t *Tracker) SnapshotSent(now time.Time, id uint64) { t.snapshotAt[id] = now }

// Downloading notes that a member has asked for more of a snapshot. A large one can
// take longer than a learner is given to catch up, and is not lost for that.
func (t *Tracker) Downloading(now time.Time, id uint64) {
	if _, sent := t.snapshotAt[id]; !sent {
		return
	}
	t.snapshotAt[id] = now
	if f := t.byID[id]; f != nil {
		f.ProvenAt = now
	}
}

// Answering reports whether a seat has answered within the last lease.
func (t *Tracker) Answering(now time.Time, id uint64) bool {
	f := t.byID[id]
	return id == t.src.Self || f != nil && now.Sub(f.AnsweredAt) < t.src.Lease && !t.src.Peers.Get(id).Gone()
}

// Stored reports whether a majority of the voters among seats has stored an
// entry and is not drained. A broken disk shows only at a write, and until then
// its member answers like any other.
func (t *Tracker) Stored(seats []*wire.Seat, index uint64) bool {
	voters, stored := 0, 0
	for _, s := range seats {
		if s.Learner {
			continue
		}
		voters++
		if t.byID[s.Id].Match >= index && replicated.Drain(t.src.Log.State(), s.Id) == nil {
			stored++
		}
	}
	return stored >= upkeep.Quorum(voters)
}

// StoreTimeout is how long a member may take to store an entry. One whose disk
// is like the leader's needs two saves: the one in flight, and the next.
func (t *Tracker) StoreTimeout() time.Duration { return t.src.Lease + 2*t.src.SaveTakes() }

// TimeDisks measures how long each seat takes to store entries.
func (t *Tracker) TimeDisks(now time.Time) {
	_, last := t.src.Log.Last()
	t.src.Log.Matches(func(id, match uint64) {
		if f := t.byID[id]; f != nil {
			f.Pace.Observe(now, last, match)
		}
	})
}

// Review runs before each timed renewal. It returns the members whose snapshot
// must count as lost. The transport reports nothing, and raft sends a member no
// entries until it hears what became of its snapshot.
func (t *Tracker) Review(now time.Time) (lostSnapshot []uint64) {
	t.floor, t.commit = t.commit, t.src.Log.Commit()
	t.Assess(now)
	for id, at := range t.snapshotAt {
		if now.Sub(at) >= t.src.Lease {
			delete(t.snapshotAt, id)
			lostSnapshot = append(lostSnapshot, id)
		}
	}
	slices.Sort(lostSnapshot)
	return lostSnapshot
}

// Assess brings each seat's health up to date, and reports whether any has changed.
func (t *Tracker) Assess(now time.Time) bool {
	before := t.changes
	t.src.Log.Matches(func(id, match uint64) {
		f := t.byID[id]
		if f == nil {
			return
		}
		f.Match = match
		if id == t.src.Self {
			f.AnsweredAt, f.OutSince, f.Round = now, now, t.round
		}
		switch answering := t.Answering(now, id); {
		case f.cannotSave || t.src.Peers.Get(id).Diskless():
			// In an idle cluster its log stays current. But the next election or grant
			// needs a save, so a quorum that counted on it would be lost just then.
			f.currentSince = time.Time{}
		case answering && match >= max(1, t.floor):
			if f.currentAt = now; !f.Current() {
				f.currentSince = now
			}
		case !answering || now.Sub(f.currentAt) >= t.StoreTimeout():
			f.currentSince = time.Time{}
		}
		if f.Proven() {
			f.ProvenAt = now
		}
		trouble, relayed := t.trouble(now, id, f), t.src.RelayedBy(now, id) != 0
		if trouble != f.Trouble || relayed != f.Relayed {
			f.Trouble, f.Relayed = trouble, relayed
			t.changes++
		}
	})
	return t.changes != before
}

func (t *Tracker) trouble(now time.Time, id uint64, f *Follower) string {
	switch p, answering := t.src.Peers.Get(id), t.Answering(now, id); {
	case !answering && p != nil && !p.Alive():
		return p.Down
	case replicated.Drain(t.src.Log.State(), id) != nil:
		return Drained
	case f.Current():
		return ""
	case f.cannotSave || p.Diskless():
		return Diskless
	case now.Sub(f.Since) < t.src.Lease || answering && now.Sub(f.Since) < t.StoreTimeout():
		return f.Trouble // Too soon to tell.
	case !answering:
		return Silent
	}
	return Behind
}
