package supervise

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
)

// The first argument of each helper process.
const (
	gateRole    = "run-gate"
	watcherRole = "run-watcher"
)

// Helper does the work of a helper process, if args, which follow the program's
// name, say that this is one. A program that calls Run calls Helper first, and
// exits if it returns true. heir is called in the watcher with the job's Will,
// when the supervisor has died and the command's group is gone.
func Helper(args []string, heir func(will []byte)) bool {
	switch {
	case len(args) > 3 && args[0] == gateRole:
		gate(args[1], args[2], args[3:])
	case len(args) == 1 && args[0] == watcherRole:
		watch(heir)
	default:
		return false
	}
	return true
}

// command is the supervisor's child: first the gate, and then the command.
type command struct {
	group group
	// link is a socket to the gate. The watcher writes one byte to open it. The
	// gate answers with one byte, and then with an error if exec fails.
	link *os.File
	// changes brings each stop and then the exit, and is closed.
	changes chan syscall.WaitStatus
}

func startGate(job Job) (*command, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	// The gate inherits its end under whatever number it has, so that it takes
	// the place of no descriptor that is meant for the command.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(ends[1])
	syscall.CloseOnExec(ends[0])
	cmd := &command{link: os.NewFile(uintptr(ends[0]), "gate"), changes: make(chan syscall.WaitStatus)}
	started := make(chan error)
	go func() {
		// The kernel sends the parent-death signal when the thread that forked
		// ends, so that thread is kept for as long as the command runs.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		args := append([]string{os.Args[0], gateRole, strconv.Itoa(ends[1]), job.Path}, job.Args...)
		pid, err := syscall.ForkExec(self, args, &syscall.ProcAttr{Env: job.Env, Files: []uintptr{0, 1, 2}, Sys: gateAttr()})
		cmd.group = group(pid)
		if started <- err; err == nil {
			cmd.reap()
		}
	}()
	if err := <-started; err != nil {
		cmd.link.Close()
		return nil, err
	}
	return cmd, nil
}

func (c *command) reap() {
	defer close(c.changes)
	for {
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(int(c.group), &status, syscall.WUNTRACED, nil); errors.Is(err, syscall.EINTR) {
			continue
		} else if err != nil {
			panic(fmt.Sprintf("supervise: wait for own child: %v", err))
		}
		if c.changes <- status; !status.Stopped() {
			return
		}
	}
}

// startError tells, after the exit, whether the gate became the command.
func (c *command) startError() error {
	said, _ := io.ReadAll(c.link) // A gate that was killed may reset the socket.
	switch len(said) {
	case 0:
		return errors.New("it was stopped before it began")
	case 1:
		return nil
	}
	return errors.New(string(said[1:]))
}

func gate(fd, path string, args []string) {
	n, err := strconv.Atoi(fd)
	if err != nil {
		return
	}
	syscall.CloseOnExec(n)
	link := os.NewFile(uintptr(n), "supervisor")
	// The parent-death signal is a thread's, and only the thread that calls exec lives on.
	runtime.LockOSThread()
	err = dieWithParent()
	// The supervisor may ignore this one. exec resets a handled signal, but not an ignored one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTTOU)
	opened := make([]byte, 1)
	if n, _ := link.Read(opened); n == 0 {
		return
	}
	if _, err := link.Write(opened); err != nil {
		return
	}
	if err == nil {
		err = syscall.Exec(path, args, os.Environ())
	}
	if errors.Is(err, syscall.ENOEXEC) || errors.Is(err, syscall.ENOENT) {
		err = fmt.Errorf("%w; if it is a script, check its #! line and its line endings", err)
	}
	fmt.Fprintf(link, "%s: %v", path, err)
}
