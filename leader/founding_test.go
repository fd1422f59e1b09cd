package leader

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func fresh(t *testing.T, members, expect int) *sim {
	s := newSim(t, uint64(*seedFlag))
	for range members {
		s.add().expect = expect
	}
	return s
}

func (s *sim) byRank() []*node {
	return slices.SortedFunc(slices.Values(s.nodes), func(a, b *node) int { return int(a.ID>>8) - int(b.ID>>8) })
}

func (s *sim) unfounded() bool { return s.check.cluster == 0 }

func TestFiveMembersStartedTogetherLeadWithinASecond(t *testing.T) {
	s := fresh(t, 5, 5)
	s.startAll(s.nodes)
	s.await(sec, "a leader that all know", s.agreed)
	s.require(len(s.voters()) == 5, "voters are %v", s.voters())
}

func TestLoneMemberLeadsAsSoonAsItIsSettled(t *testing.T) {
	now := time.Unix(100, 0)
	m, err := New(Config{ID: 1, Name: "a", Expect: 1}, nil, now)
	if err != nil {
		t.Fatal(err)
	}
	m.SetPeer(now, Peer{ID: 1, Name: "a", Ready: true, Priority: 1})
	if m.Effects(now); m.State().Cluster != 0 {
		t.Fatal("it founded before it had looked for others")
	}
	m.SetSettled(now, true)
	if fx := m.Effects(now); m.State().Leader != 1 || !m.State().LeaseUntil.After(now) || len(fx.Save) == 0 {
		t.Fatalf("state is %+v after saving %d keys", m.State(), len(fx.Save))
	}
}

func TestFoundingSurvivesACrashAtEachStep(t *testing.T) {
	for rank, who := range []string{"proposer", "pledger"} {
		for save := 1; save <= 4; save++ {
			for _, durable := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/save=%d/durable=%v", who, save, durable), func(t *testing.T) {
					s := fresh(t, 4, 3)
					victim, crashed := s.byRank()[rank], false
					s.beforeSave = func(n *node, _ Effects) {
						if n == victim && n.saves == save {
							crashed = true
							n.later(map[bool]time.Duration{false: 0, true: n.fsync - 1}[durable], n.crash)
							s.after(700*ms, n.start)
						}
					}
					s.startAll(s.nodes)
					s.await(10*sec, "the crash", func() bool { return crashed })
					s.run(sec)
					s.await(10*sec, "one cluster of four", s.agreed)
					s.awaitVoters(3)
				})
			}
		}
	}
}

func TestPledgeOutlastsRestartsAndIsReleasedOnlyByItsProposer(t *testing.T) {
	s := fresh(t, 5, 3)
	order := s.byRank()
	proposer, pledger := order[0], order[1]
	s.startAll(order[:3])
	s.await(2*sec, "a pledge", func() bool { return len(pledger.disk) > 0 })
	proposer.crash()
	s.run(100 * ms)
	pledger.restart()
	order[2].crash()
	s.startAll(order[3:])

	s.always(10*sec, "three fresh members do not found while one is pledged", s.unfounded)
	reason := pledger.state.Reason
	s.require(strings.Contains(reason, proposer.Name) && strings.Contains(reason, "data director"), "reason is %q", reason)

	proposer.start()
	s.await(5*sec, "a cluster", s.agreed)
}

func TestSplitFreshMembersFoundOneCluster(t *testing.T) {
	s := fresh(t, 5, 3)
	s.split(s.nodes[:2]...)
	s.startAll(s.nodes)
	s.awaitLeader()
	s.run(5 * sec)
	s.require(strings.Contains(s.nodes[0].problem("not-founded"), "2 so far"), "the minority does not say what it waits for")
	s.heal()
	s.awaitVoters(5)
}

func TestMembersWithoutExpectDoNotMakeUpTheCount(t *testing.T) {
	s := fresh(t, 2, 3)
	s.add()
	s.startAll(s.nodes)
	s.always(5*sec, "no cluster", s.unfounded)
	s.require(strings.Contains(s.nodes[0].state.Reason, "lack of --expect 3: m3"), "reason is %q", s.nodes[0].state.Reason)
}

func TestInitEverywhereAtOnceFoundsOneCluster(t *testing.T) {
	s := fresh(t, 7, 0)
	s.startAll(s.nodes)
	s.always(2*sec, "no cluster before init", s.unfounded)
	var tickets []uint64
	for _, n := range s.nodes {
		tickets = append(tickets, s.init(n))
	}
	founders := 0
	for _, ticket := range tickets {
		r := s.reply(ticket)
		s.require(r.OK, "init failed: %s", r.Message)
		if !strings.Contains(r.Message, "already") {
			founders++
		}
	}
	s.require(founders == 1, "%d members say that they founded it", founders)
	s.awaitVoters(5)
	s.require(strings.Contains(s.reply(s.init(s.nodes[0])).Message, "already founded"), "a repeat founded again")
}

func TestInitBesideAClusterJoinsIt(t *testing.T) {
	s := cluster(t, 3, 3)
	n := s.add()
	n.start()
	r := s.reply(s.init(n))
	s.require(r.OK && strings.Contains(r.Message, "already founded"), "reply is %+v", r)
}

func TestInitRefusesWhileALiveMemberIsSilent(t *testing.T) {
	s := fresh(t, 3, 0)
	s.drop = func(_, to *node, _ []byte) bool { return to == s.nodes[2] }
	s.startAll(s.nodes)
	r := s.reply(s.init(s.nodes[0]))
	s.require(!r.OK && strings.Contains(r.Message, "m3") && s.unfounded(), "reply is %+v", r)
	s.drop = nil
	s.require(s.reply(s.init(s.nodes[1])).OK, "the failed attempt blocks the next")
}

func TestEmptyNamesakesNeitherFoundNorVote(t *testing.T) {
	s := cluster(t, 3, 3)
	for _, n := range s.followers() {
		n.wipe()
		n.start()
	}
	s.run(sec)
	s.leaderless(time.Minute)
	for _, n := range s.nodes {
		s.require(n.state.Cluster == s.check.cluster && n.problem("no-quorum") != "", "%v has problems %v", n, n.state.Problems)
	}
}

func TestJoinersBecomeLearnersAndThenVoters(t *testing.T) {
	s := fresh(t, 1, 1)
	s.startAll(s.nodes)
	l := s.awaitLeader()
	for i, voters := range []int{1, 3, 3, 5, 5} {
		n := s.add()
		n.start()
		s.always(sec, "a newcomer has no vote for a second", func() bool { return !l.votes(n) })
		s.keepsLeading(l, 2*sec)
		s.require(s.healthyVoters(voters) && s.agreed(), "%d members have voters %v", i+2, s.voters())
		s.require((len(l.seated(true)) == 1) == (i == 0), "%d members have learners %v", i+2, l.seated(true))
	}
}
