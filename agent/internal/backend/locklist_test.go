package backend

import (
	"testing"

	"github.com/muster/muster/leader"
)

func TestARetryMakesGoodOnlyItsOwnKey(t *testing.T) {
	var runs []leader.LockRun
	for _, step := range []struct {
		run    leader.LockRun
		failed bool
	}{
		{leader.LockRun{Once: "monday", Outcome: "exit 1"}, true},
		{leader.LockRun{Once: "tuesday", Outcome: "exit 1"}, true},
		{leader.LockRun{Once: "monday", Outcome: "exit 0", Retry: true}, true},
		{leader.LockRun{Once: "tuesday", Outcome: "exit 0", Retry: true}, false},
		{leader.LockRun{Once: "wednesday", Outcome: "exit 1"}, true},
		{leader.LockRun{Once: "thursday", Outcome: "never started", Unstarted: true}, true},
		{leader.LockRun{Once: "thursday", Outcome: "exit 0"}, false},
		{leader.LockRun{Once: "wednesday", Outcome: "exit 1", Retry: true}, true},
		{leader.LockRun{Outcome: "exit 0"}, false},
	} {
		if runs = append(runs, step.run); hasFailed(runs) != step.failed {
			t.Errorf("after %+v, failed is %v", step.run, !step.failed)
		}
	}
}
