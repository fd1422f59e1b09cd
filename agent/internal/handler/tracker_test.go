package handler

import (
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func alive(name string) api.Member {
	return api.Member{Name: name, Addr: "10.0.0.2:7946", Status: api.Alive, Boot: 1}
}

func with(m api.Member, change func(*api.Member)) api.Member {
	change(&m)
	return m
}

func down(name string, status api.MemberStatus, cause api.Cause) api.Member {
	return with(alive(name), func(m *api.Member) { m.Status, m.Cause = status, cause })
}

func changed(m api.Member) api.Event { return api.Event{Type: api.EventMember, Member: &m} }

func snapshot(leader api.Leader, members ...api.Member) api.Event {
	return api.Event{Type: api.EventSnapshot, Leader: &leader, Members: members}
}

func leads(name string, token uint64) api.Leader {
	return api.Leader{Leader: &name, Addr: "10.0.0.1:7946", Token: token, Self: name == "self"}
}

func elected(l api.Leader) api.Event { return api.Event{Type: api.EventLeader, Leader: &l} }

func TestTheStreamBecomesSerfsEvents(t *testing.T) {
	ready := func(m *api.Member) { m.Ready = true }
	tr := newTracker("self")
	for i, step := range []struct {
		line api.Event
		want string
	}{
		{snapshot(api.Leader{}, alive("a"), down("old", api.Failed, api.CauseCrashed), alive("self")), "member-join a, member-join self"},
		{changed(down("a", api.Suspect, api.CauseUnreachable)), ""},
		{changed(alive("a")), ""},
		{changed(with(alive("a"), func(m *api.Member) { m.Role = api.RoleVoter })), ""},
		{changed(with(alive("a"), func(m *api.Member) { m.Tags = map[string]string{"k": "v"} })), "member-update a"},
		{changed(down("a", api.Left, api.CauseStopped)), "member-failed a"},
		{changed(down("a", api.Left, api.CauseLeft)), "member-leave a"},
		{changed(with(alive("a"), ready)), "member-join a, member-ready a"},
		{api.Event{Type: api.EventReady, Member: new(with(alive("a"), ready))}, ""},
		{changed(down("a", api.Failed, api.CauseCrashed)), "member-failed a, member-not-ready a"},
		{api.Event{Type: api.EventForget, Member: new(alive("a"))}, "member-reap a"},
		{elected(leads("b", 7)), "leader-change b"},
		{elected(api.Leader{Reason: "an election is under way"}), "leader-change "},
		{changed(alive("b")), "member-join b"},
		{changed(alive("c")), "member-join c"},
		{changed(alive("d")), "member-join d"},
		// The reader fell behind. Meanwhile b restarted, c was forgotten, d left and e came.
		{
			snapshot(leads("e", 9), with(alive("b"), func(m *api.Member) { m.Boot = 2 }), down("d", api.Left, api.CauseLeft), alive("e"), alive("self")),
			"member-failed c, member-reap c, member-reap old, member-failed b, member-join b, member-leave d, member-join e, leader-change e",
		},
		{changed(down("self", api.Left, api.CauseStopped)), ""},
	} {
		var got []string
		for _, ev := range tr.step(step.line) {
			if ev.leader != nil {
				got = append(got, string(ev.kind)+" "+nameOf(*ev.leader))
			} else {
				got = append(got, string(ev.kind)+" "+ev.members[0].Name)
			}
		}
		if got := strings.Join(got, ", "); got != step.want {
			t.Errorf("step %d: got %q, want %q", i, got, step.want)
		}
	}
}

func TestWrongHandlersAreRefused(t *testing.T) {
	for spec, want := range map[string]string{
		"":                       "no command",
		"user= ":                 "no command",
		"member-joined=true":     `"member-joined" is not one of the event types`,
		"member-join:db1=true":   "not one of",
		"member-join,,user=true": "not one of",
		"notify --to=ops":        `start with "*="`,
	} {
		if _, err := Parse([]string{spec}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", spec, err, want)
		}
	}
}
