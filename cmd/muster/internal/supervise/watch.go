package supervise

import (
	"encoding/json"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/muster/muster/cmd/muster/internal/jsonlines"
)

// maxReports is how many may wait for a frozen supervisor.
const maxReports = 16

// watch is the watcher process.
func watch(fd string, heir func(will []byte)) {
	n, err := strconv.Atoi(fd)
	if err != nil {
		return
	}
	control := inherit(n)
	input, output := json.NewDecoder(control), json.NewEncoder(control)
	var o orders
	if input.Decode(&o) != nil {
		return
	}
	g := guard{signal: o.StopSignal, grace: o.Grace, margin: o.Margin, deadline: o.Deadline, warning: inherit(o.Warning)}
	command, err := startGate(o)
	if err != nil {
		_ = output.Encode(report{Error: err.Error()}) // A dead supervisor's lock expires.
		return
	}
	ignoreSignals() // Not before, or the command would ignore them too.
	g.tree = tree{group: command, root: os.Getpid(), cgroup: o.Cgroup}

	// Only this goroutine writes, so a frozen supervisor cannot hold up the guard.
	reports := make(chan report, maxReports)
	go func() {
		for r := range reports {
			_ = output.Encode(r) // The input tells of the supervisor's death.
		}
	}()
	reports <- report{Group: command}
	empty := make(chan struct{})
	go reap(command, reports, empty)
	gone := func() bool {
		select {
		case <-empty:
			return true
		default:
			return false
		}
	}
	g.serve(jsonlines.Read[time.Time](input), gone, func(deadline time.Time) {
		select {
		case reports <- report{Deadline: deadline}:
		default: // The supervisor then keeps an earlier deadline, which is safe.
		}
	})
	if g.killNow(gone) {
		o.Cgroup.remove()
		heir(o.Will)
	}
}

// ignoreSignals is for a watcher. A service manager signals every process of a unit,
// and the command may take its time to stop. SIGPIPE would come of answering a dead supervisor.
func ignoreSignals() { signal.Ignore(append(Forwarded, syscall.SIGPIPE, syscall.SIGTSTP)...) }

func startGate(o orders) (group, error) {
	defer syscall.Close(o.Gate)
	// A script's background job ignores SIGINT, and the command would inherit that
	// and never hear its stop signal. exec resets a signal that is handled.
	signal.Notify(make(chan os.Signal, 1), o.StopSignal)
	for _, end := range o.Tripwire {
		syscall.CloseOnExec(end)
	}
	becomeSubreaper()
	self, err := executable()
	if err != nil {
		return 0, err
	}
	args := []string{os.Args[0], gateRole, strconv.Itoa(o.Gate)}
	for _, word := range o.Command {
		args = append(args, string(word))
	}
	pid, err := syscall.ForkExec(self, args, inNewGroup(os.Environ()))
	return group(pid), err
}

// reap waits for the command and for each orphan. A subreaper with no child has no
// descendant either, so this is the kernel's word that the tree is gone.
func reap(command group, reports chan<- report, empty chan<- struct{}) {
	for {
		pid, status, err := wait(-1, syscall.WUNTRACED)
		if err != nil {
			break
		}
		if pid == int(command) {
			reports <- report{Status: &status}
		}
	}
	for command.alive() { // Where there are no subreapers, orphans go to init.
		time.Sleep(killPoll)
	}
	close(empty)
	reports <- report{Empty: true}
}

// serve keeps the deadlines that a supervisor sends, until that dies.
func (g *guard) serve(deadlines <-chan time.Time, gone func() bool, acknowledge func(time.Time)) {
	for {
		var due <-chan time.Time
		if !gone() { // The group's number may be another's by now.
			due = time.After(g.enforce(Now()))
		}
		select {
		case <-due:
		case deadline, ok := <-deadlines:
			if !ok {
				return
			} else if g.extend(deadline) {
				acknowledge(deadline)
			}
		}
	}
}

// killNow has the command share the fate of a supervisor that was killed. It
// reports whether that worked.
func (g *guard) killNow(gone func() bool) bool {
	// The next holder waits for this, so the first pauses are short.
	for start, nap := Now(), killPoll/8; !gone(); nap = min(2*nap, killPoll) {
		if g.tree.kill(); Now().Sub(start) > killTimeout {
			return false
		}
		time.Sleep(nap)
	}
	return true
}
