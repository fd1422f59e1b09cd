package leader

import (
	"fmt"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/muster/muster/leader/internal/wire"
)

// These tests have a majority that is one only if a voter first takes a snapshot.

func TestANewLeaderWaitsForTheVoterThatIsFetchingTheStore(t *testing.T) {
	s := cluster(t, 3, 3)
	l, lost, behind := s.leader(), s.followers()[0], s.followers()[1]
	l.mustWrite(put("k", "0"))
	behind.crash()
	for i := range 400 {
		l.mustWrite(put(fmt.Sprint("k", i), strings.Repeat("x", 32<<10)))
	}
	lost.crash()
	s.run(3 * sec)

	// The download takes several leases, and every tenth chunk must be asked for again.
	s.latency = 25 * ms
	chunks := 0
	s.drop = func(_, _ *node, body []byte) bool {
		_, isChunk := envelopeIn(body).GetBody().(*wire.Envelope_Chunk)
		if isChunk {
			chunks++
		}
		return isChunk && chunks%10 == 0
	}
	behind.start()
	s.await(15*sec, "a leader", func() bool { return s.leader() != nil })
	s.require(chunks > 20, "only %d chunks were sent, so this proves nothing", chunks)
	l.mustWrite(put("k", "1"))
}

// halfReplaced returns a cluster in the middle of replacing a voter that is down and far
// behind. The third voter has just crashed, so the change cannot end without that one.
func halfReplaced(t *testing.T, withStore bool) (s *sim, l, outgoing *node) {
	s = cluster(t, 4, 3)
	l, outgoing = s.leader(), s.followers()[0]
	third := s.followers()[1]
	if withStore {
		l.mustWrite(put("k", "0"))
	}
	s.replaceAfter(3600 * sec)
	outgoing.crash()
	for i := range 60 {
		s.takes(l, acquire(fmt.Sprint("lock", i)))
	}
	s.replaceAfter(10 * sec)
	s.await(60*sec, "the change of voters", l.m.node.Log.Joint)
	third.crash()
	return s, l, outgoing
}

func TestAVoterThatIsBeingReplacedMayFetchTheStore(t *testing.T) {
	s, _, outgoing := halfReplaced(t, true)
	s.run(3 * sec)
	outgoing.start()
	s.await(10*sec, "a leader", func() bool { return s.leader() != nil })
	s.leader().mustWrite(put("k", "1"))
}

func TestALostSnapshotIsSentAgainToAVoterThatIsBeingReplaced(t *testing.T) {
	s, l, outgoing := halfReplaced(t, false)
	snapshots := 0
	s.drop = func(_, to *node, body []byte) bool {
		isSnapshot := to == outgoing && raftIn(body).GetType() == pb.MsgSnap
		if isSnapshot {
			snapshots++
		}
		return isSnapshot && snapshots == 1
	}
	outgoing.start()
	s.await(10*sec, "the change to end", func() bool { return !l.m.node.Log.Joint() })
	s.require(snapshots > 1, "no snapshot was lost, so this proves nothing")
}
