package gossip

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/muster/muster/gossip/internal/wire"
)

// dialTimeout outlasts one lost SYN, which Linux resends after a second.
const dialTimeout = 1500 * time.Millisecond

// LinkEvent is what happened to a link.
type LinkEvent uint8

// A link ends with any event but the first two.
const (
	// Opened means that the host's kernel, or a proxy, completed a handshake.
	Opened LinkEvent = iota
	// Answered means that the very process dialled is running.
	Answered
	// Refused means that nothing listens there.
	Refused
	// Replaced means that another member, or a later run of this one, answered.
	Replaced
	// Silent means that the dial got no answer.
	Silent
	// Closed means that an open link was closed or reset.
	Closed
)

// Link dials a member and holds the connection open, telling report what
// happens to it, until it ends or hangUp is called.
func (n *Node) Link(to Peer, report func(LinkEvent)) (hangUp func()) {
	ctx, cancel := context.WithCancel(n.tasks.ctx)
	n.tasks.start(func(context.Context) {
		defer cancel()
		if last := n.link(ctx, to, report); ctx.Err() == nil {
			report(last)
		}
	})
	return cancel
}

func (n *Node) link(ctx context.Context, to Peer, report func(LinkEvent)) LinkEvent {
	conn, err := n.dial(ctx, to.Addr)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return Refused
	case errors.Is(err, syscall.ECONNRESET):
		return Closed // A dying process's listener accepts, and then resets.
	case err != nil:
		return Silent
	}
	defer conn.Close()
	report(Opened)
	c, err := n.greet(conn, &wire.Hello{})
	if _, refused := errors.AsType[*refusal](err); refused || errors.Is(err, errNotMuster) {
		return Replaced
	} else if err != nil {
		return Closed
	}
	if c.ID != to.ID || c.Boot != to.Boot {
		if c.ID == to.ID {
			n.cfg.Owner.Sighted(c.Peer, true)
		}
		return Replaced
	}
	report(Answered)
	_, _ = conn.Read(make([]byte, 1)) // Nothing more is sent, so this waits for the end.
	return Closed
}

// dial returns a connection that is closed when ctx ends.
func (n *Node) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := n.port.network.Dial(dialCtx, addr)
	if err != nil {
		return nil, err
	}
	return &boundConn{Conn: conn, unbind: context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c *boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}

// open dials a member and returns once that very member has answered.
func (n *Node) open(ctx context.Context, to Peer, purpose wire.Purpose) (net.Conn, error) {
	conn, err := n.dial(ctx, to.Addr)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(greetTimeout))
	c, err := n.greet(conn, &wire.Hello{Purpose: purpose})
	if err == nil && c.ID != to.ID {
		err = errors.New("another member answered")
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func writeFrame(conn net.Conn, frame []byte) error {
	_ = conn.SetWriteDeadline(time.Now().Add(greetTimeout))
	_, err := conn.Write(appendFrame(nil, frame))
	return err
}
