package hold

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// slack is how exactly the time spent in suspend is measured.
const slack = time.Millisecond

// slept is the time that this machine has spent suspended, to within slack.
var slept atomic.Int64

// Now is Go's monotonic clock, which stands still during suspend, plus the time
// spent suspended. Unlike the kernel's clock it follows testing/synctest.
func Now() time.Time {
	now := time.Now()
	// Read in this order, a delay makes the difference too small and never too large.
	withSuspend := read(suspendAwareClock)
	if total := int64(withSuspend - read(awakeClock)); total > slept.Load()+int64(slack) {
		slept.Store(total)
	}
	return now.Add(time.Duration(slept.Load()))
}

func read(clock int32) time.Duration {
	var ts unix.Timespec
	if err := unix.ClockGettime(clock, &ts); err != nil {
		panic(fmt.Sprintf("hold: read clock %d: %v", clock, err))
	}
	return time.Duration(ts.Nano())
}
