package hold

import "golang.org/x/sys/unix"

const (
	suspendAwareClock = unix.CLOCK_MONOTONIC_RAW
	awakeClock        = unix.CLOCK_UPTIME_RAW
)
