package agent

import (
	"context"
	"time"

	"github.com/muster/muster/api"
)

const diskWatchEvery = slowWrite / 2

// diskHolds are by the code of the problem. Their words are fixed, since each
// change of them goes to every member.
var diskHolds = map[string]api.Hold{
	"disk-stuck":  {Reason: "DiskStuck", Message: "a write to its data directory does not end"},
	"disk-failed": {Reason: "DiskFailed", Message: `it cannot write to its data directory; "muster status" there has the error`},
}

// watchDisk holds this member not ready while it cannot save. It has a loop of
// its own, because the election's is the one that would be stuck.
func (a *agent) watchDisk(ctx context.Context) error {
	tick := time.NewTicker(diskWatchEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		var fault api.Hold
		for _, p := range a.storage.problems() {
			fault = diskHolds[p.Code]
		}
		a.readiness.SetFault(fault)
	}
}
