package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/procnet"
)

// guarded is the command under a lock. The kernel's own lock on the file $0
// lasts for as long as the shell or its child does, so it tells exactly whether
// an earlier command still runs. Both outlive SIGTERM.
const guarded = `trap '' TERM; exec 9>"$0"; flock -n 9; busy=$?; sleep 86400 >&- 2>&- & echo "started $$ $busy"; wait`

// holder is "muster run" or "etcdctl lock", with its command.
type holder struct {
	*procnet.Process
	lock  string
	start atomic.Pointer[commandStart]
}

type commandStart struct {
	at    time.Time
	shell int
	// busy is flock's exit status: 0 if no other command ran.
	busy int
}

func (h *holder) Write(line []byte) (int, error) {
	s := commandStart{at: time.Now()}
	if _, err := fmt.Sscanf(string(line), "started %d %d", &s.shell, &s.busy); err == nil {
		h.start.Store(&s)
	}
	return len(line), nil
}

func (h *holder) exited() bool {
	select {
	case <-h.Done():
		return true
	default:
		return false
	}
}

// watcher finds the child of "muster run" that is not the command.
func (h *holder) watcher() (int, error) {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status") // The pattern is sound.
	for _, path := range statuses {
		status, _ := os.ReadFile(path) // Processes come and go.
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		if pid != h.start.Load().shell && bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", h.Pid())) {
			return pid, nil
		}
	}
	return 0, errors.New("muster run has no watcher")
}

// contest is a number of locks, each with a holder and a waiter.
type contest struct{ holders, waiters []*holder }

func (j *job) startHolder(member int, lock string, ttl time.Duration) (h *holder, err error) {
	host := j.Hosts[member]
	args := []string{j.bench.Muster, "run", "--socket", host.Socket(), "--ttl", ttl.String()}
	if j.system == etcd {
		args = []string{j.bench.etcdctl(), "--endpoints", host.Port(1).String(), "lock", "--ttl", fmt.Sprint(ttl.Seconds())}
	}
	h = &holder{lock: lock}
	h.Process, err = host.Start(procnet.Command{Args: append(args, lock, "--", "sh", "-c", guarded, filepath.Join(j.Net.Dir(), lock)), Stdout: h})
	return h, err
}

func (b *bench) etcdctl() string { return filepath.Join(filepath.Dir(b.Etcd), "etcdctl") }

// contend has programs on one member hold n new locks, and programs on another
// wait for them. It then calls fault, and ends them all.
func (j *job) contend(ctx context.Context, n, holding, waiting int, ttl time.Duration, fault func(contest) error) error {
	var c contest
	// The waiters are killed first, or they would get the locks.
	defer func() {
		for _, h := range append(c.waiters, c.holders...) {
			_ = h.Kill() // Closing the network ends whatever is left.
		}
	}()
	for range n {
		h, err := j.startHolder(holding, fmt.Sprint("lock", time.Now().UnixNano()), ttl)
		if err != nil {
			return err
		}
		c.holders = append(c.holders, h)
		if err := j.awaitStart(ctx, h); err != nil {
			return err
		}
		w, err := j.startHolder(waiting, h.lock, ttl)
		if err != nil {
			return err
		}
		c.waiters = append(c.waiters, w)
	}
	// The waiters need time to join the queues, and etcdctl does not say when it has.
	if err := sleep.For(ctx, 500*time.Millisecond); err != nil {
		return err
	}
	for i, h := range c.holders {
		if h.exited() || c.waiters[i].start.Load() != nil {
			return errors.New("a lock was lost before the fault; is the machine busy?")
		}
	}
	return fault(c)
}

func (j *job) awaitStart(ctx context.Context, all ...*holder) error {
	for _, h := range all {
		if err := j.Poll(ctx, func() bool { return h.start.Load() != nil || h.exited() }); err != nil {
			return fmt.Errorf("waited for a command to start: %w", err)
		}
		if h.start.Load() == nil {
			return fmt.Errorf("the wrapper exited with status %d before its command started", h.Wait())
		}
	}
	return nil
}

// signal reaches one process of each holder, and not its whole group.
func (c contest) signal(sig syscall.Signal, watcher bool) (err error) {
	for _, h := range c.holders {
		pid := h.Pid()
		if watcher {
			if pid, err = h.watcher(); err != nil {
				return err
			}
		}
		if err := syscall.Kill(pid, sig); err != nil {
			return err
		}
	}
	return nil
}
