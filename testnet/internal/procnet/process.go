package procnet

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// Command describes a process to start.
type Command struct {
	// Args starts with the program, which is looked up on PATH.
	Args []string
	// Env is added to this program's environment, less its MUSTER_ variables:
	// those are meant for the user's real agent.
	Env []string
	// Dir is the working directory. Empty means this program's.
	Dir string
	// Stdin is empty when nil.
	Stdin *os.File
	// Stdout and Stderr are discarded when nil. One writer given as both gets
	// one Write at a time.
	Stdout, Stderr io.Writer
}

// Process is a started command. It leads a process group, and every signal
// goes to the whole group. Signalling an ended process is not an error.
type Process struct {
	keeper *keeperClient
	id     int
	pid    int

	done chan struct{}
	code int
}

// outputGrace bounds the wait for output that a process's children hold open.
const outputGrace = 2 * time.Second

// Start runs a command on the host. To restart one, start it again.
func (h *Host) Start(c Command) (*Process, error) {
	req, err := c.request(h.index)
	if err != nil {
		return nil, err
	}
	var streams stdio
	defer streams.close()
	if err := streams.open(c); err != nil {
		return nil, err
	}
	started, err := h.net.keeper.start(req, streams.files)
	if err != nil {
		return nil, fmt.Errorf("start %q on %q: %w", c.Args[0], h.name, err)
	}
	p := &Process{keeper: h.net.keeper, id: started.ID, pid: started.Pid, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		if err := p.keeper.call("Wait", p.id, &p.code); err != nil {
			p.code = 128 + int(syscall.SIGKILL) // The network was closed.
		}
		streams.drain()
	}()
	return p, nil
}

func (c Command) request(host int) (startRequest, error) {
	if len(c.Args) == 0 {
		return startRequest{}, errors.New("the command is empty")
	}
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return startRequest{}, err
	}
	program := c.Args[0]
	if filepath.Base(program) != program && !filepath.IsAbs(program) {
		program = filepath.Join(dir, program)
	}
	if program, err = exec.LookPath(program); err != nil {
		return startRequest{}, err
	}
	// Environ keeps the last value of a repeated name.
	env := (&exec.Cmd{Env: append(inheritedEnv(), c.Env...)}).Environ()
	return startRequest{Host: host, Path: program, Args: c.Args, Env: env, Dir: dir}, nil
}

// Pid is the process's ID.
func (p *Process) Pid() int { return p.pid }

// Done is closed once the process has ended and its output has been written.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns the exit status, or 128 plus the signal that ended the process.
func (p *Process) Wait() int {
	<-p.done
	return p.code
}

// Signal sends a signal and returns at once.
func (p *Process) Signal(sig syscall.Signal) error {
	return p.keeper.call("Signal", signalRequest{p.id, sig}, nil)
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() error {
	if err := p.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	<-p.done
	return nil
}

// Stop sends SIGTERM, thaws the process, and waits for it to end. After grace
// it kills the process and returns an error.
func (p *Process) Stop(grace time.Duration) error {
	if err := errors.Join(p.Signal(syscall.SIGTERM), p.Thaw()); err != nil {
		return err
	}
	select {
	case <-p.done:
		return nil
	case <-time.After(grace):
		return errors.Join(fmt.Errorf("process %d was still running %s after SIGTERM", p.pid, grace), p.Kill())
	}
}

// Freeze sends SIGSTOP and returns once the process has stopped running.
func (p *Process) Freeze() error { return p.keeper.call("Freeze", p.id, nil) }

// Thaw lets a frozen process run again.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }

// stdio turns a command's streams into three files for the keeper.
type stdio struct {
	files  [3]*os.File
	opened []*os.File
	copies sync.WaitGroup
}

func (s *stdio) open(c Command) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	s.opened = append(s.opened, null)
	s.files = [3]*os.File{null, null, null}
	if c.Stdin != nil {
		s.files[0] = c.Stdin
	}
	if err := s.output(1, c.Stdout); err != nil {
		return err
	}
	if c.Stderr == c.Stdout {
		s.files[2] = s.files[1]
		return nil
	}
	return s.output(2, c.Stderr)
}

func (s *stdio) output(fd int, w io.Writer) error {
	if w == nil {
		return nil
	}
	if f, ok := w.(*os.File); ok {
		s.files[fd] = f
		return nil
	}
	r, f, err := os.Pipe()
	if err != nil {
		return err
	}
	s.files[fd] = f
	s.opened = append(s.opened, f)
	s.copies.Go(func() {
		defer r.Close()
		_, _ = io.Copy(w, r) // When w fails, the process sees a broken pipe.
	})
	return nil
}

func (s *stdio) close() {
	for _, f := range s.opened {
		f.Close()
	}
}

func (s *stdio) drain() {
	drained := make(chan struct{})
	go func() {
		s.copies.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(outputGrace):
	}
}
