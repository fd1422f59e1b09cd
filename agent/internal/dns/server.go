// Package dns answers DNS queries for services, members, the leader and the
// holders of locks, from the local view.
package dns

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/sleep"
)

const (
	// maxUDPBytes bounds a query, and an answer over UDP whatever size the client offers.
	maxUDPBytes = 4096
	headerBytes = 12

	joinPoll = 20 * time.Millisecond
	// catchUpLimit is how long a member that has joined waits for a complete view.
	// In a cluster that keeps changing, it might never have one.
	catchUpLimit = 3 * time.Second
)

// Config gives a Server what it reads.
type Config struct {
	// Domain comes from ParseDomain. Datacenter is the label that may come before it.
	Domain, Datacenter string
	View               *view.Publisher
	Clock              host.Clock
	// Joined is false while this member has join addresses and has met nobody.
	Joined func() bool
	// FollowLocks keeps the holders of locks in the view until stop is called. It
	// waits briefly for the first list.
	FollowLocks func(context.Context) (stop func())
}

// Server is authoritative for one domain, and refuses everything else.
type Server struct {
	cfg      Config
	zone     zone
	holders  *holders
	caughtUp atomic.Bool
}

// New returns a Server that has yet to Run.
func New(cfg Config) *Server {
	return &Server{
		cfg: cfg, zone: newZone(cfg.Domain, cfg.Datacenter),
		holders: &holders{views: cfg.View, clock: cfg.Clock, follow: cfg.FollowLocks, wake: make(chan struct{}, 1)},
	}
}

// Run answers on the sockets until ctx ends, and then closes them.
func (s *Server) Run(ctx context.Context, on *Sockets) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.holders.run(ctx) })
	g.Go(func() error { return on.serve(ctx, s.accept) })
	s.catchUp(ctx)
	return g.Wait()
}

// catchUp ends the time of SERVFAIL. A client believes NXDOMAIN, while after
// SERVFAIL it tries its next server. So the view must have filled first.
func (s *Server) catchUp(ctx context.Context) {
	for !s.cfg.Joined() {
		if sleep.For(ctx, joinPoll) != nil {
			return
		}
	}
	limited, cancel := context.WithTimeout(ctx, catchUpLimit)
	defer cancel()
	for sleep.For(limited, joinPoll) == nil && !isComplete(s.cfg.View.Load()) {
	}
	s.caughtUp.Store(ctx.Err() == nil)
}

func isComplete(v *view.View) bool {
	for e := range v.Others() {
		if e.Live() && e.ServicesBehind() {
			return false
		}
	}
	return v.Health.Converged
}

// A query is a message that has been read, and deserves a reply.
type query struct {
	server *Server
	// reply already has an error code if the query is refused.
	reply *dns.Msg
	name  name
	edns  *dns.OPT
	// wait, if not nil, is closed when the answer is ready.
	wait <-chan struct{}
}

// accept returns nil for a packet that is no query. Answering an answer could
// set two servers talking for ever.
func (s *Server) accept(packet []byte) *query {
	var req dns.Msg
	err := req.Unpack(packet)
	if len(packet) < headerBytes || req.Response {
		return nil
	}
	q := &query{server: s, reply: new(dns.Msg).SetReply(&req), edns: req.IsEdns0()}
	switch {
	case req.Opcode != dns.OpcodeQuery:
		q.reply.Rcode = dns.RcodeNotImplemented
	case err != nil || len(req.Question) != 1:
		q.reply.Rcode, q.reply.Question = dns.RcodeFormatError, nil
	case q.edns != nil && q.edns.Version() != 0:
		q.reply.Rcode = dns.RcodeBadVers
	default:
		var ours bool
		if q.name, ours = s.zone.parse(req.Question[0].Name); !ours || !isLookup(req.Question[0]) {
			q.reply.Rcode = dns.RcodeRefused
		} else if !s.caughtUp.Load() {
			q.reply.Rcode = dns.RcodeServerFailure
		} else if q.name.isLock() {
			q.wait = s.holders.ask()
		}
	}
	return q
}

func isLookup(q dns.Question) bool {
	return (q.Qclass == dns.ClassINET || q.Qclass == dns.ClassANY) && q.Qtype != dns.TypeAXFR && q.Qtype != dns.TypeIXFR
}

// ready reports whether there is nothing to wait for.
func (q *query) ready() bool {
	select {
	case <-q.wait:
		return true
	default:
		return q.wait == nil
	}
}

func (q *query) await(ctx context.Context) {
	if q.wait != nil {
		select {
		case <-q.wait:
		case <-ctx.Done():
		}
	}
}

// udpSize is the most bytes that the client takes in a datagram.
func (q *query) udpSize() int {
	if q.edns == nil {
		return dns.MinMsgSize
	}
	return min(max(int(q.edns.UDPSize()), dns.MinMsgSize), maxUDPBytes)
}

// answer packs a reply of at most size bytes.
func (q *query) answer(size int) ([]byte, error) {
	if s := q.server; q.reply.Rcode == dns.RcodeSuccess {
		v, now := s.cfg.View.Load(), s.cfg.Clock.Now()
		if q.name.isLock() && !s.holders.current(v, now) {
			q.reply.Rcode = dns.RcodeServerFailure
		} else {
			s.zone.answer(q.reply, v, now, q.name, size)
		}
	}
	if q.edns != nil {
		q.reply.SetEdns0(maxUDPBytes, q.edns.Do())
	}
	answers, authority := len(q.reply.Answer), len(q.reply.Ns)
	q.reply.Truncate(size)
	// The flag sends the client to TCP. That is not worth it for the additional
	// records alone, and no use if it is there already.
	q.reply.Truncated = size < dns.MaxMsgSize && (len(q.reply.Answer) < answers || len(q.reply.Ns) < authority)
	q.reply.Compress = true
	return q.reply.Pack()
}
