package gossip

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"time"

	"github.com/muster/muster/gossip/internal/seal"
	"github.com/muster/muster/gossip/internal/task"
	"github.com/muster/muster/gossip/internal/wire"
)

const (
	// renewAfter is the age at which a connection's successor is dialled, and how
	// long a write may make no progress.
	renewAfter = 2 * time.Second
	// minCloseWait is how long, besides a few round trips, the peer has to finish
	// reading a connection before its successor is used.
	minCloseWait = 250 * time.Millisecond
)

// renewingConn writes messages to one peer, on a series of TCP connections.
//
// A connection into a partition takes writes without complaint, and after the heal
// TCP's back-off keeps it silent for about as long again. The peer acknowledges
// nothing, so a sender cannot tell. It therefore trusts no connection for long:
// it dials the next while it uses the last, and gives up if that dial fails.
type renewingConn struct {
	endpoint *endpoint
	tasks    *task.Group
	to       Peer
	// ctx closes every connection, and ends a dial that is under way.
	ctx   context.Context
	close context.CancelFunc

	conn  net.Conn
	since time.Time
	lane  seal.Lane
	// next is nil until the successor is being dialled.
	next chan dialled
}

type dialled struct {
	conn net.Conn
	took time.Duration
	err  error
}

func dialRenewing(ctx context.Context, e *endpoint, tasks *task.Group, to Peer) (*renewingConn, error) {
	c := &renewingConn{endpoint: e, tasks: tasks, to: to, lane: seal.Ordered}
	c.ctx, c.close = context.WithCancel(ctx)
	first := c.dial()
	if first.err != nil {
		c.close()
		return nil, first.err
	}
	c.conn, c.since = first.conn, time.Now()
	return c, nil
}

func (c *renewingConn) dial() dialled {
	began := time.Now()
	conn, err := c.endpoint.open(c.ctx, c.to, wire.Purpose_PURPOSE_LINK)
	return dialled{conn, time.Since(began), err}
}

// renew dials the successor when it is due, and moves to it once it has answered.
func (c *renewingConn) renew() error {
	if c.next == nil && time.Since(c.since) >= renewAfter {
		next := make(chan dialled, 1)
		c.next = next
		c.tasks.Go(func(context.Context) { next <- c.dial() })
	}
	select {
	case next := <-c.next:
		if next.err != nil {
			return next.err
		}
		closeWhenRead(c.conn, minCloseWait+2*next.took)
		c.conn, c.since, c.next = next.conn, time.Now(), nil
		// If the old connection is still delivering, the new one overtakes it. In
		// one lane, the replay window would then drop the rest of the old one's.
		if c.lane == seal.Ordered {
			c.lane = seal.OrderedNext
		} else {
			c.lane = seal.Ordered
		}
	default:
	}
	return nil
}

// closeWhenRead closes a connection once the peer has read all that was written to it,
// or after the timeout. The wire has no acknowledgement, but every release hangs up when
// it comes to a frame over the size limit. So this announces one, and waits for the hang-up.
func closeWhenRead(conn net.Conn, timeout time.Duration) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	if _, err := conn.Write([]byte{0xff, 0xff, 0xff, 0xff}); err == nil {
		_, _ = conn.Read(make([]byte, 1))
	}
}

// write seals the messages straight into one buffer, and sends it. They are sealed
// only now, so that their counters rise in the order in which they arrive.
func (c *renewingConn) write(batch [][]byte) error {
	size := 0
	for _, plain := range batch {
		size += framePrefix + sealedSize(plain)
	}
	frames := make([]byte, 0, size)
	for _, plain := range batch {
		frames = binary.BigEndian.AppendUint32(frames, uint32(sealedSize(plain)))
		frames = c.endpoint.sealer.AppendSealed(frames, c.lane, c.to.ID, plain)
	}
	// A snapshot on a slow link may take any time, so long as it keeps moving.
	for moved := time.Now(); ; {
		_ = c.conn.SetWriteDeadline(time.Now().Add(renewAfter / 4))
		n, err := c.conn.Write(frames)
		if frames = frames[n:]; n > 0 {
			moved = time.Now()
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(moved) >= renewAfter {
			return err
		}
	}
}
