package procnet

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

// child is a process that the keeper started.
type child struct {
	pid    int
	code   int
	ended  chan struct{}
	frozen bool
	// freezing is closed when a pending SIGSTOP has taken effect or been undone.
	freezing chan struct{}
}

func (c *child) settle() {
	if c.freezing != nil {
		close(c.freezing)
		c.freezing = nil
	}
}

func (k *keeper) Start(r startRequest, reply *startReply) error {
	return k.do(func() error {
		fds, err := k.receiveFiles()
		if err != nil {
			return err
		}
		attr := &syscall.ProcAttr{Dir: r.Dir, Env: r.Env, Sys: childAttr()}
		for _, fd := range fds {
			defer syscall.Close(fd)
			attr.Files = append(attr.Files, uintptr(fd))
		}
		c := &child{ended: make(chan struct{})}
		fork := func() (err error) {
			c.pid, err = syscall.ForkExec(r.Path, r.Args, attr)
			return err
		}
		if k.router != nil {
			err = k.router.inside(r.Host, fork)
		} else {
			err = fork()
		}
		if err != nil {
			return err
		}
		*reply = startReply{ID: len(k.children), Pid: c.pid}
		k.children = append(k.children, c)
		k.running[c.pid] = c
		return nil
	})
}

func (k *keeper) receiveFiles() ([]int, error) {
	oob := make([]byte, syscall.CmsgSpace(3*4))
	_, n, _, _, err := k.files.ReadMsgUnix(make([]byte, 1), oob)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(oob[:n])
	if err != nil {
		return nil, err
	}
	if len(messages) != 1 {
		return nil, errors.New("too many open files: raise ulimit -n")
	}
	return syscall.ParseUnixRights(&messages[0])
}

func (k *keeper) Wait(id int, code *int) error {
	var c *child
	_ = k.do(func() error { c = k.children[id]; return nil })
	<-c.ended
	*code = c.code
	return nil
}

func (k *keeper) Signal(r signalRequest, _ *bool) error {
	return k.do(func() error { return k.signal(k.children[r.ID], r.Signal) })
}

func (k *keeper) Freeze(id int, _ *bool) error {
	var settled chan struct{}
	err := k.do(func() error {
		c := k.children[id]
		if k.running[c.pid] != c || c.frozen {
			return nil
		}
		if c.freezing == nil {
			c.freezing = make(chan struct{})
		}
		settled = c.freezing
		return k.signal(c, syscall.SIGSTOP)
	})
	if err == nil && settled != nil {
		<-settled
	}
	return err
}

func (k *keeper) signal(c *child, sig syscall.Signal) error {
	if k.running[c.pid] != c {
		return nil // Its ID may be another process's by now.
	}
	if sig == syscall.SIGCONT {
		c.frozen = false
		c.settle()
	}
	// macOS answers EPERM for a group that holds only a zombie.
	if err := syscall.Kill(-c.pid, sig); err != nil && err != syscall.ESRCH && err != syscall.EPERM {
		return fmt.Errorf("signal process %d: %w", c.pid, err)
	}
	return nil
}

// reap collects every change among the children, adopted ones included, and
// says whether any child is left.
func (k *keeper) reap() bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		if err == syscall.EINTR {
			continue
		}
		if err != nil || pid == 0 {
			return err == nil
		}
		c := k.running[pid]
		if c == nil {
			continue
		}
		c.settle()
		switch {
		case status.Exited():
			c.code = status.ExitStatus()
		case status.Signaled():
			c.code = 128 + int(status.Signal())
		default:
			c.frozen = true
			continue
		}
		delete(k.running, pid)
		close(c.ended)
	}
}

// killAll goes on until no child is left, since each death may hand the keeper
// new orphans.
func (k *keeper) killAll() error {
	for deadline := time.Now().Add(10 * time.Second); k.reap(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("processes %v outlived SIGKILL", ownChildren())
		}
		for pid := range k.running {
			_ = syscall.Kill(-pid, syscall.SIGKILL)
		}
		for _, pid := range ownChildren() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return nil
}
