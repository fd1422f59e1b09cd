// Package spread gives every member a copy of each member's list of services.
//
// A member sends each change straight to all the others, once, and then
// announces the list's new version through the detector. The detector already
// repeats its announcements and repairs what is lost. So a member that missed a
// change learns that its copy is behind, and fetches the list. While nothing
// changes, nothing is sent.
package spread

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/agent/internal/mailbox"
	"github.com/muster/muster/agent/internal/spread/internal/wire"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/gossip"
	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/internal/host"
)

const (
	// FirstVersion is that of the list that a member starts with, if it has any services.
	FirstVersion = 1
	// changeGap gathers the changes of a burst. The first is not delayed.
	changeGap = 25 * time.Millisecond
	// maxDatagram is what fits one packet, beside the side channel's own fields.
	maxDatagram = 1100
	// A larger message takes a connection, of which the election needs its share.
	// So only this many are sent in a second. Whoever gets no answer asks again.
	largePerSecond = 100
	largeBurst     = 32
)

// Local is this member's own services.
type Local interface {
	// List is sorted by ID.
	List() []*view.Service
	Outputs() map[string][]api.CheckResult
}

// Network is what the loop needs of a gossip.Node.
type Network interface {
	Send(to gossip.Peer, ch gossip.Channel, body []byte)
}

// Config connects the loop to the other parts.
type Config struct {
	Clock   host.Clock
	Mailbox *mailbox.Mailbox
	Local   Local
	// LocalChanged is set, and the mailbox woken, when Local has a new list.
	LocalChanged *atomic.Bool
	View         *view.Publisher
	// Announce has the detector tell everyone a version. It must not block.
	Announce func(version uint64)
}

// Loop's exported methods may be called from any goroutine.
type Loop struct {
	cfg  Config
	self uint64

	mu     sync.Mutex
	behind map[uint64]bool // What the view has reported since the last round.

	// Only the loop's goroutine touches the rest.
	network    Network
	own        *view.ServiceList
	nextChange time.Time
	flushed    []chan struct{}
	arrived    map[uint64]*view.ServiceList // In this round, by member.
	fetcher    fetcher
	large      *rate.Limiter
	askers     map[uint64]chan *wire.Outputs
}

// New lists the local services in the view, at the version that the local member starts with.
func New(cfg Config) *Loop {
	self := cfg.View.Load().Self()
	l := &Loop{
		cfg: cfg, self: self.ID, behind: map[uint64]bool{}, arrived: map[uint64]*view.ServiceList{}, askers: map[uint64]chan *wire.Outputs{},
		own:     &view.ServiceList{Boot: self.Boot, Version: self.ServicesVersion, Services: cfg.Local.List()},
		fetcher: fetcher{wanted: map[uint64]*wanted{}}, large: rate.NewLimiter(largePerSecond, largeBurst),
	}
	cfg.View.OnServicesBehind(l.noteBehind)
	cfg.View.Update(cfg.Clock.Now(), func(u *view.Update) { u.SetServices(l.self, l.own) })
	return l
}

func (l *Loop) noteBehind(id uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.behind[id] = true
	l.cfg.Mailbox.Wake()
}

// Receive takes a packet.
func (l *Loop) Receive(from gossip.Peer, body []byte) {
	l.cfg.Mailbox.Offer(func(now time.Time) {
		var m wire.Message
		if proto.Unmarshal(body, &m) == nil {
			l.receive(now, from, &m)
		}
	})
}

// Flush returns once the view shows the local services as they were at the call, or ctx ends.
func (l *Loop) Flush(ctx context.Context) {
	done := make(chan struct{})
	l.cfg.Mailbox.Post(func(time.Time) { l.flushed = append(l.flushed, done) })
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Run ends with ctx.
func (l *Loop) Run(ctx context.Context, network Network) error {
	l.network = network
	for {
		now := l.cfg.Mailbox.Deliver()
		l.listArrived(now)
		next := l.tellChanges(now)
		l.fetchBehind(now)
		if !l.cfg.Mailbox.Wait(ctx, alarm.Earliest(next, l.fetcher.next)) {
			return nil
		}
	}
}

func (l *Loop) receive(now time.Time, from gossip.Peer, m *wire.Message) {
	switch kind := m.GetKind().(type) {
	case *wire.Message_Change:
		// One that does not follow on the held list is dropped. The announcement of
		// its version then leads to a fetch.
		if held := l.held(from.ID, from.Boot); held != nil && held.Version == kind.Change.GetBase() {
			l.take(from.ID, held, kind.Change)
		}
	case *wire.Message_List:
		list := kind.List
		if held := l.held(list.GetMember(), list.GetBoot()); held != nil && held.Version < list.GetVersion() {
			l.take(list.GetMember(), &view.ServiceList{Boot: held.Boot}, &wire.Change{Version: list.GetVersion(), Defined: list.GetServices()})
		}
	case *wire.Message_Fetch:
		want := kind.Fetch
		if held := l.held(want.GetMember(), want.GetBoot()); held != nil && held.Version >= want.GetVersion() {
			l.answer(now, from, encodeList(want.GetMember(), held))
		}
	case *wire.Message_AskOutputs:
		l.answer(now, from, l.encodeOutputs(kind.AskOutputs))
	case *wire.Message_Outputs:
		l.takeOutputs(kind.Outputs)
	}
}

// held returns the list of one boot of a member, which is empty at version zero.
// It is nil unless the view has that boot.
func (l *Loop) held(id, boot uint64) *view.ServiceList {
	e := l.cfg.View.Load().ByID(id)
	if e == nil || e.Boot != boot {
		return nil
	}
	for _, list := range []*view.ServiceList{l.arrived[id], e.Services} {
		if list != nil && list.Boot == boot {
			return list
		}
	}
	return &view.ServiceList{Boot: boot}
}

func (l *Loop) take(id uint64, base *view.ServiceList, c *wire.Change) {
	if services, ok := apply(base.Services, c); ok && id != l.self && c.GetVersion() > base.Version {
		l.arrived[id] = &view.ServiceList{Boot: base.Boot, Version: c.GetVersion(), Services: services}
	}
}

func (l *Loop) answer(now time.Time, to gossip.Peer, body []byte) {
	if len(body) <= maxDatagram || l.large.AllowN(now, 1) {
		l.network.Send(to, gossip.Services, body)
	}
}

func (l *Loop) send(to *view.Entry, body []byte) {
	l.network.Send(gossip.Peer{ID: to.ID, Boot: to.Boot, Addr: to.Addr}, gossip.Services, body)
}

// listArrived makes one update for each member, since the detector's loop waits
// for the view's lock too.
func (l *Loop) listArrived(now time.Time) {
	for id, list := range l.arrived {
		l.cfg.View.Update(now, func(u *view.Update) { u.SetServices(id, list) })
		delete(l.arrived, id)
	}
}

// tellChanges returns when it is next needed, or zero.
func (l *Loop) tellChanges(now time.Time) time.Time {
	if l.cfg.LocalChanged.Load() && now.Before(l.nextChange) {
		return l.nextChange
	}
	if l.cfg.LocalChanged.Swap(false) {
		l.tell(now, l.cfg.Local.List())
	}
	for _, done := range l.flushed {
		close(done)
	}
	l.flushed = nil
	return time.Time{}
}

func (l *Loop) tell(now time.Time, services []*view.Service) {
	changes := diff(l.own, services)
	if len(changes) == 0 {
		return
	}
	l.own = &view.ServiceList{Boot: l.own.Boot, Version: changes[len(changes)-1].GetVersion(), Services: services}
	l.nextChange = now.Add(changeGap)
	l.cfg.View.Update(now, func(u *view.Update) { u.SetServices(l.self, l.own) })
	others := liveOthers(l.cfg.View.Load())
	for _, c := range changes {
		if proto.Size(c) > maxDatagram {
			break // The others fetch the list instead, at a pace that answer sets.
		}
		body := encode(&wire.Message{Kind: &wire.Message_Change{Change: c}})
		for _, e := range others {
			l.send(e, body)
		}
	}
	l.cfg.Announce(l.own.Version)
}

func (l *Loop) fetchBehind(now time.Time) {
	l.mu.Lock()
	for id := range l.behind {
		l.fetcher.want(now, id)
		delete(l.behind, id)
	}
	l.mu.Unlock()
	l.fetcher.step(now, l.cfg.View.Load(), l.send)
}
