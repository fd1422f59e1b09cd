package leader

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

// These tests have a majority that is one only if a voter first takes a snapshot.

// farBehind returns a cluster with no leader. One voter has missed a large store, and
// is about to start. Another is down, so the old leader needs the one that is behind.
func farBehind(t *testing.T) (s *sim, old, behind, down *node) {
	s = cluster(t, 3, 3)
	old, behind, down = s.leader(), s.followers()[0], s.followers()[1]
	old.mustWrite(put("k", "0"))
	behind.crash()
	for i := range 200 {
		old.mustWrite(put(fmt.Sprint("k", i), strings.Repeat("x", 32<<10)))
	}
	down.crash()
	s.run(3 * sec)
	return s, old, behind, down
}

func TestANewLeaderWaitsForTheVoterThatIsFetchingTheStore(t *testing.T) {
	for _, votersLease := range []time.Duration{defaultLease, 10 * sec} {
		s, old, behind, _ := farBehind(t)
		// The download takes several leases, and every tenth chunk must be asked for again.
		s.latency, behind.lease = 25*ms, votersLease
		chunks := 0
		s.drop = func(_, _ *node, body []byte) bool {
			if envelopeIn(body).GetChunk() == nil {
				return false
			}
			chunks++
			return chunks%10 == 0
		}
		behind.start()
		s.await(10*sec, "a leader", func() bool { return s.leader() != nil })
		s.require(chunks > 10, "only %d chunks were sent, so this proves nothing", chunks)
		old.mustWrite(put("k", "1"))
	}
}

// A leader that can send but not receive keeps the others from voting until it steps down.
func TestTheWaitForADownloadEndsWithTheFirstLease(t *testing.T) {
	s, old, behind, down := farBehind(t)
	behind.start()
	s.await(10*sec, "a leader", old.leads)
	down.start()
	s.run(300 * ms)
	s.cuts[[2]*node{behind, old}], s.cuts[[2]*node{down, old}] = true, true
	s.await(2*sec, "another leader", func() bool { return behind.leads() || down.leads() })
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
