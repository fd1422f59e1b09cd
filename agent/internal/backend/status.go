package backend

import (
	"context"
	"time"

	"github.com/muster/muster/agent/internal/election"
	"github.com/muster/muster/agent/internal/locksession"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/gossip"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/leader"
)

// status gathers what the leader, the view, the disk and the network say is wrong.
type status struct {
	view        *view.Publisher
	clock       host.Clock
	gossip      *gossip.Node
	election    *election.Loop
	label       string
	profile     string
	diskProblem func() api.Problem
	sessions    *locksession.Table
}

func (b *status) Status(ctx context.Context) api.Status {
	facts := b.quorumFacts(ctx)
	v := b.view.Load()
	s := quorumStatus(v, b.clock.Now(), facts)
	s.Cluster, s.JunkPackets, s.Timings = b.label, b.gossip.Junk(), timingsBody(v, b.profile)
	s.Problems = append(s.Problems, timingProblems(v)...)
	s.Converged = s.Converged && b.gossip.Joined()
	if p := b.diskProblem(); p.Code != "" {
		s.Problems = append(s.Problems, p)
	}
	s.Problems = append(s.Problems, ignoredOptions(v, b.sessions)...)
	greeted := false // It is read before the refusals, which the greetings bring.
	select {
	case <-b.gossip.Surveyed():
		greeted = true
	default:
	}
	s.Problems = advise(append(s.Problems, localProblems(b.view, b.gossip)...), greeted)
	return s
}

// localProblems lists what this member's own parts have found wrong.
func localProblems(views *view.Publisher, node *gossip.Node) []api.Problem {
	problems := views.Problems.List()
	for _, p := range node.Problems() {
		problems = append(problems, api.Problem(p))
	}
	return problems
}

// OwnProblems lists the problems that only this member has. It asks no other member.
func OwnProblems(views *view.Publisher, node *gossip.Node, disk api.Problem) []api.Problem {
	problems := append(localProblems(views, node), views.Load().HealthProblems()...)
	if disk.Code != "" {
		problems = append(problems, disk)
	}
	return problems
}

// quorumFacts asks the leader about the voters. It returns nil if not even
// this member's own election loop answers in time, as when its disk hangs.
func (b *status) quorumFacts(ctx context.Context) *leader.Status {
	if b.view.Load().State.Cluster == 0 {
		return nil
	}
	reply, _ := b.election.Do(ctx, patience(b.view, queryTimeout), leader.Request{Op: leader.OpStatus}) // The view answers instead.
	return reply.Status
}

// quorumStatus describes the voters from facts, which may be nil, and the view.
func quorumStatus(v *view.View, now time.Time, facts *leader.Status) api.Status {
	state := v.State
	// A leader may come or go between the facts and the view. An answer made of
	// both would then name a leader and say that there is none.
	if facts != nil && facts.Fresh && view.SaysNoLeader(facts.Problems) != (v.Leader(now).Leader == nil) {
		facts = nil
	}
	// Facts that are not the leader's came from the same place as the view,
	// which is the newer of the two.
	if facts != nil && facts.Fresh {
		state.Seats, state.Quorum, state.Tolerance = facts.Seats, facts.Quorum, facts.Tolerance
		state.Problems, state.Policy = facts.Problems, facts.Policy
	}
	s := v.Status(now, state)
	s.Policy, s.Drains = policyBody(state.Policy), []api.Drain{}
	if facts == nil {
		return s
	}
	s.Fresh, s.ZoneTolerance, s.Upkeep = facts.Fresh, facts.ZoneTolerance, facts.Upkeep
	if facts.Age >= 0 {
		s.AgeMS = new(facts.Age.Milliseconds())
	}
	for _, d := range facts.Drains {
		s.Drains = append(s.Drains, api.Drain{Name: d.Name, ExpiresInMS: d.Left.Milliseconds()})
	}
	for i, seat := range state.Seats {
		// The leader hears every voter, and this member only its neighbours.
		if heard := &s.Voters[i].LastHeardMS; seat.Silent != nil && (*heard == nil || seat.Silent.Milliseconds() < **heard) {
			*heard = new(seat.Silent.Milliseconds())
		}
	}
	return s
}
