package memnet

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"
)

// window is how many unread bytes a stream holds before Write waits.
const window = 256 << 10

// conn is one end of a stream. This file is its process's side, and tcp.go its kernel's.
type conn struct {
	net *Network
	// process is nil for a client of the local API.
	process      *Process
	peer         *conn
	addr, remote netip.AddrPort
	local        bool

	in  bytes.Buffer
	eof bool
	// out holds what the peer has not received yet. Its last `held` bytes were
	// written during a freeze.
	out  []byte
	held int
	// Positions in the stream. The FIN takes one, as in TCP.
	sent, received int64
	closed         bool
	finishing      bool
	retries        int
	stalled        bool
	// err is set once the kernel has dropped the connection.
	err error

	readBy, writeBy time.Time
	changed         sync.Cond
}

func newConn(n *Network, p *Process, addr, remote netip.AddrPort) *conn {
	c := &conn{net: n, process: p, addr: addr, remote: remote}
	c.changed.L = &n.mu
	if p != nil {
		p.host.conns[c] = struct{}{}
	}
	return c
}

func (c *conn) Read(b []byte) (int, error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	for {
		if c.process != nil {
			c.process.awaitThaw()
		}
		switch {
		case c.closed:
			return 0, c.opError("read", net.ErrClosed)
		case passed(c.readBy):
			return 0, c.opError("read", os.ErrDeadlineExceeded)
		case c.in.Len() > 0:
			if c.in.Len()+len(c.peer.out) >= window {
				c.peer.changed.Broadcast()
			}
			return c.in.Read(b)
		case c.eof:
			return 0, io.EOF
		case c.err != nil:
			return 0, c.opError("read", c.err)
		}
		c.wait(c.readBy)
	}
}

func (c *conn) Write(b []byte) (int, error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	for written := 0; ; {
		room := window - len(c.out) - c.peer.in.Len()
		switch {
		case c.closed:
			return written, c.opError("write", net.ErrClosed)
		case passed(c.writeBy):
			return written, c.opError("write", os.ErrDeadlineExceeded)
		case c.err != nil:
			return written, c.opError("write", c.err)
		case room <= 0:
			c.wait(c.writeBy)
			continue
		}
		part := b[written:min(len(b), written+room)]
		c.out = append(c.out, part...)
		c.held += len(part)
		c.flush()
		if written += len(part); written == len(b) {
			return written, nil
		}
	}
}

func (c *conn) Close() error {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	if c.closed {
		return c.opError("close", net.ErrClosed)
	}
	c.closed = true
	c.changed.Broadcast()
	c.flush()
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.addr) }
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

func (c *conn) SetDeadline(t time.Time) error      { return c.setDeadlines(t, &c.readBy, &c.writeBy) }
func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadlines(t, &c.readBy) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, &c.writeBy) }

func (c *conn) setDeadlines(t time.Time, deadlines ...*time.Time) error {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	for _, d := range deadlines {
		*d = t
	}
	c.changed.Broadcast()
	return nil
}

// wait returns after any change to the connection, or at the deadline.
func (c *conn) wait(deadline time.Time) {
	if !deadline.IsZero() {
		t := time.AfterFunc(time.Until(deadline), func() {
			c.net.mu.Lock()
			defer c.net.mu.Unlock()
			c.changed.Broadcast()
		})
		defer t.Stop()
	}
	c.changed.Wait()
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

func (c *conn) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
