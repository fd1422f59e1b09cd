// Package ask is the asking side of the store, on any member. It repeats each call
// to the leader, and to each new one, until there is an answer or the time is up.
package ask

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/internal/kv/internal/serve"
	"github.com/muster/muster/internal/kv/internal/wire"
	"github.com/muster/muster/internal/statemachine"
	"github.com/muster/muster/internal/timings"
)

const (
	// The table keeps a result for each write from the oldest open one on, so no write
	// is sent that far ahead of it. flightBytes bounds those that await their results.
	window      = 4096
	flightBytes = 2 << 20
	// messageBytes is the size at which a message is full.
	messageBytes = 256 << 10
	// knownFor is how long a revision is recent enough to send with a write; see wire.Write.
	knownFor = time.Minute
)

// Outcome ends a call. It has a Page, a Result, or else says Why it has neither.
type Outcome struct {
	Page   *wire.Page
	Result *wire.Result
	Why    string
	// Sent is true if a leader may have got the call.
	Sent bool
	// Refused is true if the cluster cannot have a store as it is.
	Refused bool
}

type call struct {
	read  *wire.Read
	write *wire.Write
	done  func(Outcome)
	// resendAt is zero until it is first sent. expires is zero for a read that waits.
	resendAt, expires time.Time
	gap               time.Duration
}

// Client holds one member's open calls.
type Client struct {
	id    uint64
	lease time.Duration

	reads    map[uint64]*call
	lastRead uint64
	// queued writes have no number yet. flying has those from firstOpen on, and nil for each that has ended.
	queued, flying []*call
	firstOpen      uint64
	flyingBytes    int
	// known is the store's revision as of knownAt, or zero if it was not on.
	known              uint64
	knownAt, prepareAt time.Time

	// toSend goes to the leader of term with the next Due. sweepAt is the next resend or expiry.
	toSend  []*call
	term    uint64
	sweepAt time.Time
	// giveUpAt is set while no leader is known. By then an election would have brought one.
	giveUpAt time.Time
}

// New returns a client. Its id must differ from that of every other, earlier ones included.
func New(id uint64, lease time.Duration) *Client {
	return &Client{id: id, lease: lease, reads: map[uint64]*call{}, firstOpen: 1}
}

// Idle reports whether no call is open.
func (c *Client) Idle() bool { return len(c.reads)+len(c.queued)+len(c.flying) == 0 }

// NoteLeader says whether a leader is known. It is called at every step, with or without calls.
//
// "consul lock" takes silence on its key for proof that it still holds it, and stops its
// command only after four errors. On a member that is cut off, those must come before the
// others give the lock away. So once an election is overdue, a read that waits ends with an
// error, and a new one soon does.
func (c *Client) NoteLeader(now time.Time, known bool) {
	if known {
		c.giveUpAt = time.Time{}
	} else if c.giveUpAt.IsZero() {
		c.giveUpAt = now.Add(timings.CallTimeout(c.lease))
	}
}

func (c *Client) givenUp(now time.Time) bool { return !c.giveUpAt.IsZero() && !now.Before(c.giveUpAt) }

// Read starts a read, and gives it its ID. One that waits does so for as long as there is a leader.
func (c *Client) Read(now time.Time, r *wire.Read, done func(Outcome)) {
	c.lastRead++
	r.Id = c.lastRead
	next := &call{read: r, done: done}
	switch {
	case r.Wait:
		c.sweepBy(c.giveUpAt)
	case c.givenUp(now):
		next.expires = now.Add(max(time.Second, c.lease))
	default:
		next.expires = now.Add(timings.CallTimeout(c.lease))
	}
	c.reads[r.Id], c.toSend = next, append(c.toSend, next)
	c.sweepBy(next.expires)
}

// Cancel ends a read with no outcome.
func (c *Client) Cancel(r *wire.Read) { delete(c.reads, r.Id) }

// Write starts a write.
func (c *Client) Write(now time.Time, w *wire.Write, done func(Outcome)) {
	next := &call{write: w, done: done, expires: now.Add(timings.CallTimeout(c.lease))}
	c.queued = append(c.queued, next)
	c.sweepBy(next.expires)
}

// Receive takes a leader's answers.
func (c *Client) Receive(now time.Time, a *wire.Answers) {
	if a.Client != c.id {
		return
	}
	c.known, c.knownAt = a.Revision, now
	for _, page := range a.Pages {
		if open := c.reads[page.Id]; open != nil {
			c.end(open, Outcome{Page: page})
		}
	}
	for _, result := range a.Results {
		if i := result.Number - c.firstOpen; i < uint64(len(c.flying)) && c.flying[i] != nil {
			c.end(c.flying[i], Outcome{Result: result})
		}
	}
	if a.Refusal != "" {
		c.endQueued(func(*call) bool { return true }, Outcome{Why: a.Refusal, Refused: true})
	}
}

// end is for a read, or a write that has a number.
func (c *Client) end(open *call, o Outcome) {
	if open.read != nil {
		delete(c.reads, open.read.Id)
	} else {
		c.flying[open.write.Number-c.firstOpen], c.flyingBytes = nil, c.flyingBytes-open.write.Size()
		for len(c.flying) > 0 && c.flying[0] == nil {
			c.flying, c.firstOpen = c.flying[1:], c.firstOpen+1
		}
	}
	o.Sent = !open.resendAt.IsZero()
	open.done(o)
}

func (c *Client) endQueued(over func(*call) bool, o Outcome) {
	for len(c.queued) > 0 && over(c.queued[0]) {
		c.queued[0].done(o)
		c.queued[0], c.queued = nil, c.queued[1:]
	}
}

// Due ends the calls whose time is up, and returns what to send to the leader.
func (c *Client) Due(now time.Time, cluster statemachine.Cluster) (messages []*wire.Calls) {
	to := cluster.Leader()
	if to.ID != 0 && !to.HasStore {
		c.refuseAll("the leader " + to.Name + " runs a muster that has no store: upgrade it, and every other voter and learner")
		to = statemachine.Leader{}
	}
	if newLeader := to.Term != c.term; newLeader || !c.sweepAt.IsZero() && !now.Before(c.sweepAt) {
		if c.term = to.Term; newLeader {
			c.prepareAt = time.Time{}
		}
		c.sweep(now, cluster, newLeader)
	}
	if to.ID == 0 {
		c.toSend = nil // The next leader gets them all.
		return nil
	}
	return c.pack(now, c.admit(now))
}

// refuseAll spares the writes that a leader may have got, and the reads that wait for a change.
func (c *Client) refuseAll(why string) {
	c.endQueued(func(*call) bool { return true }, Outcome{Why: why, Refused: true})
	for _, open := range c.reads {
		if !open.read.Wait {
			c.end(open, Outcome{Why: why, Refused: true})
		}
	}
}

func (c *Client) sweep(now time.Time, cluster statemachine.Cluster, resendAll bool) {
	c.sweepAt, c.toSend = time.Time{}, nil
	over := func(open *call) bool { return !open.expires.IsZero() && !now.Before(open.expires) }
	if len(c.queued) > 0 && over(c.queued[0]) {
		c.endQueued(over, Outcome{Why: cluster.WhyNoAnswer()})
	}
	if len(c.queued) > 0 {
		c.sweepBy(c.queued[0].expires)
	}
	if !c.givenUp(now) {
		c.sweepBy(c.giveUpAt)
	}
	reads := slices.SortedFunc(maps.Values(c.reads), func(a, b *call) int { return cmp.Compare(a.read.Id, b.read.Id) })
	for _, open := range append(reads, c.flying...) {
		switch {
		case open == nil:
		case over(open) || open.read.GetWait() && c.givenUp(now):
			c.end(open, Outcome{Why: cluster.WhyNoAnswer()})
		case resendAll || !now.Before(open.resendAt):
			c.toSend = append(c.toSend, open)
			c.sweepBy(open.expires)
		default:
			c.sweepBy(open.expires)
			c.sweepBy(open.resendAt)
		}
	}
}

// sweepBy rounds up, so that a thousand calls share a few sweeps.
func (c *Client) sweepBy(at time.Time) {
	const grid = 10 * time.Millisecond
	if !at.IsZero() {
		c.sweepAt = alarm.Earliest(c.sweepAt, at.Add(grid-1).Truncate(grid))
	}
}

// admit numbers the writes that may now be sent. It reports whether the leader must
// first be asked to switch the store on, or for its revision.
func (c *Client) admit(now time.Time) (prepare bool) {
	if c.known == 0 || now.Sub(c.knownAt) >= knownFor {
		if len(c.queued)+len(c.flying) == 0 {
			return false
		}
		if prepare = !now.Before(c.prepareAt); prepare {
			c.prepareAt = now.Add(serve.PrepareEvery)
		}
		c.sweepBy(c.prepareAt)
		return prepare
	}
	for len(c.queued) > 0 && len(c.flying) < window && c.flyingBytes < flightBytes {
		next := c.queued[0]
		c.queued[0], c.queued = nil, c.queued[1:]
		next.write.Number, next.write.Known = c.firstOpen+uint64(len(c.flying)), c.known
		c.flying, c.toSend, c.flyingBytes = append(c.flying, next), append(c.toSend, next), c.flyingBytes+next.write.Size()
	}
	return false
}

func (c *Client) pack(now time.Time, prepare bool) (messages []*wire.Calls) {
	size := messageBytes
	room := func(n int) *wire.Calls {
		if size >= messageBytes {
			messages, size = append(messages, &wire.Calls{Writes: &wire.Writes{Client: c.id, FirstOpen: c.firstOpen}}), 0
		}
		size += n
		return messages[len(messages)-1]
	}
	if prepare {
		room(0).Prepare = true
	}
	for _, next := range c.toSend {
		// The gap grows, since a slow answer is more often a slow disk than a lost packet.
		longest := serve.WatchEvery(c.lease)
		if next.gap = min(max(2*next.gap, c.lease/4), longest); next.read.GetWait() {
			next.gap = longest
		}
		next.resendAt = now.Add(next.gap)
		c.sweepBy(next.resendAt)
		if next.read != nil {
			m := room(32 + len(next.read.Name) + len(next.read.GetSince().GetName()))
			m.Reads = append(m.Reads, next.read)
		} else {
			m := room(next.write.Size())
			m.Writes.Writes = append(m.Writes.Writes, next.write)
		}
	}
	c.toSend = nil
	return messages
}

// Deadline is when Due is next needed; zero for never.
func (c *Client) Deadline() time.Time {
	if c.Idle() {
		return time.Time{}
	}
	return c.sweepAt
}
