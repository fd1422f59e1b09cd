package agent

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/detector"
	"github.com/muster/muster/gossip"
)

var linkFindings = map[gossip.LinkEvent]detector.Finding{
	gossip.Opened:   detector.Accepted,
	gossip.Answered: detector.Answered,
	gossip.Refused:  detector.Refused,
	gossip.Replaced: detector.Replaced,
	gossip.Silent:   detector.NoAnswer,
	gossip.Closed:   detector.LinkClosed,
}

// detection runs the detector. Its loop never touches the disk once it has begun.
type detection struct {
	a             *agent
	mailbox       *mailbox
	began         atomic.Bool
	guestsChanged atomic.Bool
	stamp         atomic.Uint64
	busySince     atomic.Int64 // By the host clock, in nanoseconds. Zero while the loop waits.
	wantHold      atomic.Pointer[hold]
	stopped       chan struct{}
	tagging       tagging
	warnBusy      rate.Sometimes

	// The loop owns the rest.
	detector   *detector.Detector
	links      map[uint64]func()
	inquirers  map[uint64][]chan []uint64
	nextForget time.Time
}

type hold struct{ reason, message string }

func newDetection(a *agent) *detection {
	return &detection{
		a: a, mailbox: newMailbox(a.host.Clock), stopped: make(chan struct{}),
		tagging: newTagging(a.settings.Tags), warnBusy: rate.Sometimes{Interval: time.Minute},
		links: map[uint64]func(){}, inquirers: map[uint64][]chan []uint64{},
	}
}

func (d *detection) hold(reason, message string) {
	d.wantHold.Store(&hold{reason, message})
	d.mailbox.ring()
}

func (d *detection) receive(from detector.Peer, body []byte, streamed bool) {
	// Until then it would only pile up, and go stale.
	if !d.began.Load() {
		return
	}
	d.mailbox.offer(func(now time.Time) {
		d.detector.Receive(now, from, body, streamed)
		if e := d.a.view.Load().ByID(from.ID); e != nil && e.Boot == from.Boot {
			e.Heard(now)
		}
	})
}

// inquire asks which members reach one now. It gives up with ctx.
func (d *detection) inquire(ctx context.Context, id uint64) []uint64 {
	answer := make(chan []uint64, 1)
	if !d.began.Load() || !d.mailbox.offer(func(now time.Time) {
		d.inquirers[id] = append(d.inquirers[id], answer)
		d.detector.Inquire(now, id)
	}) {
		return nil
	}
	select {
	case by := <-answer:
		return by
	case <-ctx.Done():
		return nil
	}
}

// stop says goodbye. The channel closes when the others have heard it.
func (d *detection) stop(cause detector.Cause) <-chan struct{} {
	if !d.began.Load() {
		unheard := make(chan struct{})
		close(unheard)
		return unheard
	}
	d.mailbox.post(func(now time.Time) { d.detector.Stop(now, cause) })
	if cause == detector.Departed {
		d.a.gossip.Leave()
	}
	return d.stopped
}

func (d *detection) run(ctx context.Context) error {
	select {
	case <-d.a.gossip.Admitted():
	case <-ctx.Done():
		return nil
	}
	// The boot is on disk before any member hears of it, so it is never reused.
	if err := d.a.storage.claim(); err != nil {
		return fmt.Errorf("save this member's identity: %w", err)
	}
	d.begin()
	markStopped := sync.OnceFunc(func() { close(d.stopped) })
	for {
		d.busySince.Store(d.a.host.Clock.Now().UnixNano())
		now := d.mailbox.deliver()
		h := d.wantHold.Load()
		d.detector.Hold(now, h.reason, h.message)
		d.detector.SetStamp(d.stamp.Load())
		d.perform(now, d.detector.Effects(now))
		if d.detector.Done() {
			markStopped()
		}
		d.busySince.Store(0)
		if !d.mailbox.wait(ctx, d.detector.Deadline()) {
			return nil
		}
	}
}

// hung reports whether one round of the loop has lasted far longer than any should.
func (d *detection) hung() bool {
	const tooLong = 5 * time.Second
	now := d.a.host.Clock.Now()
	since := d.busySince.Load()
	return since != 0 && now.Sub(time.Unix(0, since)) > tooLong
}

func (d *detection) begin() {
	v, s, now := d.a.view.Load(), d.a.settings, d.a.host.Clock.Now()
	self := v.Self()
	d.detector = detector.New(detector.Config{
		ID: self.ID, Boot: self.Boot, Profile: self.Profile, FailAfter: s.FailAfter, StallAfter: s.StallAfter, Seed: randomSeed(),
	}, now)
	for e := range v.Agents() {
		d.detector.Recall(now, e.Member)
	}
	d.began.Store(true)
}

func (d *detection) perform(now time.Time, fx detector.Effects) {
	for _, m := range fx.Messages {
		d.a.gossip.Send(gossip.Peer(m.To), gossip.Detector, m.Body)
	}
	for _, dial := range fx.Dials {
		d.links[dial.Link] = d.a.gossip.Link(gossip.Peer(dial.To), func(e gossip.LinkEvent) {
			d.mailbox.post(func(now time.Time) { d.detector.Linked(now, dial.Link, linkFindings[e]) })
		})
	}
	for _, link := range fx.HangUps {
		d.links[link]()
		delete(d.links, link)
	}
	d.publish(now, fx.Changes)
	for _, id := range fx.Stale {
		d.a.election.sync(id)
	}
	for _, q := range fx.Inquiries {
		for _, answer := range d.inquirers[q.Subject] {
			answer <- q.ReachedBy
		}
		delete(d.inquirers, q.Subject)
	}
}

func (d *detection) publish(now time.Time, changes []detector.Member) {
	a, health := d.a, d.detector.Health()
	guests, forget := d.guestsChanged.Swap(false), !now.Before(d.nextForget)
	if len(changes) == 0 && health == a.view.Load().Health && !guests && !forget && !a.view.LeaseLapsed(now) {
		return
	}
	l := listing{a: a, detector: d.detector}
	a.view.Update(now, func(u *view.Update) {
		l.Update, u.Health = u, health
		for _, m := range changes {
			l.set(now, m)
		}
		if guests {
			l.setGuests(a.gossip.Guests())
		}
		l.dropShadowed()
		if forget {
			l.forgetOld()
			d.nextForget = now.Add(forgetEvery)
		}
	})
	if l.save {
		a.roster.touch()
	}
	a.election.peersChanged(l.changed)
}
