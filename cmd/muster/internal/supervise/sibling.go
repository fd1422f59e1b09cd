package supervise

import (
	"encoding/json"
	"os"
	"syscall"
	"time"

	"github.com/muster/muster/cmd/muster/internal/jsonlines"
	"github.com/muster/muster/internal/timings"
)

// watchAsSibling is the watcher that a supervisor of the first release expects. On
// macOS one that outlives an upgrade starts this program in place of its own. It has
// started the gate itself, and leaves it to the watcher to open it.
func watchAsSibling(heir func(will []byte)) {
	ignoreSignals()
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var o struct {
		Group    group
		Grace    time.Duration
		Deadline time.Time
		Will     []byte
	}
	if input.Decode(&o) != nil || o.Group <= 1 {
		return
	}
	g := guard{
		tree: tree{group: o.Group}, signal: syscall.SIGTERM, warning: inherit(4),
		grace: o.Grace, margin: timings.UnderLock(timings.DefaultTTL).Margin, deadline: o.Deadline,
	}
	if g.enforce(Now()); !g.stopping() {
		(&gateLink{socket: inherit(3)}).open()
	}
	gone := func() bool { return !o.Group.alive() }
	g.serve(jsonlines.Read[time.Time](input), gone, func(deadline time.Time) {
		_ = output.Encode(deadline) // The input tells of the supervisor's death.
	})
	if g.killNow(gone) {
		heir(o.Will)
	}
}
