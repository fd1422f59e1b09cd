package supervise

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// stopDelay is ample time for a process to stop after it has signalled itself.
const stopDelay = 50 * time.Millisecond

// terminal does a shell's job control for the command, whose process group
// could otherwise not read from the terminal. It is nil where there is none.
type terminal struct {
	file *os.File
	// wanted is true once the command is known to use the terminal.
	wanted bool
}

func openTerminal() *terminal {
	file, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	// Taking the terminal back from the background would stop this process.
	signal.Ignore(syscall.SIGTTOU)
	// In a pipeline the terminal may be for another program, such as a pager.
	return &terminal{file: file, wanted: term.IsTerminal(0) && term.IsTerminal(1)}
}

func (t *terminal) close() {
	if t != nil {
		t.file.Close()
	}
}

// pass moves the foreground to one group, if the other has it.
func (t *terminal) pass(from, to group) bool {
	if t == nil {
		return false
	}
	fd := int(t.file.Fd())
	owner, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return err == nil && group(owner) == from && unix.IoctlSetPointerInt(fd, unix.TIOCSPGRP, int(to)) == nil
}

// ownGroup is the supervisor's.
func ownGroup() group { return group(syscall.Getpgrp()) }

func (t *terminal) offer(g group) bool { return t != nil && t.wanted && t.pass(ownGroup(), g) }

func (t *terminal) reclaim(g group) { t.pass(g, ownGroup()) }

// Interrupt ends this process with a Ctrl-C for its whole job, which the terminal
// sent only to the command. A script or a shell's loop would otherwise go on.
func Interrupt() { interrupt(0) }

// InterruptSelf ends this process by a SIGINT that it has caught. A shell goes
// on with its script if the process exits instead.
func InterruptSelf() { interrupt(os.Getpid()) }

func interrupt(pid int) {
	signal.Reset(syscall.SIGINT)
	_ = syscall.Kill(pid, syscall.SIGINT) // A process may always signal itself and its group.
	time.Sleep(stopDelay)
}

func (t *terminal) resume(g group) {
	t.offer(g)
	g.signal(syscall.SIGCONT)
}

// commandStopped gives the command the terminal that it tried to use, or else
// stops this job too, so that the shell notices. If it reports true, the caller
// is to resume the command when it finds itself running after stopDelay.
func (t *terminal) commandStopped(g group, by syscall.Signal) bool {
	if t == nil || by == syscall.SIGSTOP {
		return false
	}
	if by != syscall.SIGTSTP {
		if t.wanted = true; t.offer(g) {
			g.signal(syscall.SIGCONT)
			return false
		}
	}
	t.reclaim(g)
	_ = syscall.Kill(0, syscall.SIGTSTP) // A process may always signal its own group.
	return true
}
