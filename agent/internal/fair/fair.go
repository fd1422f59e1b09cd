// Package fair keeps long answers from holding up the agent's two loops.
//
// Go lets a goroutine run for 10 ms at a time, and a write to a client that keeps up never
// blocks. Behind a hundred large lists, the election's loop would wait for longer than a lease.
package fair

import (
	"io"
	"runtime"
)

// turnBytes is how much one goroutine writes before it lets the others run.
const turnBytes = 6 << 10

// Writer is for one answer.
type Writer struct {
	to   io.Writer
	sent int // In this turn.
}

// NewWriter returns a Writer that passes everything on to w at once.
func NewWriter(w io.Writer) *Writer { return &Writer{to: w} }

func (w *Writer) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	if w.sent += n; w.sent >= turnBytes {
		w.sent = 0
		runtime.Gosched()
	}
	return n, err
}
