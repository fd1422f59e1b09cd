package host

import "golang.org/x/sys/unix"

// On macOS it is CLOCK_UPTIME_RAW that stops during sleep.
const suspendAwareClock = unix.CLOCK_MONOTONIC_RAW
