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
	if t.n.keyring != nil && wrongVersion(packet, labelHeader(t.n.cfg.Label)) {
		t.n.junk.add(from.String(), unreadable)
		return
	}
	select {
	case t.packets <- &memberlist.Packet{Buf: slices.Clone(packet), From: net.UDPAddrFromAddrPort(from), Timestamp: time.Now()}:
	default:
	}
}

func (t *transport) ingestStream(ctx context.Context, conn net.Conn) {
	select {
	case t.streams <- t.checked(conn, labelHeader(t.n.cfg.Label)):
	case <-ctx.Done():
		_ = conn.Close()
	}
}

// checked wraps a stream whose first message comes after a header of some size.
func (t *transport) checked(conn net.Conn, header int) net.Conn {
	if t.n.keyring == nil {
		return conn
	}
	return &versionChecked{Conn: conn, ahead: header + streamPrefix}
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
	if !t.n.keys.holds(b, to) {
		t.send(b, to)
	}
	return time.Now(), nil
}

func (t *transport) send(packet []byte, to netip.AddrPort) {
	// A member answers its own queries, and behind NAT cannot reach its own address.
	if to == t.n.cfg.Self.Addr {
		t.ingest(packet, to)
		return
	}
	t.n.writePacket(packet, to)
	t.n.routes.sentSwim(to, packet)
}

// DialTimeout uses dialTimeout, which is shorter than any that memberlist asks for
// in an exchange of state.
func (t *transport) DialTimeout(addr string, _ time.Duration) (net.Conn, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	conn, err := t.n.dial(t.n.tasks.ctx, to)
	if err != nil {
		return nil, err
	}
	return t.checked(conn, 0), nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }

// Shutdown leaves the port to its owner, Node.Run.
func (t *transport) Shutdown() error { return nil }
