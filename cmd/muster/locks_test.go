package main

import (
	"testing"
	"time"

	"github.com/muster/muster/api"
)

func TestALongQueueOfWaitersIsCutShort(t *testing.T) {
	for want, waiters := range map[string][]string{
		"-":                    nil,
		"a,b,c,d,e":            {"a", "b", "c", "d", "e"},
		"a,b,c,d,e and 2 more": {"a", "b", "c", "d", "e", "f", "g"},
	} {
		if got := firstWaiters(waiters); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAGoodLastRunDoesNotHideAFailedOne(t *testing.T) {
	l := api.Lock{Failed: true, LastRun: &api.LockRun{Member: "db1", Outcome: "exit 0", Once: "monday", Retry: true}}
	if got := lastRun(l, time.Now()); got != "db1: exit 0, for monday; an earlier run has failed" {
		t.Errorf("got %q", got)
	}
}
