package supervise

import (
	"errors"
	"os"
	"syscall"
)

// descriptors opens pairs that a child inherits, and keeps the first error.
type descriptors struct {
	all []int
	err error
}

func (d *descriptors) sockets() [2]int {
	return d.keep(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
}

func (d *descriptors) pipe() (ends [2]int) {
	err := syscall.Pipe(ends[:])
	return d.keep(ends, err)
}

func (d *descriptors) keep(ends [2]int, err error) [2]int {
	if err == nil {
		d.all = append(d.all, ends[:]...)
	} else if d.err == nil {
		d.err = err
	}
	return ends
}

func (d *descriptors) close() {
	for _, fd := range d.all {
		syscall.Close(fd)
	}
}

// inherit takes a descriptor, and keeps it from this process's own children.
func inherit(fd int) *os.File {
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "helper")
}

func inNewGroup(env []string) *syscall.ProcAttr {
	return &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true}}
}

func wait(pid, options int) (child int, status syscall.WaitStatus, err error) {
	for {
		if child, err = syscall.Wait4(pid, &status, options, nil); !errors.Is(err, syscall.EINTR) {
			return child, status, err
		}
	}
}
