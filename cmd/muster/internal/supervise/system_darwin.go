package supervise

import (
	"errors"
	"os"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

func gateAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// dieWithParent does nothing: macOS has no parent-death signal.
func dieWithParent() error { return nil }

// alive reports whether the group has a process. launchd reaps orphans promptly.
func (g group) alive() bool { return !errors.Is(syscall.Kill(-int(g), 0), syscall.ESRCH) }
