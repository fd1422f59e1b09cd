package gossip

import (
	"context"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/gossip/internal/seal"
)

// inbox is the Owner of a member that keeps the number of each Leader message.
type inbox struct {
	loner
	mu      sync.Mutex
	numbers []int
}

func (in *inbox) Deliver(_ Peer, ch Channel, body []byte, _ bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if ch == Leader {
		in.numbers = append(in.numbers, int(binary.BigEndian.Uint32(body)))
	}
}

func (in *inbox) got() []int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.numbers)
}

// path is a network whose connections are slow in one direction, and can be cut.
// It counts datagrams, and loses them.
type path struct {
	pipes
	*pipePort
	// delay is how long the nth connection takes to carry a write.
	delay                  func(n int32) time.Duration
	cut                    atomic.Bool
	dials, open, datagrams atomic.Int32
}

func (p *path) WriteToUDPAddrPort(b []byte, _ netip.AddrPort) (int, error) {
	p.datagrams.Add(1)
	return len(b), nil
}

func (p *path) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	if p.cut.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	far, err := p.pipes.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	p.open.Add(1)
	c := &pathConn{Conn: far, path: p, n: p.dials.Add(1), segments: make(chan segment, 1<<12)}
	go c.carry()
	return c, nil
}

type segment struct {
	data []byte // Nil ends the connection.
	due  time.Time
}

// pathConn takes every write at once. After one loss it stays dead, as in a long back-off.
type pathConn struct {
	net.Conn
	path     *path
	n        int32
	segments chan segment
	writes   int
	closing  sync.Once
}

func (c *pathConn) Write(b []byte) (int, error) {
	due := time.Now()
	if c.writes++; c.writes > 1 { // The greeting is prompt.
		due = due.Add(c.path.delay(c.n))
	}
	c.segments <- segment{slices.Clone(b), due}
	return len(b), nil
}

func (c *pathConn) SetWriteDeadline(time.Time) error { return nil }
func (c *pathConn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }

func (c *pathConn) Close() error {
	c.closing.Do(func() { c.segments <- segment{} })
	return nil
}

func (c *pathConn) carry() {
	defer c.path.open.Add(-1)
	defer c.Conn.Close()
	dead := false
	for s := <-c.segments; s.data != nil; s = <-c.segments {
		time.Sleep(time.Until(s.due))
		if dead = dead || c.path.cut.Load(); !dead {
			_, _ = c.Conn.Write(s.data)
		}
	}
}

type streamTest struct {
	*path
	from, to *Node
	inbox    *inbox
	sent     []int
}

func simulateStream(t *testing.T, test func(*testing.T, *streamTest)) {
	simulate(t, func(t *testing.T, network pipes) {
		a, b := netip.AddrPortFrom(fuzzAddr.Addr(), 1), netip.AddrPortFrom(fuzzAddr.Addr(), 2)
		p := &path{pipes: network, pipePort: network.bind(a), delay: func(int32) time.Duration { return 0 }}
		s := &streamTest{path: p, inbox: &inbox{loner: loner{new(atomic.Bool)}}}
		s.from = run(t, newNode(t, &Port{network: p, udp: p, tcp: p.pipePort}, 1, a, ""))
		port := network.bind(b)
		s.to = run(t, newRun(t, &Port{network: network, udp: port, tcp: port}, Peer{ID: 2, Boot: 1, Addr: b}, "", s.inbox))
		test(t, s)
	})
}

func (s *streamTest) send(ch Channel, size int) {
	body := make([]byte, size)
	binary.BigEndian.PutUint32(body, uint32(len(s.sent)))
	s.sent = append(s.sent, len(s.sent))
	s.from.Send(s.to.self.Peer, ch, body)
}

// flow sends a large message and a small one every 10 ms.
func (s *streamTest) flow(d time.Duration) {
	for range d / (10 * time.Millisecond) {
		s.send(LeaderInOrder, 2000)
		time.Sleep(10 * time.Millisecond)
		s.send(LeaderInOrder, 10)
	}
}

func TestMessagesKeepTheirOrderWhileConnectionsAreRenewed(t *testing.T) {
	simulateStream(t, func(t *testing.T, s *streamTest) {
		// Every other connection would overtake the one before it.
		s.delay = func(n int32) time.Duration { return time.Duration(n%2) * 200 * time.Millisecond }
		s.flow(7 * time.Second)
		for _, size := range []int{streamBuffer - 100, streamBuffer, maxFrame - 100, 10} {
			s.send(LeaderInOrder, size)
		}
		time.Sleep(2 * streamIdle)
		if got := s.inbox.got(); !slices.Equal(got, s.sent) {
			t.Errorf("%d of %d arrived; in order: %t", len(got), len(s.sent), slices.IsSorted(got))
		}
		if dials, open := s.dials.Load(), s.open.Load(); dials != 4 || open != 0 {
			t.Errorf("7 s took %d connections, and %d are still open", dials, open)
		}
	})
}

func TestAConnectionThatLagsLosesNothingToTheReplayWindow(t *testing.T) {
	simulateStream(t, func(t *testing.T, s *streamTest) {
		s.delay = func(n int32) time.Duration { return time.Duration(n%2) * 1500 * time.Millisecond }
		s.flow(time.Second)
		for range 100 {
			s.to.receiver.receive(s.from.endpoint.sealer.Seal(seal.Datagram, 2, nil), fuzzAddr, false)
		}
		s.flow(2 * time.Second)
		time.Sleep(2 * streamIdle)
		if got := slices.Sorted(slices.Values(s.inbox.got())); !slices.Equal(got, s.sent) {
			t.Errorf("%d of %d arrived", len(got), len(s.sent))
		}
	})
}

func TestABusyStreamDoesNotPushAGreetingOutOfTheReplayWindow(t *testing.T) {
	simulateStream(t, func(t *testing.T, s *streamTest) {
		greeting := s.from.endpoint.sealer.Seal(seal.Stream, 0, nil)
		s.flow(time.Second)
		header, _, err := s.to.endpoint.unseal(greeting)
		if err != nil || !s.to.endpoint.replays.Fresh(time.Now(), header) {
			t.Errorf("it was dropped (%v), which its sender takes for a closed link", err)
		}
	})
}

func TestOnlyAnOrderedMessageFollowsAStreamAndOnlyWhileItIsInUse(t *testing.T) {
	simulateStream(t, func(t *testing.T, s *streamTest) {
		wantDatagram := func(when string, ch Channel, want bool) {
			before := s.datagrams.Load()
			if s.send(ch, 10); (s.datagrams.Load() > before) != want {
				t.Errorf("%s, sent as a datagram: %t", when, !want)
			}
		}
		wantDatagram("with no stream", LeaderInOrder, true)
		s.send(Leader, 2000)
		synctest.Wait()
		wantDatagram("a heartbeat", Leader, true)
		time.Sleep(streamIdle * 3 / 4)
		wantDatagram("after a large message", LeaderInOrder, false)
		time.Sleep(streamIdle / 2)
		wantDatagram("after only small ones", LeaderInOrder, true)
		s.cut.Store(true)
		s.send(Leader, 2000)
		synctest.Wait()
		wantDatagram("during a dial", LeaderInOrder, true)
	})
}

func TestAStreamWorksSoonAfterAPartitionOfAnyLength(t *testing.T) {
	for _, length := range []time.Duration{100 * time.Millisecond, 1600 * time.Millisecond, 6 * time.Second} {
		simulateStream(t, func(t *testing.T, s *streamTest) {
			s.flow(100 * time.Millisecond)
			s.cut.Store(true)
			s.flow(length)
			s.cut.Store(false)
			s.flow(renewAfter + 2*minCloseWait)
			synctest.Wait()
			if got := s.inbox.got(); got[len(got)-1] != len(s.sent)-1 {
				t.Errorf("after a cut of %v, the last of %d to arrive was %d", length, len(s.sent), got[len(got)-1])
			}
		})
	}
}

func TestAWriteLastsAsLongAsItMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		c := &renewingConn{endpoint: newNode(t, nil, 1, fuzzAddr, "").endpoint, conn: near}
		go func() {
			for range 10 {
				time.Sleep(time.Second)
				_, _ = far.Read(make([]byte, 1000))
			}
		}()
		if err := c.write([][]byte{make([]byte, 9000)}); err != nil {
			t.Errorf("a slow write failed: %v", err)
		}
		began := time.Now()
		if err := c.write([][]byte{{1}}); err == nil || time.Since(began) != renewAfter {
			t.Errorf("a stuck write gave %v after %v", err, time.Since(began))
		}
	})
}

func TestQueuesAreBoundedAndEmptyThemselves(t *testing.T) {
	simulateStream(t, func(t *testing.T, s *streamTest) {
		s.cut.Store(true)
		streams, largest := s.from.sender.streams, make([]byte, maxFrame-seal.Overhead)
		want := func(when string, peers, bytes int) {
			streams.mu.Lock()
			defer streams.mu.Unlock()
			if len(streams.byPeer) != peers || streams.bytes != bytes {
				t.Errorf("%s, %d bytes wait for %d peers, want %d for %d", when, streams.bytes, len(streams.byPeer), bytes, peers)
			}
		}
		streams.send(Peer{ID: 2}, make([]byte, len(largest)+1))
		want("after a message over the limit", 0, 0)
		for range 3 {
			streams.send(Peer{ID: 2}, largest)
		}
		want("with one peer", 1, maxQueuedPerPeer)
		for boot := range uint64(20) {
			streams.send(Peer{ID: 2, Boot: boot}, largest)
		}
		want("with many boots", 7, maxQueued)
		time.Sleep(3 * dialTimeout)
		want("after the dials failed", 0, 0)
		for id := range uint64(maxOutStreams + 1) {
			streams.send(Peer{ID: id}, nil)
		}
		want("with many peers", maxOutStreams, maxOutStreams*seal.Overhead)
	})
}
