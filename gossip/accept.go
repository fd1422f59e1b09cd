package gossip

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/muster/muster/gossip/internal/seal"
	"github.com/muster/muster/gossip/internal/wire"
)

const (
	// greetTimeout is how long a new connection has to say who it is.
	greetTimeout = 5 * time.Second
	// maxStreams bounds the connections that have proved the key: a few for each member.
	maxStreams = 8192
	// retrySocket paces a socket that fails, as when descriptors run out.
	retrySocket = 20 * time.Millisecond
)

func (n *Node) acceptStreams(ctx context.Context) {
	var lobby lobby
	var streams atomic.Int32
	defer lobby.clear()
	for {
		conn, err := n.port.tcp.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || !pause(ctx, retrySocket, nil) {
				return
			}
			continue
		}
		v := lobby.enter(conn)
		n.tasks.start(func(ctx context.Context) { n.serveStream(ctx, v, &streams) })
	}
}

func (n *Node) serveStream(ctx context.Context, v *visitor, streams *atomic.Int32) {
	defer context.AfterFunc(ctx, func() { _ = v.Close() })()
	_ = v.SetDeadline(time.Now().Add(greetTimeout))
	var first [1]byte
	if _, err := io.ReadFull(v, first[:]); err != nil {
		_ = v.Close()
		return
	}
	if first[0] != seal.Magic {
		v.unread = first[:]
		n.transport.ingestStream(ctx, v)
		return
	}
	defer v.Close()
	c, ok := n.answer(v)
	if !ok {
		return
	}
	defer streams.Add(-1)
	if streams.Add(1) > maxStreams {
		return
	}
	v.leave()
	_ = v.SetDeadline(time.Time{})
	for {
		frame, err := readFrame(v, maxFrame)
		if err != nil {
			return
		}
		n.receive(frame, c.Addr, true)
	}
}

// answer reads a greeting and replies. It reports whether frames may follow.
func (n *Node) answer(conn net.Conn) (caller, bool) {
	from, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	c, err := n.readGreeting(conn)
	if r, ok := errors.AsType[*refusal](err); ok {
		n.refusals.add(from, r)
		_, _ = conn.Write(appendFrame(nil, n.greeting(nil)))
		return c, false
	} else if err != nil {
		if errors.Is(err, errNotMuster) {
			n.junk.add(from, "malformed greeting")
		}
		return c, false
	}
	if !n.replays.Fresh(time.Now(), c.header) {
		return c, false
	}

	reply := &wire.Hello{Nonce: c.hello.GetNonce()}
	joining := c.hello.GetPurpose() == wire.Purpose_PURPOSE_JOIN
	if holder, ok := n.cfg.Owner.Holder(c.hello.GetName()); ok && joining {
		reply.Holder = &wire.Holder{Id: holder.ID, Boot: holder.Boot, Addr: holder.Addr.String(), Live: holder.Live}
	}
	if !joining && !n.outwaitHang(conn) {
		return c, false
	}
	if _, err := conn.Write(appendFrame(nil, n.greeting(reply))); err != nil {
		return c, false
	}
	// A fresh member does not take its cluster from a caller: that may be one
	// looking for this address's former owner.
	if ours := n.cluster.Load(); ours != 0 && c.cluster != 0 && c.cluster != ours {
		n.refusals.add(from, otherCluster(c.cluster, ours))
		return c, false
	}
	switch want := c.hello.GetWantName(); {
	case c.ID == n.cfg.Self.ID:
	case joining && (want == "" || want == n.cfg.Name):
		n.refusals.clear(from)
		n.joiner.calledBy(c.Addr)
	case c.hello.GetPurpose() == wire.Purpose_PURPOSE_MIRROR:
		n.routes.mirrorBack(c.Peer)
	}
	return c, !joining
}

// outwaitHang keeps a caller waiting while the agent hangs, since the answer to
// a link is proof of life. It reports whether the caller is still there.
func (n *Node) outwaitHang(conn net.Conn) bool {
	const recheck = 100 * time.Millisecond
	for n.cfg.Owner.Hung() {
		_ = conn.SetReadDeadline(time.Now().Add(recheck))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			return false
		}
		_ = conn.SetDeadline(time.Now().Add(greetTimeout))
	}
	return true
}
