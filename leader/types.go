package leader

import "time"

// Config is what a Machine knows about its own member.
type Config struct {
	// ID is the member's random identity. It is never zero.
	ID   uint64
	Name string
	// Expect is how many fresh members found a cluster. Zero waits for Init.
	Expect int
	// Lease is how long a leader may act after a majority last answered it.
	// Shorter fails over sooner, and lapses in a shorter pause.
	Lease time.Duration
	// Seed drives every random choice, so that a simulation replays.
	Seed uint64
}

// Peer is the detector's view of one member, which may be this one. It says
// who is worth asking, and never shortens a lease or shrinks a quorum.
type Peer struct {
	ID   uint64
	Boot uint64
	Name string
	// Down is empty while the member is alive or suspect. Otherwise it is the
	// cause: crashed, unreachable, stalled, stopped or left.
	Down     string
	Ready    bool
	Priority int
	NoVote   bool
	Zone     string
	Machine  string
	Tags     map[string]string
}

// Effects is the work a Machine wants done. The caller saves first, then sends
// the messages and replies, and then publishes State.
type Effects struct {
	// Save is one atomic write. A nil value deletes its key.
	Save     map[string][]byte
	Messages []Message
	Replies  []Reply
	// Notes are steps of founding and upkeep, in words for the operator.
	Notes []string
}

// Message goes to the Machine of another member. It may be lost, repeated or
// overtaken.
type Message struct {
	To   uint64
	Body []byte
}

// Reply ends the request that was made with the same ticket.
type Reply struct {
	Ticket uint64
	OK     bool
	// Message says what was done, or why not and what to do.
	Message string
}

// State is what a member knows about leadership. It is never written again
// once returned.
type State struct {
	// Cluster is zero until this member has founded or joined one.
	Cluster uint64
	// Leader is zero when none is known; Reason then says why.
	Leader uint64
	Token  uint64
	Reason string
	// Cause says why Leader took over.
	Cause string
	// LeaseUntil is when this member's own lease ends. The member leads only
	// while Leader is its ID and the clock reads before LeaseUntil.
	LeaseUntil time.Time
	// Stamp sums up the leader record. Members whose stamps differ should Sync.
	Stamp uint64
	// CaughtUp is true when a leader is known and, if this member has a seat,
	// its log is current.
	CaughtUp bool
	// Stopped is true once, after Stop, the member may exit without a gap.
	Stopped   bool
	Seats     []Seat
	Quorum    int
	Tolerance int
	Problems  []Problem
}

// Seat is a voter or a learner.
type Seat struct {
	ID      uint64
	Name    string
	Zone    string
	Learner bool
	// Trouble is empty when the member is healthy.
	Trouble string
	Lag     uint64
}

// Problem is something that needs an operator's attention.
type Problem struct {
	Code    string
	Message string
}
