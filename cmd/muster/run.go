package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/lockclient"
	"github.com/muster/muster/internal/timings"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "Run a command on one host at a time",
		ArgsUsage: "NAME -- COMMAND...",
		Description: `It waits for the lock NAME while this member is ready, and runs the command
with MUSTER_LOCK and MUSTER_TOKEN set. If the lock cannot be renewed, the
command and all its descendants get SIGTERM and then SIGKILL before the lock can
pass to another. Letting go ends them in the same way.

The exit status is the command's, or 124 if the lock was lost or let go, or 125
if the command was never started. The message then ends with the cause, such
as [held], [not-ready], [no-leader] or [no-agent].

Examples:
  muster run --restart scheduler -- ./scheduler
  muster run --once "$(date +%F)" nightly -- ./report.sh
  muster run --once 2026-03-01 --retry nightly -- ./report.sh    # if that run failed
  muster run --wait 0s backup -- ./backup.sh    # only if nobody else is at it
  muster run --restart --yield --service db jobs -- ./worker
  muster run --leader --restart -- ./announce.sh`,
		Flags: slices.Concat([]cli.Flag{
			&cli.DurationFlag{Name: "ttl", Usage: "the lock outlasts its last renewal by `TIME` (default: 5s)"},
			&cli.DurationFlag{Name: "grace", Usage: "`TIME` from SIGTERM to SIGKILL, at most half of the TTL\n(default: a fifth of the TTL; 200ms with --leader at lan)"},
			&cli.DurationFlag{Name: "wait", Usage: "give up if the lock is not held within `TIME` (default: never)"},
			&cli.BoolFlag{Name: "restart", Usage: "after losing the lock or letting go, wait for it and run again"},
			&cli.StringFlag{Name: "once", Usage: "run at most once for this name and `KEY`; exit with 0 if it has run"},
			&cli.BoolFlag{Name: "retry", Usage: "with --once: run again if the last run for that key failed"},
			&cli.DurationFlag{Name: "overdue", Usage: "call the job overdue if no further run has ended `TIME` after this one"},
			&cli.BoolFlag{Name: "leader", Usage: "in place of NAME: run while this member is the leader"},
			&cli.StringFlag{Name: "stop-signal", Usage: "stop the command with `SIGNAL`, such as INT, in place of SIGTERM"},
		}, lockOptionFlags(), []cli.Flag{
			&cli.BoolFlag{Name: "yield", Usage: "let go when this member is drained or not ready, if another waits"},
			socketFlag(),
		}),
		Action: withAgent(runUnderLock),
	}
}

// checkRunArguments takes what came before and after "--". Without it the
// command's flags would be taken for run's.
func checkRunArguments(leader bool, names, command []string) error {
	const usage = "usage: muster run [flags] NAME -- COMMAND..."
	switch {
	case len(command) == 0 || command[0] == "":
		return usagef(`no command after "--"; %s`, usage)
	case leader && len(names) > 0:
		return usagef("--leader takes the place of a lock's name; leave out %.80q", names[0])
	case !leader && (len(names) == 0 || strings.TrimSpace(names[0]) == ""):
		return usagef("name a lock, or give --leader; %s", usage)
	case len(names) > 1:
		return usagef(`unexpected argument %.80q; put the command after "--"`, names[1])
	}
	return nil
}

// runner is one "muster run".
type runner struct {
	c      *cli.Context
	agent  *client.Client
	stderr queuedStderr
	// name is empty with --leader.
	name       string
	path       string
	args       []string
	ttl        time.Duration
	options    lockclient.Options
	stopSignal syscall.Signal
	// pace has the grace that the flag gave, if it gave one.
	pace         timings.Holder
	wait         *time.Duration
	agentTimeout time.Duration
	signals      chan os.Signal
	reason       string
	// accepted is set once the agent has taken the request for the lock.
	accepted bool
}

func newRunner(c *cli.Context, agent *client.Client) (*runner, error) {
	r := &runner{c: c, agent: agent, args: c.Args().Slice(), ttl: cmp.Or(c.Duration("ttl"), timings.DefaultTTL)}
	if !c.Bool("leader") {
		r.name, r.args = strings.TrimSpace(r.args[0]), r.args[1:]
		r.setPace(timings.UnderLock(r.ttl))
	}
	if c.IsSet("wait") {
		r.wait = new(c.Duration("wait"))
	} else if !c.Bool("restart") {
		r.agentTimeout = queryLimit
	}
	var err error
	if r.options, err = lockOptions(c); err != nil {
		return nil, err
	}
	if r.stopSignal, err = stopSignal(c); err != nil {
		return nil, err
	}
	switch {
	case c.Bool("leader") && r.options != lockclient.Options{}:
		return nil, usagef("--service, --priority, --preempt and --yield are for a named lock; leave them out, or give a name in place of --leader")
	case c.Bool("leader") && (c.IsSet("ttl") || c.IsSet("once")):
		return nil, usagef("--ttl and --once are for a named lock; leave them out, or give a name in place of --leader")
	case c.Bool("leader") && c.IsSet("overdue"):
		return nil, usagef("--overdue is for a named lock; leave it out, or give a name in place of --leader")
	case c.Bool("retry") && !c.IsSet("once"):
		return nil, usagef(`--retry needs --once, with the key of the run that failed; "muster locks NAME" lists the runs`)
	case c.Bool("restart") && c.IsSet("once"):
		return nil, usagef("--once never runs the command a second time; leave out --restart")
	case r.name != "" && r.pace.Grace > r.ttl/2:
		return nil, usagef("--grace %v is over half of --ttl %v, which leaves too little time to renew; give --ttl %v or more", r.pace.Grace, r.ttl, 2*r.pace.Grace)
	}
	if r.path, err = exec.LookPath(r.args[0]); err != nil {
		return nil, withCause(exitNeverStarted, causeCommand, fmt.Errorf("cannot run %.200q: %w", r.args[0], errors.Unwrap(err)))
	}
	return r, nil
}

func runUnderLock(c *cli.Context, agent *client.Client) error {
	r, err := newRunner(c, agent)
	if err != nil {
		return err
	}
	r.stderr = newQueuedStderr(c.App.ErrWriter, newNoteQueue())
	return r.stderr.finish(r.repeat())
}

// stopSignal reads --stop-signal in any of the forms that kill(1) takes.
func stopSignal(c *cli.Context) (syscall.Signal, error) {
	if !c.IsSet("stop-signal") {
		return syscall.SIGTERM, nil
	}
	given := strings.TrimSpace(c.String("stop-signal"))
	sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(given), "SIG"))
	if n, err := strconv.ParseUint(given, 10, 8); err == nil && unix.SignalName(syscall.Signal(n)) != "" {
		sig = syscall.Signal(n)
	}
	switch sig {
	case 0:
		return 0, usagef("--stop-signal %.80q is not a signal; give one such as TERM, INT or QUIT", given)
	case syscall.SIGSTOP, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT:
		return 0, usagef("--stop-signal %s is for pausing a process, not for ending it; give one such as TERM, INT or QUIT", given)
	}
	return sig, nil
}
