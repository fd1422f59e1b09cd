package gossip

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster/muster/gossip/internal/wire"
)

const (
	// A peer that leaves this many packets unanswered, for this long, may be
	// one that UDP does not reach. The detector suspects it only later.
	quietPackets = 3
	quietTime    = 250 * time.Millisecond
	// A gap this long between sends starts the count again.
	sendGap = 1500 * time.Millisecond

	// A mirror ends when it is not used, or not answered either.
	mirrorIdle   = time.Minute
	mirrorSilent = 2 * time.Second
	mirrorQueue  = 256
	// Peers also go quiet when this machine is overloaded, and dials add to that.
	mirrorsPerSecond = 5
	mirrorBurst      = 8
	minRedial        = 250 * time.Millisecond
	maxRedial        = 4 * time.Second

	// UDP is called blocked once a burst of probes fails beside a working stream.
	pathBurst    = 20
	pathBurstGap = 50 * time.Millisecond
	pathRetry    = 5 * time.Second

	// Large messages each get a stream, and are dropped beyond these.
	maxLargePerPeer = 4
	maxLarge        = 128
)

// routes carries packets by stream where a datagram will not do. When a peer
// stops answering, each datagram for it is copied to a stream, its mirror, until
// UDP is seen to work. The datagram is still sent, so a stream that hangs costs
// nothing, and the replay window drops whichever copy comes second.
type routes struct {
	n  *Node
	mu sync.Mutex
	// quiet holds only the peers that owe an answer or have a mirror.
	quiet   map[uint64]*route
	mirrors map[netip.AddrPort]*mirror
	large   map[uint64]int
	inLarge int
	dials   *rate.Limiter
}

type route struct {
	unanswered          int
	firstSent, lastSent time.Time
	mirror              *mirror
	redialAt            time.Time
	backoff             time.Duration
}

type mirror struct {
	to      Peer
	nonce   uint64
	queue   chan []byte
	stop    context.CancelFunc
	blocked bool
}

func (r *routes) init(n *Node) {
	r.n, r.dials = n, rate.NewLimiter(mirrorsPerSecond, mirrorBurst)
	r.quiet = map[uint64]*route{}
	r.mirrors = map[netip.AddrPort]*mirror{}
	r.large = map[uint64]int{}
}

// sent notes a datagram, and copies it to the peer's mirror if there is one.
func (r *routes) sent(to Peer, packet []byte) {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	rt := r.route(to.ID)
	if rt.unanswered == 0 || now.Sub(rt.lastSent) > sendGap {
		rt.unanswered, rt.firstSent = 0, now
	}
	rt.unanswered++
	rt.lastSent = now
	if rt.mirror == nil && rt.unanswered >= quietPackets && now.Sub(rt.firstSent) >= quietTime && now.After(rt.redialAt) && r.dials.AllowN(now, 1) {
		r.startMirror(rt, to, wire.Purpose_PURPOSE_MIRROR)
	}
	if rt.mirror != nil {
		rt.mirror.offer(packet)
	}
}

// sentSwim copies one of memberlist's packets, which names only an address.
func (r *routes) sentSwim(to netip.AddrPort, packet []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.mirrors[to]; m != nil {
		m.offer(slices.Clone(packet))
	}
}

// heard notes an authentic packet. echo is zero unless it answers a path probe.
func (r *routes) heard(from, echo uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch rt := r.quiet[from]; {
	case rt == nil:
	case rt.mirror == nil:
		delete(r.quiet, from)
	default:
		rt.unanswered, rt.backoff = 0, 0
		if echo == rt.mirror.nonce {
			rt.mirror.stop()
		}
	}
}

// mirrorBack answers a peer's mirror: it may be this direction that is blocked.
func (r *routes) mirrorBack(to Peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rt := r.route(to.ID); rt.mirror == nil {
		rt.unanswered, rt.lastSent = 0, time.Now()
		r.startMirror(rt, to, wire.Purpose_PURPOSE_MIRROR_BACK)
	}
}

func (r *routes) route(id uint64) *route {
	rt := r.quiet[id]
	if rt == nil {
		rt = &route{}
		r.quiet[id] = rt
	}
	return rt
}

func (r *routes) startMirror(rt *route, to Peer, purpose wire.Purpose) {
	ctx, stop := context.WithCancel(r.n.tasks.ctx)
	m := &mirror{to: to, nonce: rand.Uint64() | 1, queue: make(chan []byte, mirrorQueue), stop: stop}
	rt.mirror, r.mirrors[to.Addr] = m, m
	r.n.tasks.start(func(context.Context) {
		defer stop()
		r.pump(ctx, rt, m, purpose)
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.mirrors[to.Addr] == m {
			delete(r.mirrors, to.Addr)
		}
		rt.mirror = nil
		rt.backoff = min(max(2*rt.backoff, minRedial), maxRedial)
		rt.redialAt = time.Now().Add(rt.backoff)
	})
}

func (m *mirror) offer(packet []byte) {
	select {
	case m.queue <- packet:
	default: // As a datagram would be, it is lost.
	}
}

func (r *routes) pump(ctx context.Context, rt *route, m *mirror, purpose wire.Purpose) {
	conn, err := r.n.open(ctx, m.to, purpose)
	if err != nil {
		return
	}
	defer conn.Close()
	r.heard(m.to.ID, 0)
	tick := time.NewTicker(pathBurstGap)
	defer tick.Stop()
	var probeAt time.Time
	for probes := 0; ; {
		select {
		case <-ctx.Done():
			return
		case packet := <-m.queue:
			if writeFrame(conn, packet) != nil {
				return
			}
		case now := <-tick.C:
			if !r.stillUseful(now, rt, probes >= pathBurst) {
				return
			}
			if now.Before(probeAt) {
				continue
			}
			r.n.sendByUDP(m.to, &wire.Envelope{Content: &wire.Envelope_PathProbe{PathProbe: m.nonce}})
			if probes++; probes >= pathBurst {
				probeAt = now.Add(pathRetry)
				tick.Reset(mirrorSilent / 2)
			}
		}
	}
}

func (r *routes) stillUseful(now time.Time, rt *route, burstFailed bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A peer that is silent on the stream as well is down, not filtered.
	if burstFailed && rt.unanswered < quietPackets {
		rt.mirror.blocked = true
	}
	hung := rt.unanswered >= quietPackets && now.Sub(rt.firstSent) > mirrorSilent
	return !hung && now.Sub(rt.lastSent) < mirrorIdle
}

func (r *routes) sendLarge(to Peer, packet []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(packet) > maxFrame || r.inLarge >= maxLarge || r.large[to.ID] >= maxLargePerPeer {
		return
	}
	r.inLarge++
	r.large[to.ID]++
	r.n.tasks.start(func(ctx context.Context) {
		if conn, err := r.n.open(ctx, to, wire.Purpose_PURPOSE_LINK); err == nil {
			_ = writeFrame(conn, packet)
			_ = conn.Close()
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.inLarge--
		if r.large[to.ID]--; r.large[to.ID] == 0 {
			delete(r.large, to.ID)
		}
	})
}

// prune forgets the peers that nothing is sent to any more.
func (r *routes) prune() {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.quiet, func(_ uint64, rt *route) bool {
		return rt.mirror == nil && time.Since(rt.lastSent) > maxRedial
	})
}

func (r *routes) problems() []Problem {
	blocked := map[uint64]bool{}
	r.mu.Lock()
	for _, m := range r.mirrors {
		if m.blocked {
			blocked[m.to.ID] = true
		}
	}
	r.mu.Unlock()
	if len(blocked) == 0 {
		return nil
	}
	var names []string
	for _, k := range r.n.cfg.Owner.Known() {
		if blocked[k.ID] && k.Live {
			names = append(names, k.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []Problem{{"udp-blocked", fmt.Sprintf("UDP does not get through between this member and %s, so TCP is used; allow UDP on the gossip port both ways", few(names, ", "))}}
}

// few joins the first items in order, and counts the rest.
func few(items []string, sep string) string {
	const shown = 5
	slices.Sort(items)
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], sep), len(items)-shown)
	}
	return strings.Join(items, sep)
}
