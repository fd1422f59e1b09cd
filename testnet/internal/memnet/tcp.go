package memnet

import (
	"time"

	"github.com/muster/muster/testnet/internal/link"
)

// Linux's retransmission timer. It gives up after about 15 minutes.
const (
	minRetransmit = 200 * time.Millisecond
	maxRetransmit = 120 * time.Second
	maxRetries    = 15
)

// flush hands the kernel what the process wrote, and its Close.
func (c *conn) flush() {
	if c.process != nil && c.process.frozen.Load() {
		return
	}
	c.held = 0
	if c.closed && !c.finishing {
		c.finishing = true
		c.changed.Broadcast()
		if c.in.Len() > 0 && !c.local {
			// Closing with unread data resets the peer, after what was written before.
			c.abort()
			return
		}
	}
	if c.err == nil && !c.stalled && c.sent < c.end() {
		c.transmit()
	}
}

// end is the position after the last thing that may be sent.
func (c *conn) end() int64 {
	end := c.received + int64(len(c.out)-c.held)
	if c.finishing {
		end++
	}
	return end
}

func (c *conn) transmit() {
	size := int(c.end() - c.sent)
	c.sent = c.end()
	if c.local {
		c.handOver(c.sent)
		return
	}
	from := c.process.host
	if !from.answers() {
		c.stall()
		return
	}
	if c.finishing {
		size = max(0, size-1)
	}
	from.count(tcpHeader, size)
	switch f := c.net.route(from, c.net.byAddr[c.remote.Addr()], link.TCP); {
	case f.lost:
		c.stall()
	case f.rejected:
		c.net.schedule(2*f.delay, event{conn: c, step: (*conn).reset})
	default:
		c.net.schedule(f.delay, event{conn: c, step: (*conn).arrive, upTo: c.sent})
	}
}

// arrive runs when a segment reaches the peer's address.
func (c *conn) arrive(upTo int64) {
	to := c.net.byAddr[c.remote.Addr()]
	if !to.answers() {
		c.stall()
		return
	}
	to.count(tcpHeader, 0)
	answer := c.net.route(to, c.process.host, link.TCP)
	hasData := upTo > c.received && len(c.out) > 0
	switch {
	case c.peer.err == nil && (!c.peer.finishing || !hasData):
		c.handOver(upTo)
		if answer.cut {
			c.stall() // With no acknowledgement, nothing more is sent until the timer.
		} else {
			c.retries = 0
		}
	case answer.arrives():
		c.net.schedule(answer.delay, event{conn: c, step: (*conn).reset})
	default:
		c.stall()
	}
}

// handOver moves the stream up to a position into the peer's buffer.
func (c *conn) handOver(upTo int64) {
	if upTo <= c.received {
		return
	}
	size := min(int(upTo-c.received), len(c.out))
	fin := upTo > c.received+int64(size)
	if c.local && c.peer.finishing && size > 0 {
		c.fail(errReset)
		return
	}
	c.peer.in.Write(c.out[:size])
	c.out = c.out[:copy(c.out, c.out[size:])]
	c.received += int64(size)
	if fin {
		c.peer.eof = true
		c.fail(errReset) // Nothing is left to do, and any later segment gets a reset.
	}
	c.peer.changed.Broadcast()
}

func (c *conn) stall() {
	if c.stalled || c.err != nil {
		return
	}
	c.stalled = true
	c.net.schedule(min(minRetransmit<<c.retries, maxRetransmit), event{conn: c, step: (*conn).retransmit})
}

func (c *conn) retransmit(int64) {
	c.stalled = false
	c.retries++
	to := c.net.byAddr[c.remote.Addr()]
	switch {
	case c.err != nil:
	case c.retries > maxRetries:
		c.fail(errTimedOut)
	case to != nil && c.net.route(to, c.process.host, link.TCP).cut:
		c.process.host.count(tcpHeader, 0)
		c.stall()
	default:
		c.sent = c.received
		c.transmit()
	}
}

// abort drops the connection and sends the peer a reset, once.
func (c *conn) abort() {
	if c.err != nil {
		return
	}
	c.fail(errReset)
	if c.local {
		c.peer.fail(errReset)
		return
	}
	if from := c.process.host; from.answers() {
		from.count(tcpHeader, 0)
		if f := c.net.route(from, c.net.byAddr[c.remote.Addr()], link.TCP); f.arrives() {
			c.net.schedule(f.delay, event{conn: c.peer, step: (*conn).reset})
		}
	}
}

func (c *conn) reset(int64) {
	if c.process.host.answers() {
		c.fail(errReset)
	} else if c.sent > c.received {
		c.stall()
	}
}

// fail makes the kernel forget the connection.
func (c *conn) fail(err error) {
	if c.err != nil {
		return
	}
	c.err = err
	if c.process != nil {
		delete(c.process.host.conns, c)
	}
	if c.closed {
		c.in.Reset()
		c.peer.changed.Broadcast() // A writer may be waiting for the room.
	}
	c.changed.Broadcast()
}
