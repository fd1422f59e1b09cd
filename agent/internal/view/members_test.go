package view

import (
	"log/slog"
	"testing"
	"time"

	"github.com/muster/muster/detector"
)

type wallClock struct{}

func (wallClock) Now() time.Time { return time.Now() }

// This release never renames a member, but a later one may.
func TestARenamedMemberIsListedOnce(t *testing.T) {
	named := func(id uint64, name string) detector.Member {
		return detector.Member{ID: id, Status: detector.Alive, Profile: detector.Profile{Name: name}}
	}
	p := NewPublisher(named(1, "self"), wallClock{}, slog.New(slog.DiscardHandler))
	for _, name := range []string{"old", "new"} {
		p.Update(time.Now(), func(u *Update) { u.SetMember(named(2, name)) })
	}
	if got := p.Load().Members(time.Now()); len(got) != 2 || got[0].Name != "new" {
		t.Errorf("it lists %+v", got)
	}
}
