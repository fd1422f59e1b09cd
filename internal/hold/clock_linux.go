package hold

import "golang.org/x/sys/unix"

const (
	suspendAwareClock = unix.CLOCK_BOOTTIME
	awakeClock        = unix.CLOCK_MONOTONIC
)
