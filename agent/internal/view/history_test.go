package view

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/muster/muster/agent/internal/history"
	"github.com/muster/muster/api"
)

func startBoot(boot uint64, past *history.Log) *Publisher {
	self := named(1, "self")
	self.Boot = boot
	return ResumePublisher(self, past, wallClock{}, slog.New(slog.DiscardHandler))
}

// An agent that crashes in its first seconds has not yet saved that it started.
func TestTheCleanStopOfAnEarlierBootHidesNoCrash(t *testing.T) {
	for boot, want := range map[uint64]string{2: "started", 3: "started, with no record of a clean stop"} {
		past := history.New()
		startBoot(1, past).RecordStop(time.Now(), 1, context.Canceled)
		startBoot(boot, past)
		if last, _ := past.Last("self", ""); last.Message != want {
			t.Errorf("boot %d, after a clean stop of boot 1: %q", boot, last.Message)
		}
	}
}

func TestAnExitByErrorIsNotToldAsAStop(t *testing.T) {
	past := history.New()
	startBoot(1, past).RecordStop(time.Now(), 1, errors.New("the socket is gone"))
	if last, _ := past.Last("self", ""); last.Message != "this agent exited with an error: the socket is gone" {
		t.Errorf("the last entry is %+v", last)
	}
}

func TestARenamedServiceIsNotLeftAsRemoved(t *testing.T) {
	past := history.New()
	p := startBoot(1, past)
	for i, name := range []string{"old", "new"} {
		s := &Service{ID: "web", Name: name, Checks: []api.CheckResult{{Status: api.CheckPassing}}}
		p.Update(time.Now(), func(u *Update) {
			u.SetServices(1, &ServiceList{Boot: 1, Version: uint64(i + 1), Services: []*Service{s}})
		})
	}
	if last, _ := past.Last("self", "web"); last.Message != "passes its checks" {
		t.Errorf("the history is %+v", p.ServiceHistory("self"))
	}
}
