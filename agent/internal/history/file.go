package history

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/muster/muster/internal/sleep"
)

const (
	// MaxFileBytes is more than a full log takes, whatever its texts.
	MaxFileBytes = 3 << 20
	// A change reaches every member at once, and is often followed by an election. So a
	// write waits for one to two minGaps, which keeps it out of that election's way.
	minGap = 2 * time.Second
	// The file is written whole, so the gap also grows with its size.
	bytesPerSecond = 16 << 10
	// lastWriteTimeout is how long the history may delay the agent's exit.
	lastWriteTimeout = time.Second
)

// header is the file's first line. Each of the others is an Entry.
type header struct {
	// Owner tells a new member from the one that had the data directory before.
	Owner uint64 `json:"owner,string"`
}

// File keeps a Log on the disk.
type File struct {
	Log *Log
	// Owner is the local member's ID.
	Owner uint64
	// Write replaces the file. It may block.
	Write func(data []byte) error
	// DiskFaulty reports whether the log has been told that the whole disk is in trouble.
	DiskFaulty func() bool
	Logger     *slog.Logger
}

// Restore adds all that can be read of a saved file, which is nil if there was none.
func (f File) Restore(data []byte) {
	damaged := data != nil && len(data) == 0
	for line := range bytes.Lines(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		var read struct {
			header
			Entry
		}
		switch err := json.Unmarshal(line, &read); {
		case len(bytes.TrimSpace(line)) == 0, err == nil && read.Owner == f.Owner:
		case err == nil && read.Owner != 0:
			return
		case err != nil || read.Time.IsZero() || len(read.Status)+len(read.Cause) > maxReason:
			damaged = true
		case room[read.shelf()] > 0: // Any other is from a later release.
			f.Log.keep(read.Entry)
		}
	}
	if damaged {
		f.Logger.Warn("the history file is damaged or cannot be read, so part of the history is lost; nothing else depends on it, and it will be written anew")
		f.Log.markUnsaved()
	}
}

func (f File) encode() []byte {
	var data bytes.Buffer
	enc := json.NewEncoder(&data)
	enc.SetEscapeHTML(false) // That would take six bytes for one.
	_ = enc.Encode(header{f.Owner})
	for _, e := range f.Log.Entries() {
		_ = enc.Encode(e) // It fails only for a year beyond 9999, and then writes nothing.
	}
	return data.Bytes()
}

// Run saves after each change. When ctx ends it calls last, which may add a final entry,
// and saves once more. It does not wait long for that: a disk that hangs on a write of the
// history must not turn a clean stop into an error. So a call of Write may outlast Run.
func (f File) Run(ctx context.Context, last func()) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f.saveChanges(ctx)
		last()
		_ = f.Write(f.encode()) // At worst the next run remembers a little less.
	}()
	<-ctx.Done()
	select {
	case <-done:
	case <-time.After(lastWriteTimeout):
	}
	return nil
}

func (f File) saveChanges(ctx context.Context) {
	for size, failures := 0, 0; ; {
		select {
		case <-f.Log.unsaved:
		case <-ctx.Done():
			return
		}
		if sleep.For(ctx, minGap+rand.N(minGap)+time.Duration(size)*time.Second/bytesPerSecond) != nil {
			return
		}
		select {
		case <-f.Log.unsaved: // This write has those changes too.
		default:
		}
		data := f.encode()
		size = len(data)
		err := f.Write(data)
		if err == nil {
			failures = 0
			continue
		}
		f.Log.markUnsaved()
		// By the second failure, a fault of the whole disk has had its own line.
		if failures++; failures == 2 && !f.DiskFaulty() {
			f.Logger.Warn("cannot save the history, so a restart would lose its latest part; it tries again by itself", "why", err)
		}
	}
}
