package leader

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/clock/clocktest"
	"github.com/muster/muster/leader/internal/lease"
	"github.com/muster/muster/leader/internal/replica"
	"github.com/muster/muster/leader/internal/replicated"
	"github.com/muster/muster/leader/internal/upkeep"
	"github.com/muster/muster/leader/internal/wire"
)

var (
	seedsFlag  = flag.Int("seeds", 15, "how many random runs to simulate")
	seedFlag   = flag.Int("seed", 1, "the seed of the first random run, and of each scenario")
	slewedFlag = flag.Bool("slewed-clock", false, "time the random runs by CLOCK_BOOTTIME, to see them fail")
)

func TestRandomFaults(t *testing.T) {
	for seed := *seedFlag; seed < *seedFlag+*seedsFlag; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := newSim(t, uint64(seed))
			s.slewedClock = *slewedFlag
			s.storm()
		})
	}
}

func TestRunReplaysFromItsSeed(t *testing.T) {
	digest := func(seed uint64) uint32 {
		s := newSim(t, seed)
		s.storm()
		return s.digest
	}
	if a, b, other := digest(3), digest(3), digest(4); a != b || a == other {
		t.Fatalf("digests of all messages: %x and %x from one seed, %x from another", a, b, other)
	}
}

func TestLeasesOverlapWithoutThePromise(t *testing.T) {
	for _, off := range []bool{false, true} {
		s := cluster(t, 3, 3)
		s.expectViolation = off
		s.onDeliver = func(to *node, body []byte) {
			if off && to != s.leader() && replica.AsksVote(raftIn(body)) {
				*to.m.node.Elector.Promise() = lease.Promise{}
			}
		}
		// One follower stops hearing the leader, and asks the other for its vote.
		deaf := s.followers()[0]
		s.drop = func(_, _ *node, body []byte) bool {
			msg := raftIn(body)
			return msg.GetTo() == deaf.ID && replica.FromLeader(msg)
		}
		overlap := s.until(3*sec, func() bool { return strings.HasPrefix(s.check.violation, "overlap") })
		s.require(overlap == off, "with the promise off=%v, the checker says %q", off, s.check.violation)
	}
}

func TestCheckerSeesFallingAndRepeatedTokens(t *testing.T) {
	for _, next := range []uint64{4, 5} {
		var c checker
		c.lease(0, sec, 1, 5)
		if c.lease(2*sec, 3*sec, 2, next); !strings.HasPrefix(c.violation, "token") {
			t.Errorf("token %d after 5: violation is %q", next, c.violation)
		}
	}
}

// storm checks safety through bouts of faults, and recovery after each.
func (s *sim) storm() {
	s.populate()
	for range 3 * s.rand.IntN(2) {
		p := s.program(s.anyNode(), "job")
		p.ttl, p.once, p.careless = 3500*ms, s.chance(0.5), true
		p.run()
	}
	s.weather()
}

func (s *sim) weather() {
	for range 2 {
		s.faults(4 + s.rand.IntN(10))
		s.calm()
		if !s.until(12*sec, s.agreed) {
			s.require(s.quorumWiped(), "no leader after the heal")
			s.rescue()
		}
	}
	// A change of voters that was asked for before a wipe can be made after the heal.
	if !s.until(90*sec, s.tidy) {
		s.require(s.quorumWiped(), "upkeep did not finish")
		s.rescue()
		s.await(90*sec, "upkeep to finish", s.tidy)
	}
	s.run(sec)
	s.await(20*sec, "one leader at the end", s.agreed)
	want := s.leader().m.node.Log
	for _, n := range s.voters() {
		same := n.m.node.Log.Commit() != want.Commit() || sameState(n.m.node.Log.State(), want.State())
		s.require(same, "the state of %v is %v, and the leader's %v", n, n.m.node.Log.State(), want.State())
	}
}

func sameState(a, b *wire.ClusterState) bool {
	replicated.Locks(a) // An empty table is as good as none.
	replicated.Locks(b)
	return proto.Equal(a, b)
}

func (s *sim) populate() {
	members := 2 + s.rand.IntN(6)
	expect := 1 + s.rand.IntN(min(members, 5))
	byInit, mixedLeases := s.chance(0.2), s.chance(0.2)
	fsync := []time.Duration{100 * time.Microsecond, 10 * ms, 60 * ms}[s.rand.IntN(3)]
	for i := range members {
		n := s.add()
		// The ends of the range are what test the drift margin.
		n.rate = []float64{0.99, 0.99 * 1.02, 1}[s.rand.IntN(3)]
		n.fsync, n.Zone = time.Microsecond+s.upTo(fsync), fmt.Sprint("z", s.rand.IntN(3))
		if !byInit && i < 2*expect-1 {
			n.expect = expect
		}
		if mixedLeases {
			n.lease = 400*ms + s.upTo(sec)
		}
		n.blocking = s.chance(0.15) && !s.needsStore
	}
	s.anyNode().slew = clocktest.MaxSlew * []float64{-1, 1, 2*s.rand.Float64() - 1}[s.rand.IntN(3)]
	s.startAll(s.nodes)
	if byInit {
		// Init needs the members to be in reach of one another.
		s.run(500 * ms)
		s.init(s.anyNode())
		s.init(s.anyNode())
		s.awaitLeader()
	} else if s.chance(0.7) {
		s.awaitLeader()
	}
}

func (s *sim) anyNode() *node { return s.nodes[s.rand.IntN(len(s.nodes))] }

func (s *sim) faults(count int) {
	s.loss, s.repeat, s.straggle = s.rand.Float64()*0.15, s.rand.Float64()*0.1, s.rand.Float64()*0.03
	s.latency = s.upTo(ms)
	s.jitter = []time.Duration{ms, ms, 20 * ms, 120 * ms}[s.rand.IntN(4)]
	s.lies = []float64{0, 0, 0.02}[s.rand.IntN(3)]
	s.beforeSave = func(n *node, _ Effects) {
		// Slow saves are few, and the ones in which most can happen.
		if s.chance(0.02) || s.now < n.slowUntil && s.chance(0.1) {
			n.later(s.upTo(n.saveTakes()-1), n.restart)
		} else if s.chance(0.005) {
			n.failDisk(s.upTo(2 * sec))
		}
	}
	for range count {
		n := s.anyNode()
		if l := s.leader(); l != nil && s.chance(0.4) {
			n = l
		}
		if n.Down != "" {
			n.start()
		} else if n.m != nil {
			s.fault(n)
		}
		s.run(s.upTo(1500 * ms))
	}
}

func (s *sim) fault(n *node) {
	switch other := s.anyNode(); s.rand.IntN(22) {
	case 0:
		n.crash()
	case 1, 2:
		n.restart()
	case 3:
		n.stop()
	case 4:
		n.pause(s.upTo(3 * sec))
	case 5:
		s.split(n)
	case 6:
		s.split(n, other)
	case 7:
		s.logf("random one-way cuts")
		for range 2 * len(s.nodes) {
			s.cuts[[2]*node{s.anyNode(), s.anyNode()}] = true
		}
	case 8, 9, 10:
		s.heal()
	case 11:
		n.diskAt = s.now + s.upTo(longestHang)
		s.logf("the disk of %v hangs until %v", n, n.diskAt)
	case 12:
		n.set(func(p *Peer) { p.Ready = !p.Ready })
	case 13:
		if s.canSpare(n) {
			n.expect = 0
			n.wipe()
			n.start()
		}
	case 14, 15:
		change := PolicyChange{Voters: new(1 + 2*s.rand.IntN(4)), ReplaceAfter: new(ms + s.upTo(2*sec))}
		s.ask(n, Request{Op: OpPolicy, Policy: change})
	case 16:
		s.ask(n, on(OpLeave))
	case 17:
		s.ask(n, on([]Op{OpRemove, OpTransfer, OpTransfer, OpSafeToStop, OpStatus}[s.rand.IntN(5)], other))
	case 18:
		s.ask(other, Request{Op: OpDrain, Names: []string{n.Name}, For: ms + s.upTo(3*sec)})
	case 19:
		n.failDisk(s.upTo(2 * sec))
	case 20:
		s.slowDown(n)
	case 21:
		s.slowDown(s.nodes...)
	}
}

// slowDown makes saves take up to a second, for a while.
func (s *sim) slowDown(nodes ...*node) {
	by, until := s.upTo(sec), s.now+s.upTo(8*sec)
	s.logf("the disks of %v are slower by %v until %v", nodes, by, until)
	for _, n := range nodes {
		n.slowBy, n.slowUntil = by, until
	}
}

func (s *sim) calm() {
	s.loss, s.straggle, s.lies, s.jitter, s.beforeSave = 0, 0, 0, ms, nil
	s.heal()
	for _, n := range s.nodes {
		n.slowUntil = 0
		n.set(func(p *Peer) { p.Ready = true })
		if n.stopping {
			n.crash()
		}
		if n.Down != "" {
			n.start()
		}
	}
}

// longestHang bounds a random hang of a disk. calm cannot end one, since the save in flight is already timed.
const longestHang = 4 * sec

// canSpare reports whether a majority of today's voters outlives n's disk.
func (s *sim) canSpare(n *node) bool {
	l := s.leader()
	return l != nil && len(except(l.seated(false), n)) >= l.state.Quorum &&
		!slices.ContainsFunc(s.nodes, func(n *node) bool { return n.state.Cluster == 0 })
}

// quorumWiped reports whether a change of voters and a wipe crossed, so that a
// majority of the newest voters no longer exists.
func (s *sim) quorumWiped() bool {
	newest := slices.MaxFunc(s.nodes, func(a, b *node) int {
		return cmp.Compare(a.m.node.Log.State().SeatsIndex, b.m.node.Log.State().SeatsIndex)
	}).m.node.Log
	if newest.Joint() && slices.ContainsFunc(s.wiped, newest.IsVoter) {
		return true
	}
	voters, left := 0, 0
	for _, seat := range newest.State().Seats {
		if !seat.Learner {
			if voters++; s.byID(seat.Id) != nil {
				left++
			}
		}
	}
	return voters > 0 && left < upkeep.Quorum(voters)
}

func (s *sim) rescue() {
	n, r := s.anyNode(), Request{Op: OpRecover, Confirm: true}
	for _, seat := range n.state.Seats {
		if s.byID(seat.ID) == nil {
			r.Names = append(r.Names, seat.Name)
		}
	}
	if len(r.Names) == 0 {
		r.Names = []string{"outgoing"} // The wiped voter was on its way out.
	}
	clear(s.ran) // Keys that only the dead had stored are lost.
	s.must(n, r)
	s.await(20*sec, "one leader after the recovery", s.agreed)
}

// tidy reports whether upkeep has nothing left that it could do.
func (s *sim) tidy() bool {
	l := s.leader()
	if l == nil || !s.agreed() || !l.m.node.MayDecide(l.clock()) || len(l.m.node.Log.State().Drains) > 0 {
		return false
	}
	kind := upkeep.Next(l.m.leaderDuties().Planner.View(l.clock())).Kind
	return kind == upkeep.Rest || kind == upkeep.Blocked
}
