package leader

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/muster/muster/leader/internal/consensus"
	"github.com/muster/muster/leader/internal/disk"
	"github.com/muster/muster/leader/internal/lock"
	"github.com/muster/muster/leader/internal/replica"
	"github.com/muster/muster/leader/internal/saves"
	"github.com/muster/muster/leader/internal/wire"
)

// slowSave is a save with two syncs of 500 ms, as bbolt makes them.
const slowSave = sec

func (s *sim) setFsync(d time.Duration) {
	for _, n := range s.nodes {
		n.fsync = d
	}
}

// stored is the head that the node would find if it restarted now.
func (n *node) stored() *wire.Head {
	head := &wire.Head{}
	err := disk.Decode(n.disk, consensus.HeadKey, head)
	n.s.require(err == nil || len(n.disk) == 0, "%v: %v", n, err)
	return head
}

// checkSent requires that a raft message claims nothing that a crash of its
// sender could undo. Every message of every simulation passes through it.
func (s *sim) checkSent(from *node, msg *pb.Message) {
	if msg.GetFrom() != from.ID || msg.GetReject() {
		return
	}
	switch kind := msg.GetType(); {
	case replica.FromLeader(msg) && kind != pb.MsgHeartbeat, kind == pb.MsgVoteResp:
		log := from.stored().Log
		s.require(log.GetTerm() >= msg.GetTerm(), "%v sent %v of term %d with only %v saved", from, kind, msg.GetTerm(), log)
	case kind == pb.MsgAppResp:
		log := from.stored().Log
		s.require(log.GetTerm() > msg.GetTerm() || log.GetLast() >= msg.GetIndex(), "%v acknowledged entry %d with only %v saved", from, msg.GetIndex(), log)
	}
}

// cycleLocks asks for so many short runs each second, each under a lock of its own.
func (s *sim) cycleLocks(perSecond int, until time.Duration) (finished *int) {
	finished = new(0)
	for i := range int((until - s.now) * time.Duration(perSecond) / sec) {
		s.after(time.Duration(i)*sec/time.Duration(perSecond), func() {
			p := s.program(s.anyNode(), fmt.Sprint("cycle", i))
			p.session = p.lock
			p.call(LockRequest{Op: LockAcquire, Wait: 10 * sec}, 11*sec, func(r Reply) {
				p.call(LockRequest{Op: LockRelease, Token: r.Grant.Token}, 6*sec, func(end Reply) {
					if r.Grant.State == LockHeld && end.Grant.State == LockFree {
						*finished++
					}
				})
			})
		})
	}
	return finished
}

func TestLeaseAndLocksHoldOnSlowDisksAndAnElectionFollows(t *testing.T) {
	s := cluster(t, 4, 3)
	l, holder := s.leader(), s.program(s.spares()[0], "job")
	holder.run()
	s.await(sec, "the lock", holder.holds)
	s.setFsync(slowSave)
	finished := s.cycleLocks(20, s.now+time.Minute)
	s.keepsLeading(l, time.Minute)
	s.require(holder.holds() && holder.losses == 0, "the holder lost its lock %d times", holder.losses)
	s.require(*finished > 20*55, "only %d cycles finished", *finished)

	l.crash()
	crashed := s.now
	s.await(6*sec, "the next leader", func() bool { return s.leader() != nil })
	t.Logf("simulated failover with saves of %v: %v", slowSave, s.now-crashed)
}

func TestElectionSucceedsWhenDisksTurnSlowUnnoticed(t *testing.T) {
	for _, voters := range []int{3, 5} {
		s := cluster(t, voters, voters)
		s.setFsync(slowSave) // An idle cluster saves nothing, so nobody has measured it.
		s.leader().crash()
		s.await(6*sec, "the next leader", func() bool { return s.leader() != nil })
		s.keepsLeading(s.leader(), 10*sec)
	}
}

// A new leader's rounds pile up until its first entry is committed, and are then
// answered the oldest first. That one may be nearly a lease old.
func TestAnswerToAnOldRoundDoesNotEndANewLeadersTerm(t *testing.T) {
	s := cluster(t, 3, 3)
	old := s.leader()
	s.setFsync(slowSave)
	s.jitter = 0
	old.crash()
	s.await(6*sec, "a winner", func() bool {
		return slices.ContainsFunc(s.nodes, func(n *node) bool { return n.m != nil && n.m.node.Term != nil })
	})
	answers := 0
	s.drop = func(_, _ *node, body []byte) bool {
		if msg := raftIn(body); msg.GetType() == pb.MsgHeartbeatResp && len(msg.GetContext()) > 0 {
			answers++
		}
		return answers > 5 // Enough for the oldest rounds that the leader still remembers.
	}
	l := s.awaitLeader()
	s.always(500*ms, "it is raft's leader", func() bool { return l.m.node.Term != nil })
}

func TestLeaderWithTheOnlySlowDiskHandsOver(t *testing.T) {
	for _, save := range []time.Duration{300 * ms, slowSave} {
		s := cluster(t, 3, 3)
		old := s.leader()
		old.fsync = save
		s.cycleLocks(20, s.now+20*sec)
		l := s.awaitLeader(old)
		s.require(strings.Contains(l.state.Cause, "its disk is slow") && s.check.gaps[0] < 50*ms, "%q, after a gap of %v", l.state.Cause, s.check.gaps)
		s.keepsLeading(l, 15*sec)
	}
}

func TestLeaderWhoseSaveNeverEndsStopsRenewing(t *testing.T) {
	s := cluster(t, 1, 1)
	l := s.leader()
	l.diskAt = s.now + time.Minute
	s.lock(l, acquire("a"))
	s.await(saves.HangAfter+defaultLease, "the lease to end", func() bool { return !l.leads() })
	s.leaderless(50 * sec)
	s.run(5 * sec)
	s.awaitLeader()
}

// A candidate that won before its own vote was saved could crash, win the same
// term again, and write other entries at the same places.
func TestCandidateReadsNoVoteUntilItsOwnIsSaved(t *testing.T) {
	s := cluster(t, 3, 3)
	old, slow := s.leader(), s.followers()[0]
	slow.fsync = 300 * ms
	s.ask(old, on(OpTransfer, slow))
	s.await(2*sec, "its campaign", func() bool { return slow.saving })
	s.always(100*ms, "it is only a candidate", func() bool { return !slow.m.node.Log.Leading() })
	s.require(old.stored().Log.Vote == slow.ID && except(s.nodes, old, slow)[0].stored().Log.Vote == slow.ID, "the others had not voted yet")
	s.await(sec, "it to lead once it has saved", slow.leads)
}

// The answer to a heartbeat is a promise. After a crash the member keeps only
// the length that is on its disk, so that must be long enough first.
func TestHeartbeatIsAnsweredOnlyOnceItsPromiseIsOnDisk(t *testing.T) {
	s := cluster(t, 3, 3)
	l, f := s.leader(), s.followers()[0]
	f.fsync = 300 * ms
	answers := 0
	s.drop = func(from, _ *node, body []byte) bool {
		if from == f && raftIn(body).GetType() == pb.MsgHeartbeatResp {
			answers++
			s.require(f.stored().PromiseNs == int64(5*sec), "it answered with %v on disk", time.Duration(f.stored().PromiseNs))
		}
		return false
	}
	beat := raftBody(l, f, &pb.Message{Type: pb.MsgHeartbeat.Enum(), Term: new(l.m.node.Log.Term())}, 5*sec)
	f.input(func(m *Machine, now time.Time) { m.Receive(now, l.ID, beat) })
	s.await(400*ms, "its answer", func() bool { return answers > 0 })
}

// The leader is one of its own majority, so the same goes for its promise.
func TestLeaseCountsOnlyOnceTheLeadersOwnPromiseIsOnDisk(t *testing.T) {
	s := fresh(t, 3, 3)
	long := s.nodes[0]
	long.lease, long.Priority = 3*sec, 0
	s.startAll(s.nodes)
	old := s.awaitLeader()
	long.set(func(p *Peer) { p.Priority = 1 })
	s.run(5 * sec)
	s.require(long.stored().PromiseNs == int64(defaultLease), "it has stored %v already", time.Duration(long.stored().PromiseNs))
	// The other two commit its first entry, and answer its heartbeats, while it saves.
	long.fsync = 150 * ms
	s.ask(old, on(OpTransfer, long))
	s.await(3*sec, "it to lead", long.leads)
	s.require(long.stored().PromiseNs == int64(3*sec), "it leads with %v on disk", time.Duration(long.stored().PromiseNs))
}

// The commit index is not saved, so a sole voter restarts with its last grant in
// the log but not applied. Its lease must not count before that grant does.
func TestLocksAreServedOnlyFromALogThatIsApplied(t *testing.T) {
	s := cluster(t, 1, 1)
	n := s.nodes[0]
	token := s.takes(n, acquire("a"))
	n.fsync = 300 * ms
	n.restart()
	s.gets(s.lock(n, about(LockRenew, "a", token)), LockHeld)
}

func TestCallerThatBlocksOnSavesStillWorks(t *testing.T) {
	s := fresh(t, 3, 3)
	for _, n := range s.nodes {
		n.blocking, n.fsync = true, 20*ms
	}
	s.startAll(s.nodes)
	token := s.takes(s.awaitLeader(), acquire("a"))
	s.run(sec)
	s.must(s.leader(), on(OpTransfer))
	s.require(s.check.gaps[0] < 17*ms+3*20*ms, "the gap was %v, so saves did not overlap", s.check.gaps)
	s.gets(s.lock(s.leader(), about(LockRenew, "a", token)), LockHeld)
}

func TestHoldersHaveRoomHoweverManyWait(t *testing.T) {
	s := cluster(t, 2, 1)
	n := s.spares()[0]
	token := s.takes(n, acquire("holder"))
	var last uint64
	n.pause(ms) // So that they all arrive in one batch.
	for i := range lock.MaxCalls + 14 {
		last = s.lock(n, acquire(fmt.Sprint("waiter", i)))
	}
	renewal, release := s.lock(n, about(LockRenew, "holder", token)), s.lock(n, about(LockRelease, "holder", token))
	s.require(strings.Contains(s.reply(last).Message, "limit"), "the last waiter got %+v", s.reply(last))
	s.gets(renewal, LockHeld)
	s.gets(release, LockFree)
}

func TestNoStopIsSafeOnTheStrengthOfAVoterThatCannotSave(t *testing.T) {
	s := cluster(t, 3, 3)
	l, full, other := s.leader(), s.followers()[0], s.followers()[1]
	full.set(func(p *Peer) { p.Ready, p.CannotSave = false, true })
	s.await(sec, "the status to say so", func() bool { return strings.Contains(other.problem("voter-down"), "cannot write") })
	s.refuses(l, on(OpDrain, other), "quorum")
	s.must(l, on(OpSafeToStop, full))

	full.diskAt = s.now + 10*sec
	l.crash()
	s.await(2*sec, "the reason", func() bool { return strings.Contains(other.problem("no-leader"), "mend the disk of "+full.Name) })
	full.set(func(p *Peer) { p.Ready, p.CannotSave = true, false })
	l.start()
	s.await(15*sec, "all to be healthy", func() bool { return s.healthyVoters(3) })
}

// A voter gives the candidate as long to win as its own vote took to save. If that
// save had waited for the disk to be mended, the cluster would wait as long again.
func TestVoterCampaignsSoonAfterItsDiskIsMended(t *testing.T) {
	s := cluster(t, 3, 3)
	l, mended, behind := s.leader(), s.followers()[0], s.followers()[1]
	s.split(behind)
	s.takes(l, acquire("a"))
	s.run(sec)
	mended.set(func(p *Peer) { p.Ready, p.CannotSave = false, true })
	mended.diskAt = s.now + 6*sec
	l.restart()
	s.await(3*sec, "it to vote", func() bool { return mended.m.node.Log.Term() > mended.stored().Log.Term })
	l.crash()
	s.heal()
	s.leaderless(mended.diskAt - s.now)
	s.await(2*sec, "the voter that was behind to lead", behind.leads)
}

func TestElectionsAllowForADiskThatIsStuckAtEverySave(t *testing.T) {
	s := cluster(t, 1, 1)
	n := s.nodes[0]
	n.fsync = 3500 * ms
	n.set(func(p *Peer) { p.CannotSave = true })
	n.restart()
	s.await(time.Minute, "it to lead", n.leads)
}

func TestSoleVoterThatStepsDownCampaignsAgainUnprompted(t *testing.T) {
	s := cluster(t, 1, 1)
	n := s.nodes[0]
	// The first input after the lease has run out is not the timer, so the
	// Machine steps down in the last turn that it takes before it sleeps.
	n.wakeAt = 0
	s.run(2 * sec)
	n.input(func(*Machine, time.Time) {})
	s.await(sec, "it to lead again", n.leads)
}
