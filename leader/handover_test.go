package leader

import (
	"slices"
	"testing"
)

// gapSaves counts a member's saves while nobody leads.
func (s *sim) gapSaves() map[*node]int {
	saves := map[*node]int{}
	s.beforeSave = func(n *node, _ Effects) {
		if s.leader() == nil {
			saves[n]++
		}
	}
	return saves
}

func TestHandoverSavesOnlyTheVoteAndTheFirstEntry(t *testing.T) {
	s := cluster(t, 6, 5)
	old, spare := s.leader(), s.spares()[0]
	s.must(old, on(OpDrain, spare))
	saves := s.gapSaves()
	old.stop()
	s.run(100 * ms)
	spare.restart() // The next leader has upkeep to do at once: it ends this drain.
	l := s.awaitLeader(old)
	s.require(saves[l] == 2, "%v saved %d times before it led", l, saves[l])
	s.await(sec, "the drain to end", func() bool { return l.noted("it is back") })
}

func TestStoppingLeaderStaysToVoteForItsSuccessor(t *testing.T) {
	s := cluster(t, 3, 3)
	old := s.leader()
	old.stop()
	s.run(100 * ms)
	next := s.byID(old.m.heard.successor)
	except(s.nodes, old, next)[0].pause(sec)
	s.awaitLeader(old)
	s.require(next.leads() && s.check.gaps[0] < 40*ms, "%v leads after %v", s.leader(), s.check.gaps)
	s.await(10*ms, "it to stop", func() bool { return old.Down == "stopped" })
}

func TestSuccessorIsNotOneThatWaitsForADrain(t *testing.T) {
	s := cluster(t, 5, 5)
	old, f := s.leader(), s.followers()
	slices.SortFunc(f, func(a, b *node) int { return -old.m.compareSuccessors(old.clock(), a.ID, b.ID) })
	s.must(old, on(OpDrain, f[2]))
	s.must(old, on(OpDrain, f[3]))
	s.refuses(old, on(OpDrain, f[0]), "quorum")
	s.must(old, on(OpRelease, f[3]))
	s.must(old, on(OpDrain, old))
	s.require(s.leader() != f[0], "%v leads, and must hand over again", f[0])
}
