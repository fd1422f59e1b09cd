package dns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/sleep"
)

const (
	// maxReaders bounds the goroutines that answer over UDP.
	maxReaders = 4
	// maxWaiting bounds the queries over UDP that wait for the first list of holders.
	maxWaiting = 1024
	// maxConns bounds the TCP connections. More are closed at once.
	maxConns = 1024
	// connTimeout is how long a client may take to send a query and read its answer.
	connTimeout = 10 * time.Second
	// receiveBuffer holds a burst of queries. The kernel caps it at net.core.rmem_max.
	receiveBuffer = 1 << 20
	// errorPause follows a failed read or accept, as when file descriptors run out.
	errorPause = 10 * time.Millisecond
)

// Sockets is one port, for UDP and TCP.
//
// The library's own server starts a goroutine for every datagram and never times
// out a write. A flood would then crowd out the agent's two loops, and a client
// that does not read would hold up a stop. So the loops here are muster's.
type Sockets struct {
	udp *net.UDPConn
	tcp net.Listener
}

// Listen opens the port.
func Listen(addr netip.AddrPort) (*Sockets, error) {
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	_ = udp.SetReadBuffer(receiveBuffer) // A smaller buffer only drops more of a burst.
	if addr.Addr().IsUnspecified() {
		// A client ignores an answer that comes from another address than it asked,
		// so have the kernel say which that was. A socket may know only one family.
		err4, err6 := ipv4.NewPacketConn(udp).SetControlMessage(ipv4.FlagDst, true), ipv6.NewPacketConn(udp).SetControlMessage(ipv6.FlagDst, true)
		if err4 != nil && err6 != nil {
			return nil, errors.Join(fmt.Errorf("ask for each datagram's destination: %w", err4), udp.Close())
		}
	}
	tcp, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, errors.Join(err, udp.Close())
	}
	return &Sockets{udp, tcp}, nil
}

// Close frees the port. It may be called again, and on nil.
func (s *Sockets) Close() {
	if s != nil {
		_, _ = s.udp.Close(), s.tcp.Close()
	}
}

func (s *Sockets) serve(ctx context.Context, accept func([]byte) *query) error {
	defer context.AfterFunc(ctx, s.Close)()
	var readers, waiting, conns errgroup.Group
	waiting.SetLimit(maxWaiting)
	conns.SetLimit(maxConns)
	// Half of the processors stay free for the rest of the agent. What the readers
	// cannot keep up with, the kernel drops.
	for range min(max(runtime.GOMAXPROCS(0)/2, 1), maxReaders) {
		readers.Go(func() error { return s.readUDP(ctx, accept, &waiting) })
	}
	for ctx.Err() == nil {
		conn, err := s.tcp.Accept()
		if err != nil {
			_ = sleep.For(ctx, errorPause)
		} else if !conns.TryGo(func() error { serveConn(ctx, conn, accept); return nil }) {
			_ = conn.Close()
		}
	}
	s.Close()
	return errors.Join(readers.Wait(), waiting.Wait(), conns.Wait())
}

func (s *Sockets) readUDP(ctx context.Context, accept func([]byte) *query, waiting *errgroup.Group) error {
	packet := make([]byte, maxUDPBytes)
	for ctx.Err() == nil {
		n, client, err := dns.ReadFromSessionUDP(s.udp, packet)
		if err != nil {
			_ = sleep.For(ctx, errorPause)
			continue
		}
		q := accept(packet[:n])
		if q == nil {
			continue
		}
		if q.ready() || !waiting.TryGo(func() error { q.await(ctx); s.replyUDP(q, client); return nil }) {
			s.replyUDP(q, client)
		}
	}
	return nil
}

func (s *Sockets) replyUDP(q *query, client *dns.SessionUDP) {
	if reply, err := q.answer(q.udpSize()); err == nil {
		_, _ = dns.WriteToSessionUDP(s.udp, reply, client) // The client asks again.
	}
}

func serveConn(ctx context.Context, conn net.Conn, accept func([]byte) *query) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	framed, packet := dns.Conn{Conn: conn}, make([]byte, maxUDPBytes)
	for conn.SetDeadline(time.Now().Add(connTimeout)) == nil {
		n, err := framed.Read(packet)
		if err != nil {
			return
		}
		q := accept(packet[:n])
		if q == nil {
			return
		}
		q.await(ctx)
		reply, err := q.answer(dns.MaxMsgSize)
		if err != nil {
			return
		}
		if _, err := framed.Write(reply); err != nil {
			return
		}
	}
}
