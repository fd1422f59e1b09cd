package supervise

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// executable names this very program, even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

func gateAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func dieWithParent() error {
	return unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL), 0, 0, 0)
}

// alive reports whether any process of the group can still run. kill(2) also
// finds zombies, which stay for ever in a container whose init reaps nobody.
func (g group) alive() bool {
	if errors.Is(syscall.Kill(-int(g), 0), syscall.ESRCH) {
		return false
	}
	// Twice: a process may fork and exit between the listing and the look at it.
	for range 2 {
		if g.running() {
			return true
		}
	}
	return false
}

func (g group) running() bool {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return true
	}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if pgid, err := syscall.Getpgid(pid); err == nil && group(pgid) == g && !dead(pid) {
				return true
			}
		}
	}
	return false
}

func dead(pid int) bool {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	if err != nil {
		return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
	}
	// A process shows as a zombie as soon as its first thread has ended.
	return bytes.Contains(status, []byte("\nState:\tZ")) && bytes.Contains(status, []byte("\nThreads:\t1\n"))
}
