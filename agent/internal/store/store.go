// Package store keeps an agent's state in its data directory, in one bbolt file.
//
// The file has two buckets. "data" holds the agent's keys. "meta" holds the
// format version and a checksum of all of "data", which bbolt does not keep.
package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"
)

// FileName is the name of the state file in the data directory.
const FileName = "state.db"

// Store implements host.Disk.
type Store struct {
	path string
	dir  *os.File // Holds the lock.

	mu     sync.Mutex
	db     *bbolt.DB // Nil until a new member's first Save.
	closed bool
}

// Open locks dir, which it makes if need be, and checks the state there. It
// writes no file, so a start that fails later on has changed nothing.
func Open(dir string) (*Store, error) {
	locked, err := lockDir(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{path: filepath.Join(dir, FileName), dir: locked}
	// Lstat, because a link to a volume that is not mounted is no new member.
	if _, err := os.Lstat(s.path); errors.Is(err, os.ErrNotExist) {
		return s, nil
	}
	if s.db, err = openChecked(s.path); err != nil {
		locked.Close()
		return nil, s.explain(err)
	}
	return s, nil
}

func lockDir(dir string) (*os.File, error) {
	unusable := func(err error) error {
		return fmt.Errorf("cannot use the data directory %s: %w; give --data-dir a directory that this user can write to", dir, err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, unusable(err)
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return nil, unusable(err)
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, unusable(err)
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("the data directory %s is locked by another agent; stop that one, or give this one its own --data-dir", dir)
		}
		return nil, unusable(err)
	}
	return f, nil
}

func openBolt(path string) (*bbolt.DB, error) {
	// The shortest timeout there is: zero would wait for a lock for ever.
	return bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Nanosecond, PageSize: pageSize, NoStatistics: true})
}

func openChecked(path string) (*bbolt.DB, error) {
	if err := checkPages(path); err != nil {
		return nil, err
	}
	db, err := openBolt(path)
	if err != nil {
		return nil, err
	}
	if err := db.View(checkContents); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// explain adds the way out to an error from opening the file.
func (s *Store) explain(err error) error {
	var newer newerFormat
	switch {
	case errors.As(err, &newer):
		return fmt.Errorf("%s has format %d, from a newer muster, and this one reads format %d; run the newer release again", s.path, uint32(newer), format)
	case errors.As(err, new(damage)):
		// Not from a backup: an old copy would forget the votes cast since.
		return fmt.Errorf("%s is damaged (%w); move it aside and start with --join, to come back as a new member", s.path, err)
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s is locked by another program; stop that program first", s.path)
	}
	return fmt.Errorf("cannot open the state file: %w; check its owner and its disk, or give another --data-dir", err)
}

// Load returns every stored key.
func (s *Store) Load() (map[string][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, os.ErrClosed
	}
	all := map[string][]byte{}
	if s.db == nil {
		return all, nil
	}
	err := s.db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket(dataBucket).ForEach(func(k, v []byte) error {
			all[string(k)] = bytes.Clone(v)
			return nil
		})
	})
	return all, err
}

// Save applies all of the changes or none, and returns once they are synced.
// A nil value deletes its key.
func (s *Store) Save(changes map[string][]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	switch {
	case s.closed:
		return os.ErrClosed
	case len(changes) == 0:
		return nil
	case s.db == nil:
		err = s.create()
	}
	if err == nil {
		err = s.db.Update(func(tx *bbolt.Tx) error { return apply(tx, changes) })
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w; check that its disk works and has room", s.path, err)
	}
	return nil
}

// create builds the file under another name, so that the real name never
// refers to half a file.
func (s *Store) create() error {
	draft := s.path + ".new"
	if err := os.Remove(draft); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	defer os.Remove(draft)
	db, err := openBolt(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(db.Update(initialize), db.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, s.path); err != nil {
		return err
	}
	if err := s.dir.Sync(); err != nil {
		return err
	}
	// The data directory may be new too. Its parent need not be readable.
	if parent, err := os.Open(filepath.Join(s.dir.Name(), "..")); err == nil {
		_ = parent.Sync()
		parent.Close()
	}
	s.db, err = openBolt(s.path)
	return err
}

// Close releases the file and the lock.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	var err error
	if s.db != nil {
		err = s.db.Close()
	}
	return errors.Join(err, s.dir.Close())
}
