package vip

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster/muster/cmd/muster/internal/jsonlines"
	"github.com/muster/muster/internal/clock"
)

// watcherRole is the only argument of a watcher process.
const watcherRole = "vip-watcher"

// order is one line of the watcher's standard input. The watcher confirms it by
// repeating RemoveAt on its standard output.
type order struct {
	Entries  []entry
	RemoveAt time.Time
	Will     []byte
}

// watcher is the handle on a watcher process, which serves one grant.
type watcher struct {
	process *exec.Cmd
	// The pipe never fills: without confirmations the grant is given up within a TTL.
	input *json.Encoder
	// confirmed is closed when the watcher dies.
	confirmed <-chan time.Time
}

func startWatcher() (*watcher, error) {
	// The path names this very program, even after an upgrade has replaced its file.
	// A session of its own is out of reach of a terminal's Ctrl-Z.
	process := &exec.Cmd{Path: "/proc/self/exe", Args: []string{os.Args[0], watcherRole}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	in, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := process.Start(); err != nil {
		return nil, fmt.Errorf("start the watcher process: %w", err)
	}
	return &watcher{process: process, input: json.NewEncoder(in), confirmed: jsonlines.Read[time.Time](json.NewDecoder(out))}, nil
}

func (w *watcher) send(o order) {
	_ = w.input.Encode(o) // confirmed tells of its death.
}

// dismiss kills the watcher, which works on a frozen one too.
func (w *watcher) dismiss() {
	_ = w.process.Process.Kill() // It may be dead already.
	for range w.confirmed {
	}
	_ = w.process.Wait()
}

// Helper runs the watcher and reports true, if args say that this process is one.
// If the process that started it dies, it removes the addresses, and then calls
// heir with the grant's Will.
func Helper(args []string, heir func(will []byte)) bool {
	if len(args) != 1 || args[0] != watcherRole {
		return false
	}
	// A service manager signals every process of a unit. SIGPIPE would come of
	// answering a process that has died.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE, syscall.SIGTSTP)
	orders, output := jsonlines.Read[order](json.NewDecoder(os.Stdin)), json.NewEncoder(os.Stdout)
	current, alive := <-orders
	if !alive {
		return true
	}
	_ = output.Encode(current.RemoveAt) // The input tells of the other's death.
	for expired := false; alive; {
		nap := clock.Nap(current.RemoveAt.Sub(now()))
		if expired = expired || nap <= 0; expired {
			// Again and again, since the other process may have frozen just before it
			// added an address, and may wake for just long enough to do it.
			_ = remove(current.Entries)
			nap = clock.MaxNap
		}
		var next order
		select {
		case <-time.After(nap):
		case next, alive = <-orders:
			if alive && !expired {
				current = next
				_ = output.Encode(current.RemoveAt)
			}
		}
	}
	if remove(current.Entries) == nil {
		heir(current.Will)
	}
	return true
}
