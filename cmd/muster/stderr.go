package main

import (
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/muster/muster/internal/logqueue"
)

// queuedStderr is the standard error of a command that has work to keep doing,
// whether or not anybody reads what it says.
type queuedStderr struct {
	to    io.Writer
	queue *logqueue.Queue
}

// newQueuedStderr also keeps a reader that goes away from killing the process.
// It catches SIGPIPE, since children would inherit a signal that is ignored.
func newQueuedStderr(to io.Writer, queue *logqueue.Queue) queuedStderr {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return queuedStderr{to, queue}
}

// newNoteQueue is for a few notes to a person, who needs no count of the lost ones.
func newNoteQueue() *logqueue.Queue { return logqueue.New(func(uint64) error { return nil }) }

// note writes a line as the function note does, but never waits.
func (s queuedStderr) note(format string, args ...any) {
	s.queue.Add(func() error {
		note(s.to, format, args...)
		return nil
	})
}

// finish writes the command's error and what still waits, as far as the reader
// allows. It returns only the exit status, because main would wait for ever to
// write the error to a full pipe.
func (s queuedStderr) finish(err error) error {
	status := statusOf(err)
	if status.err != nil {
		s.note("%v", status.err)
	}
	s.queue.Flush()
	return exitStatus{code: status.code}
}
