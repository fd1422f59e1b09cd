package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/detector"
	"github.com/muster/muster/leader"
)

// Each answer takes a reading of the host clock, which must be made after the
// View was loaded: whether the lease is valid is worked out from it.

// leaderID is zero when no leader is known, or this member's lease has run out.
func (v *View) leaderID(now time.Time) uint64 {
	if v.State.Leader == v.self && v.State.LeaseUntil.Sub(now) < time.Millisecond {
		return 0
	}
	return v.State.Leader
}

// Leader answers GET /v1/leader.
func (v *View) Leader(now time.Time) api.Leader {
	id := v.leaderID(now)
	if id == 0 {
		if v.State.Leader == v.self {
			return api.Leader{Reason: cmp.Or(v.State.Reason, "this member's lease has run out")}
		}
		return api.Leader{Reason: v.State.Reason}
	}
	l := api.Leader{Leader: new(v.NameOf(id)), Token: v.State.Token, Self: id == v.self}
	if e := v.ByID(id); e != nil {
		l.Addr = e.Addr.String()
	}
	if l.Self {
		l.ValidForMS = v.State.LeaseUntil.Sub(now).Milliseconds()
	}
	return l
}

// Members lists the members by name.
func (v *View) Members(now time.Time) []api.Member {
	members := make([]api.Member, 0, v.byName.Len())
	var last *Entry
	v.byName.Ascend(func(e *Entry) bool {
		switch {
		case e.Status == detector.Unknown:
		case last == nil || last.Name != e.Name:
			members, last = append(members, v.member(now, e)), e
		case v.claim(e, last) < 0:
			members[len(members)-1], last = v.member(now, e), e
		}
		return true
	})
	return members
}

func (v *View) member(now time.Time, e *Entry) api.Member {
	m := api.Member{
		Name: e.Name, Addr: e.Addr.String(), Status: statuses[e.Status], Cause: Cause(e.Cause), Since: e.Since,
		LastHeardMS: v.lastHeard(now, e), ReadySince: e.readySince, Role: v.role(now, e),
		Tags: make(map[string]string, len(e.Tags)), Zone: e.Zone, Boot: e.Boot, HTTPAddr: e.HTTPAddr, Version: e.Release,
	}
	maps.Copy(m.Tags, e.Tags)
	m.Reason, m.Message = e.condition()
	m.Ready = m.Reason == ""
	if e.ID != 0 {
		m.ID = fmt.Sprintf("%016x", e.ID)
	}
	return m
}

// condition is why the member is not ready. The reason is empty if it is.
func (e *Entry) condition() (reason, message string) {
	switch e.Status {
	case detector.Alive:
		return e.Reason, e.Message
	case detector.Suspect:
		// A passing suspicion must not hide a hold, nor make it seem to change.
		if e.Reason != "" {
			return e.Reason, e.Message
		}
		return "Suspect", e.account
	case detector.Left:
		return "Left", e.account
	}
	return "Failed", e.account
}

func (v *View) lastHeard(now time.Time, e *Entry) *int64 {
	if e.ID == v.self {
		return new(int64(0))
	}
	if at := e.heard.Load(); at != 0 {
		return new(max(now.Sub(time.Unix(0, at)).Milliseconds(), 0))
	}
	return nil
}

func (v *View) role(now time.Time, e *Entry) api.Role {
	seat, seated := v.Seat(e.ID)
	switch {
	case e.ID != 0 && e.ID == v.leaderID(now):
		return api.RoleLeader
	case !seated:
		return api.RoleMember
	case seat.Learner:
		return api.RoleLearner
	}
	return api.RoleVoter
}

// Detail answers GET /v1/members/{name}, all but who reaches the member.
func (v *View) Detail(now time.Time, name string) (api.MemberDetail, bool) {
	e := v.listed(name)
	if e == nil {
		return api.MemberDetail{}, false
	}
	d := api.MemberDetail{Member: v.member(now, e), Evidence: []api.Evidence{}, ReachedBy: []string{}, History: e.history}
	for _, o := range e.Evidence {
		by := v.NameOf(o.By)
		words := findings[o.Finding]
		if words.kind != "" {
			d.Evidence = append(d.Evidence, api.Evidence{Time: o.At.Add(e.skew), By: by, Kind: words.kind, Message: by + " " + words.one})
		}
	}
	return d, true
}

// Status fills in the part of GET /v1/status that state describes.
func (v *View) Status(now time.Time, state leader.State) api.Status {
	l := v.Leader(now)
	s := api.Status{
		Self: v.Self().Name, Leader: l.Leader, Token: l.Token, Converged: v.Health.Converged,
		Healthy: l.Leader != nil, CaughtUp: v.State.CaughtUp && l.Leader != nil,
		Quorum: state.Quorum, FailureTolerance: state.Tolerance, Voters: []api.Voter{}, Problems: []api.Problem{},
	}
	if state.Cluster != 0 {
		s.ClusterID = fmt.Sprintf("%016x", state.Cluster)
	}
	// The election layer has not said so yet if a lease has only just run out,
	// and cannot while its disk fails.
	if l.Leader == nil && !SaysNoLeader(state.Problems) {
		s.Problems = append(s.Problems, api.Problem{Code: "no-leader", Message: l.Reason})
	}
	var unready []api.Problem
	for _, seat := range state.Seats {
		voter := api.Voter{Name: seat.Name, State: api.VoterFull, Healthy: seat.Trouble == "", Reason: seat.Trouble, Lag: seat.Lag, Zone: seat.Zone}
		if e := v.ByID(seat.ID); e != nil {
			voter.LastHeardMS = v.lastHeard(now, e)
			if e.Live() && e.Reason != "" && !seat.Learner {
				voter.NotReady = e.Reason
				why := strings.TrimSuffix(e.Reason+": "+e.Message, ": ")
				unready = append(unready, api.Problem{Code: "voter-not-ready", Message: fmt.Sprintf("voter %s is not ready (%s), so it cannot lead", seat.Name, why)})
			}
		}
		if seat.Learner {
			voter.State = api.VoterLearner
		} else if !voter.Healthy {
			s.Healthy = false
		}
		s.Voters = append(s.Voters, voter)
	}
	for _, p := range state.Problems {
		s.Problems = append(s.Problems, api.Problem(p))
	}
	if l.Leader == nil { // Beside a leader, a voter that is not ready is no trouble.
		s.Problems = append(s.Problems, unready...)
	}
	s.Problems = append(s.Problems, v.HealthProblems()...)
	return s
}

// HealthProblems lists what the detector has found wrong with this member's own network.
func (v *View) HealthProblems() (problems []api.Problem) {
	if v.Health.Isolated {
		problems = append(problems, api.Problem{Code: "isolated",
			Message: "this member hears no other, so it may be the one that is cut off; check its network"})
	}
	if v.Health.Lossy {
		problems = append(problems, api.Problem{Code: "packet-loss",
			Message: "most packets to this member are lost, so it is not ready and accuses nobody; check its network link"})
	}
	return problems
}

// SaysNoLeader reports whether one of the problems explains why no member leads.
func SaysNoLeader(problems []leader.Problem) bool {
	return slices.ContainsFunc(problems, func(p leader.Problem) bool {
		return p.Code == "no-leader" || p.Code == "no-quorum" || p.Code == "not-founded"
	})
}
