package procnet

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// keeperAttr puts the keeper beyond the terminal's Ctrl-C. For namespaces it is
// born in a new one, so none of its threads can touch the machine's network.
func keeperAttr(kind Kind) (*syscall.SysProcAttr, error) {
	attr := &syscall.SysProcAttr{Setsid: true}
	if kind == Loopback {
		return attr, nil
	}
	attr.Cloneflags = syscall.CLONE_NEWNET
	if os.Geteuid() != 0 {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr, nil
}

func unavailable(cause error) error {
	need := "the kernel needs veth, nftables and sysctl user.max_net_namespaces above the number of hosts, and a container needs --privileged"
	if os.Geteuid() != 0 {
		need = "run as root, or allow user namespaces (sysctl user.max_user_namespaces above 0, " +
			"kernel.unprivileged_userns_clone=1, kernel.apparmor_restrict_unprivileged_userns=0); " + need
	}
	return fmt.Errorf("%w (%w): %s", ErrUnavailable, cause, need)
}

// childAttr also covers the keeper itself being killed.
func childAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// adoptOrphans keeps hold of descendants that leave their process group.
func adoptOrphans() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// ownChildren reads the main thread's list, which is where orphans go too.
func ownChildren() []int {
	list, _ := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/children", os.Getpid()))
	var pids []int
	for field := range strings.FieldsSeq(string(list)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}
