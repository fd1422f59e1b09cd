package upkeep

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// world is a View in which steps take effect and time passes.
type world struct {
	View
	// slow members never catch up.
	slow map[uint64]bool
}

func anyWorld(t *rapid.T) *world {
	w := &world{View: View{Leader: 1, Voters: rapid.SampledFrom([]int{1, 3, 5, 7}).Draw(t, "policy")}, slow: map[uint64]bool{}}
	rarely := rapid.SampledFrom([]bool{false, false, false, false, false, true})
	for i := range rapid.IntRange(1, 12).Draw(t, "members") {
		m := Member{
			ID: uint64(i + 1), Name: fmt.Sprint("m", i+1), Role: Role(rapid.IntRange(0, 2).Draw(t, "role")),
			Zone: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "zone"), Machine: rapid.SampledFrom([]string{"", "x", "y"}).Draw(t, "host"),
			Priority: rapid.IntRange(0, 2).Draw(t, "priority"), Alive: !rarely.Draw(t, "dead"), Eligible: !rarely.Draw(t, "barred"),
			Leaving: rarely.Draw(t, "leaving"), Drained: rarely.Draw(t, "drained"), NotReady: rarely.Draw(t, "not ready"),
		}
		if i == 0 {
			m.Role, m.Alive = Voter, true
		}
		w.slow[m.ID] = m.Role != Voter && rarely.Draw(t, "slow")
		m.Answering = m.Alive && m.Role != None
		m.Current = m.Answering && !w.slow[m.ID]
		w.Members = append(w.Members, m)
	}
	return w
}

func (w *world) member(id uint64) *Member { return &w.Members[id-1] }

func (w *world) pass() {
	for i := range w.Members {
		m := &w.Members[i]
		seated := m.Role != None
		m.Answering, m.Lost, m.Stuck = seated && m.Alive, seated && !m.Alive, seated && w.slow[m.ID]
		m.Current = m.Answering && !w.slow[m.ID]
		m.Proven = m.Current
	}
}

func (w *world) heirs() group {
	return w.with(Voter).where(func(m Member) bool { return m.ID != w.Leader && m.Healthy() && !m.Leaving && m.Priority > 0 })
}

// settle takes steps until none is left, and checks each.
func (w *world) settle(t *rapid.T) Step {
	for range 200 {
		w.CanHandOver = len(w.heirs()) > 0
		step := Next(w.View)
		t.Logf("%+v", step)
		switch step.Kind {
		case Rest, Blocked:
			before := slices.Clone(w.Members)
			if w.pass(); slices.Equal(before, w.Members) {
				return step
			}
		case Wait:
			w.pass()
		case HandOver:
			w.Leader = w.heirs()[0].ID
		case Seat:
			m := w.member(step.In[0])
			if !m.spare() || m.Role != None {
				t.Fatalf("seated %+v", m)
			}
			if m.Role = Learner; len(step.Out) > 0 {
				m.Replaces = step.Out[0]
			}
		case Withdraw, GiveUp:
			m := w.member(step.Out[0])
			if m.Role != Learner {
				t.Fatalf("withdrew %+v", m)
			}
			unseat(m)
			m.Shunned = step.Kind == GiveUp
		case Change:
			w.change(t, step)
		}
	}
	t.Fatal("upkeep never ends")
	return Step{}
}

func unseat(m *Member) {
	m.Role, m.Replaces = None, 0
	m.Answering, m.Current, m.Proven, m.Lost, m.Stuck = false, false, false, false, false
}

func (w *world) change(t *rapid.T, step Step) {
	before := w.with(Voter)
	for _, id := range step.In {
		m := w.member(id)
		if m.Role != Learner || !m.Proven || !m.spare() {
			t.Fatalf("promoted %+v", m)
		}
		m.Role, m.Replaces = Voter, 0
	}
	asked := false
	for _, id := range step.Out {
		asked = w.member(id).Leaving
		unseat(w.member(id))
	}
	after := w.with(Voter)
	for _, set := range []group{before, after} {
		if 2*set.count(Member.Healthy) <= len(set) {
			t.Fatalf("%v has no healthy majority", set)
		}
	}
	tidying := before.count(Member.Healthy) == len(before) && (len(before) > w.Voters || len(before)%2 == 0 && len(before) > 2)
	if len(after) < len(before) && !asked && !tidying {
		t.Fatalf("shrank from %v to %v unasked", before, after)
	}
	if len(after)%2 == 0 && len(after) != len(before) && !asked {
		t.Fatalf("went from %v to an even %v", before, after)
	}
	if !after.has(w.Leader) {
		w.Leader = after.where(Member.Healthy)[0].ID
	}
}

func TestUpkeepReachesItsTargetWithoutRiskingTheQuorum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := anyWorld(t)
		last := w.settle(t)
		voters, spares := w.with(Voter), group(w.Members).where(Member.spare)
		if !majority(voters) {
			return
		}
		unfit := func(m Member) bool { return m.Leaving || !m.Drained && (m.Lost || !m.Eligible) }
		if voters.count(unfit) > 0 && (len(spares) > 0 || last.Kind != Blocked) {
			t.Fatalf("ended with %+v, though one of %v should go and the spares are %v", last, voters, spares)
		}

		// Once every member is well and willing, the set is exactly the target.
		clear(w.slow)
		for i := range w.Members {
			m := &w.Members[i]
			m.Alive, m.Eligible, m.Leaving, m.Drained, m.Shunned = true, true, false, false, false
		}
		w.pass()
		want := Target(w.Voters, len(w.Members))
		if len(voters) == 2 && len(w.Members) == 2 && w.Voters > 1 {
			want = 2
		}
		last, voters = w.settle(t), w.with(Voter)
		if len(voters) != want || last.Kind != Rest || len(w.with(Learner)) > 0 && want > 1 {
			t.Fatalf("ended with %+v, voters %v and learners %v; want %d voters", last, voters, w.with(Learner), want)
		}
		inZone := func(zone string) int { return voters.count(func(m Member) bool { return m.Zone == zone }) }
		for _, spare := range w.with(None).where(func(m Member) bool { return m.Priority > 0 }) {
			for _, v := range voters {
				if inZone(v.Zone) > inZone(spare.Zone)+1 {
					t.Fatalf("%s would spread the voters better than %s", spare.Name, v.Name)
				}
			}
		}
	})
}

func TestAReadySpareIsPreferredToOneThatCouldNotLead(t *testing.T) {
	step := Next(View{Leader: 1, Voters: 1, Members: []Member{
		{ID: 1, Role: Voter, Alive: true, Eligible: true, Answering: true, Current: true, Leaving: true},
		{ID: 2, Alive: true, Eligible: true, Priority: 2, NotReady: true},
		{ID: 3, Alive: true, Eligible: true, Priority: 1},
	}})
	if step.Kind != Seat || step.In[0] != 3 {
		t.Errorf("the step is %+v, want a seat for 3", step)
	}
}

func TestZoneTolerance(t *testing.T) {
	for want, zones := range []map[string]int{{"a": 3, "b": 2}, {"a": 2, "b": 2, "c": 1}, {"a": 1, "b": 1, "c": 1, "d": 1, "e": 1}} {
		if got := ZoneTolerance(zones, 3); got != want {
			t.Errorf("%v may lose %d zones, want %d", zones, got, want)
		}
	}
}
