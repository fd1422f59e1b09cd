package gossip

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/memberlist"
)

// swimQueue is how many packets wait for memberlist. More are dropped, so that
// junk, which only memberlist can tell from its own, never delays a beat.
const swimQueue = 256

// transport is memberlist's share of the port.
type transport struct {
	n       *Node
	packets chan *memberlist.Packet
	streams chan net.Conn
}

func newTransport(n *Node) *transport {
	return &transport{n: n, packets: make(chan *memberlist.Packet, swimQueue), streams: make(chan net.Conn)}
}

func (t *transport) ingest(packet []byte, from netip.AddrPort) {
	select {
	case t.packets <- &memberlist.Packet{Buf: slices.Clone(packet), From: net.UDPAddrFromAddrPort(from), Timestamp: time.Now()}:
	default:
	}
}

func (t *transport) ingestStream(ctx context.Context, conn net.Conn) {
	select {
	case t.streams <- conn:
	case <-ctx.Done():
		_ = conn.Close()
	}
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	addr := t.n.cfg.Self.Addr
	return addr.Addr().AsSlice(), int(addr.Port()), nil
}

func (t *transport) WriteTo(b []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return time.Time{}, err
	}
	t.n.writePacket(b, to)
	t.n.routes.sentSwim(to, b)
	return time.Now(), nil
}

// DialTimeout uses dialTimeout, which is shorter than any that memberlist asks for
// in an exchange of state.
func (t *transport) DialTimeout(addr string, _ time.Duration) (net.Conn, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	return t.n.dial(t.n.tasks.ctx, to)
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }

// Shutdown leaves the port to its owner, Node.Run.
func (t *transport) Shutdown() error { return nil }
