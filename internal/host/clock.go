package host

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// SystemClock counts from the machine's boot. Go's own monotonic clock stops
// during suspend, so a leader that slept would wake up believing in its lease.
type SystemClock struct{}

// Now reads the clock.
func (SystemClock) Now() time.Time {
	var ts unix.Timespec
	if err := unix.ClockGettime(suspendAwareClock, &ts); err != nil {
		panic(fmt.Sprintf("host: read the boot clock: %v", err))
	}
	return time.Unix(ts.Unix())
}
