package view

import (
	"log/slog"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/detector"
	"github.com/muster/muster/leader"
)

type wallClock struct{}

func (wallClock) Now() time.Time { return time.Now() }

func named(id uint64, name string) detector.Member {
	return detector.Member{ID: id, Status: detector.Alive, Profile: detector.Profile{Name: name}}
}

// A sole voter that is replaced leads on until its lease ends, with no seat.
func TestWatchersHearThatALeaderWithNoSeatHasStopped(t *testing.T) {
	p := NewPublisher(named(1, "self"), wallClock{}, slog.New(slog.DiscardHandler))
	p.Update(time.Now(), func(u *Update) {
		u.SetMember(named(2, "old"))
		u.SetState(leader.State{Leader: 2, Seats: []leader.Seat{{ID: 1}}})
	})
	p.Update(time.Now(), func(u *Update) {
		u.SetState(leader.State{Seats: []leader.Seat{{ID: 1}}})
		if len(u.events) != 1 || u.events[0].Member.Name != "old" || u.events[0].Member.Role != api.RoleMember {
			t.Errorf("the events are %+v", u.events)
		}
	})
}

// This release never renames a member, but a later one may.
func TestARenamedMemberIsListedOnce(t *testing.T) {
	p := NewPublisher(named(1, "self"), wallClock{}, slog.New(slog.DiscardHandler))
	for _, name := range []string{"old", "new"} {
		p.Update(time.Now(), func(u *Update) { u.SetMember(named(2, name)) })
	}
	if got := p.Load().Members(time.Now()); len(got) != 2 || got[0].Name != "new" {
		t.Errorf("it lists %+v", got)
	}
}
