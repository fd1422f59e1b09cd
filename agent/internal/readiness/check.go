package readiness

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/api"
)

const (
	checkEvery = 2 * time.Second
	checkLimit = 5 * time.Second
	// rewordAfter keeps a check that prints the time from causing an event
	// in the whole cluster at each run.
	rewordAfter = time.Minute
	// pipeGrace ends the wait for output from a child that outlives the check.
	pipeGrace = 100 * time.Millisecond
)

// outcome is the result of one run of the check.
type outcome struct {
	failure string // Such as "exit status 1". Empty for a pass.
	output  string
}

func (o outcome) hold() api.Hold {
	if o.failure == "" {
		return api.Hold{}
	}
	message := "the check failed (" + o.failure + ")"
	if o.output != "" {
		message += ": " + o.output
	}
	// This also drops a character that the cut has split.
	return api.Hold{Reason: reasonCheckFailed, Message: strings.ToValidUTF8(message[:min(len(message), MaxMessage)], "")}
}

func (k *Keeper) runChecks(ctx context.Context) {
	tick := time.NewTicker(checkEvery)
	defer tick.Stop()
	var shown outcome
	var shownAt time.Time
	for {
		got := runCheck(ctx, k.command, checkLimit)
		if ctx.Err() != nil {
			return // Killed by our own stop, which says nothing about the host.
		}
		if now := time.Now(); got.failure != shown.failure || now.Sub(shownAt) >= rewordAfter {
			shown, shownAt = got, now
			k.mu.Lock()
			k.check = got.hold()
			k.report(now)
			k.mu.Unlock()
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

func runCheck(ctx context.Context, command string, limit time.Duration) outcome {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	group, end, err := newGroup()
	if err != nil {
		return outcome{failure: err.Error()}
	}
	defer end() // Children left behind would pile up, one for each run.
	var out head
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Stdout, cmd.Stderr = &out, &out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	cmd.WaitDelay = pipeGrace
	err = cmd.Run()
	output := strings.Join(strings.Fields(string(out)), " ")
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return outcome{}
	case ctx.Err() != nil:
		return outcome{fmt.Sprintf("killed after %v", limit), output}
	}
	return outcome{err.Error(), output}
}

// newGroup makes a process group that is killed by end, or when the agent dies.
// Its leader waits for the agent's side of a pipe to close. A parent-death
// signal would reach only the check's shell, and not the command that hangs.
func newGroup() (id int, end func(), err error) {
	leader := exec.Command("/bin/sh", "-c", "read -r line; kill -s KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := leader.StdinPipe(); err != nil { // Wait closes it.
		return 0, nil, err
	}
	if err := leader.Start(); err != nil {
		return 0, nil, err
	}
	return leader.Process.Pid, func() {
		_ = syscall.Kill(-leader.Process.Pid, syscall.SIGKILL)
		_ = leader.Wait() // It reports that signal.
	}, nil
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), MaxMessage-len(*h))]...)
	return len(p), nil
}
