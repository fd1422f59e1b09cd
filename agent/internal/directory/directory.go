// Package directory keeps a JSON file of the cluster for programs that only
// read configuration.
package directory

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/agent/internal/draft"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
)

const (
	// writeGap makes a burst of changes into a few writes.
	writeGap   = 50 * time.Millisecond
	retryAfter = time.Second
)

// File is a directory file. Only Changed may be called while Run runs.
type File struct {
	path    string
	dirty   chan struct{}
	written []byte
}

// Open checks that path can be written, and that doing so would destroy nothing.
func Open(path string) (*File, error) {
	f := &File{path: path, dirty: make(chan struct{}, 1)}
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a plain file")
	default:
		if f.written, err = os.ReadFile(path); err != nil {
			return nil, err
		}
		var old api.Directory
		if len(bytes.TrimSpace(f.written)) > 0 && (json.Unmarshal(f.written, &old) != nil || old.Self == "" || old.Voters == nil) {
			return nil, errors.New("it holds something else, which would be lost")
		}
	}
	if err := f.writeDraft(nil); err != nil {
		return nil, err
	}
	return f, os.Remove(f.draft())
}

// Changed has Run look at the cluster again. It never waits.
func (f *File) Changed() {
	select {
	case f.dirty <- struct{}{}:
	default:
	}
}

// Run writes what current returns after each change, and once more when ctx ends.
func (f *File) Run(ctx context.Context, current func() api.Directory, log *slog.Logger) {
	failing := false
	for ctx.Err() == nil {
		select {
		case <-f.dirty:
		case <-ctx.Done():
			continue
		}
		err, pause := f.write(current()), writeGap
		if err != nil {
			pause = retryAfter
			f.Changed()
		}
		if err != nil && !failing {
			log.Error("cannot write the directory file, so it is out of date until a retry succeeds", "err", err)
		} else if err == nil && failing {
			log.Info("the directory file is up to date again")
		}
		failing = err != nil
		_ = sleep.For(ctx, pause)
	}
	last := current()
	if last.Leader != nil && *last.Leader == last.Self { // The file outlasts the lease.
		last.Leader, last.Token = nil, 0
		for i, m := range last.Members {
			if m.Role == api.RoleLeader {
				last.Members[i].Role = api.RoleVoter
			}
		}
	}
	if err := f.write(last); err != nil {
		log.Error("cannot write the directory file", "err", err)
	}
}

func (f *File) write(d api.Directory) error {
	data, err := json.MarshalIndent(d, "", "  ")
	if data = append(data, '\n'); err != nil || bytes.Equal(data, f.written) {
		return err
	}
	if err = f.writeDraft(data); err == nil {
		err = os.Rename(f.draft(), f.path)
	}
	if err != nil {
		_ = os.Remove(f.draft()) // Else the next attempt does.
		return err
	}
	f.written = data
	return nil
}

// draft has a fixed name, so that crashes leave one behind at most.
func (f *File) draft() string {
	return filepath.Join(filepath.Dir(f.path), "."+filepath.Base(f.path)+".new")
}

func (f *File) writeDraft(data []byte) error { return draft.Write(f.draft(), data, 0o644) }
