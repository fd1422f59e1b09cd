package handler

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	// maxOutput is how much of the end of a handler's output is kept, as in Serf.
	maxOutput = 8 << 10
	// maxLogged is how much of that the log shows of a failure.
	maxLogged = 512
	// pipeGrace ends the wait for output from a child that outlives its handler.
	pipeGrace = 100 * time.Millisecond
)

// invoke runs one handler, and logs a failure. When ctx ends or time runs out
// it kills the handler's process group. What a finished handler leaves running
// is left alone, since starting a service is a common thing for one to do.
func (r *Runner) invoke(ctx context.Context, h Handler, ev event) (output []byte, ok bool) {
	limited, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
	defer cancel()
	var out tail
	cmd := exec.CommandContext(limited, "/bin/sh", "-c", h.command)
	cmd.Env = append(os.Environ(), ev.environment(r.cfg.Self, r.cfg.Tags())...)
	cmd.Env = append(cmd.Env, "MUSTER_SOCKET="+r.cfg.Socket)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(ev.input()), &out, &out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = pipeGrace
	err := cmd.Run()

	log := r.cfg.Log.With("event", string(ev.kind), "command", h.command, "output", string(bytes.TrimSpace(out.last(maxLogged))))
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		log.Debug("handler ran")
		return out, true
	case ctx.Err() != nil:
		log.Warn("handler cut short, since the agent is stopping or the leadership that it was for is over")
	case limited.Err() != nil:
		log.Warn("handler killed; make it quicker, or raise --handler-timeout", "after", r.cfg.Timeout)
	default:
		log.Warn("handler failed", "err", err)
	}
	return nil, false
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...).last(maxOutput)
	return len(p), nil
}

func (t tail) last(n int) tail { return t[max(0, len(t)-n):] }
