package supervise

import (
	"encoding/json"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/muster/muster/cmd/muster/internal/jsonlines"
)

// orders is the first line that the watcher reads. Each further line is a deadline.
//
// On macOS an upgrade can put a newer program in the place of the watcher, so these
// formats and the meaning of their times must stay as they are there.
type orders struct {
	// Command is the path and then the arguments. JSON would change a string that is not UTF-8.
	Command       [][]byte
	StopSignal    syscall.Signal
	Grace, Margin time.Duration
	Deadline      time.Time
	Will          []byte
	Cgroup        cgroup
	// These descriptors are inherited under whatever numbers they have, so that they
	// take the place of none that is meant for the command.
	Gate, Warning int
	Tripwire      [2]int
}

// report is one line from the watcher, with one field set.
type report struct {
	// The first has the gate's Group, or the Error that kept it from starting.
	Group group  `json:",omitzero"`
	Error string `json:",omitzero"`
	// Deadline acknowledges one.
	Deadline time.Time `json:",omitzero"`
	// Status is a stop of the command, or its exit.
	Status *syscall.WaitStatus `json:",omitzero"`
	// Empty is the last, and says that the watcher has no descendant left.
	Empty bool `json:",omitzero"`
}

// watcher is the supervisor's handle on the watcher process, and on what they share.
type watcher struct {
	pid int
	// control never fills: without acknowledgements the job ends within one deadline.
	control *os.File
	// reports is closed when the watcher dies, and nil once it is dismissed.
	reports  <-chan report
	gate     gateLink
	warning  *os.File
	tripwire tripwire
}

func startWatcher(job Job, cgroup cgroup) (w *watcher, err error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	var opened descriptors
	control, gate, warning, wire := opened.sockets(), opened.sockets(), opened.pipe(), opened.pipe()
	if opened.err == nil {
		_, opened.err = syscall.Write(warning[1], []byte{0})
	}
	if opened.err != nil {
		opened.close()
		return nil, opened.err
	}
	for _, own := range []int{control[0], gate[0], warning[1]} {
		syscall.CloseOnExec(own)
	}
	// The watcher stays in this session. Were the command's parent in another, the
	// kernel would take the command's group for orphaned, and deny it job control.
	pid, err := syscall.ForkExec(self, []string{os.Args[0], watcherRole, strconv.Itoa(control[1])}, inNewGroup(job.Env))
	if err != nil {
		opened.close()
		return nil, err
	}
	(&descriptors{all: []int{control[1], gate[1], warning[1]}}).close()
	w = &watcher{
		pid: pid, control: inherit(control[0]), gate: gateLink{socket: inherit(gate[0])},
		warning: inherit(warning[0]), tripwire: tripwire{inherit(wire[0]), inherit(wire[1])},
	}
	w.reports = jsonlines.Read[report](json.NewDecoder(w.control))
	o := orders{
		StopSignal: job.StopSignal, Grace: job.Grace, Margin: job.Margin, Deadline: job.Deadline, Will: job.Will,
		Cgroup: cgroup, Gate: gate[1], Warning: warning[0], Tripwire: wire,
	}
	for _, word := range append([]string{job.Path}, job.Args...) {
		o.Command = append(o.Command, []byte(word))
	}
	_ = json.NewEncoder(w.control).Encode(o) // reports tells of its death.
	return w, nil
}

func (w *watcher) offer(deadline time.Time) {
	_ = json.NewEncoder(w.control).Encode(deadline) // reports tells of its death.
}

func (w *watcher) dismissed() bool { return w.reports == nil }

// dismiss kills the watcher, which works on a frozen one too.
func (w *watcher) dismiss() {
	if w.dismissed() {
		return
	}
	_ = syscall.Kill(w.pid, syscall.SIGKILL) // It may be dead already.
	for range w.reports {
	}
	_, _, _ = wait(w.pid, 0) // It is this process's child, and its status is of no use.
	w.reports = nil
}

func (w *watcher) close() {
	w.dismiss()
	for _, f := range []*os.File{w.control, w.gate.socket, w.warning, w.tripwire[0], w.tripwire[1]} {
		f.Close()
	}
}
