// Package store keeps an agent's state in its data directory, in one bbolt file.
//
// The file has two buckets. "data" holds the agent's keys. "meta" holds the
// format version and a checksum of all of "data", which bbolt does not keep.
//
// From the save of Format2Key on, saves go to a journal beside that file, and "meta"
// also says how much of the journal the file includes.
package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/statemachine"
)

// FileName is the name of the state file in the data directory.
const FileName = "state.db"

// Format2Key is the key whose first save raises the directory to format 2, for good.
// Saves are then quicker, and a release that knows only format 1 refuses it.
const Format2Key = "leader/" + statemachine.MarkKey

// database is the state file. Tests put faults in its place.
type database interface {
	View(func(*bbolt.Tx) error) error
	Update(func(*bbolt.Tx) error) error
	Sync() error
	Close() error
}

// Store implements host.Disk.
type Store struct {
	path        string
	dir         *os.File // Holds the lock.
	journalSize int64
	// closed is set with mu held. Beside reads it without, so as not to wait for a save.
	closed atomic.Bool

	mu      sync.Mutex
	db      database // Nil until a new member's first Save.
	journal *journal // Nil in format 1.
	// offered is the journal of a change to format 2 that has failed.
	offered *ring
}

// Open locks dir, which it makes if need be, and checks the state there. It
// writes no file, so a start that fails later on has changed nothing.
func Open(dir string) (*Store, error) { return openSized(dir, journalSize) }

func openSized(dir string, journalSize int64) (*Store, error) {
	locked, err := lockDir(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{path: filepath.Join(dir, FileName), dir: locked, journalSize: journalSize}
	// Lstat, because a link to a volume that is not mounted is no new member.
	if _, err := os.Lstat(s.path); errors.Is(err, os.ErrNotExist) {
		return s, nil
	}
	if s.db, err = openChecked(s.path); err != nil {
		locked.Close()
		return nil, s.explain(err)
	}
	if s.journal, err = openJournal(s.db, s.journalPath(), journalSize); err != nil {
		s.Close()
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *Store) journalPath() string { return filepath.Join(filepath.Dir(s.path), journalName) }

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
		return fmt.Errorf("%s has format %d, from a newer muster, and this one reads up to format %d; run the newer release again", s.path, uint32(newer), journalFormat)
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
	if s.closed.Load() {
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
	if s.journal != nil {
		s.journal.overlay(all)
	}
	return all, err
}

// Save applies all of the changes or none, and returns once they are synced.
// A nil value deletes its key. After an error, a restart may find all or none.
func (s *Store) Save(changes map[string][]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	switch {
	case s.closed.Load():
		return os.ErrClosed
	case len(changes) == 0:
		return nil
	case s.db == nil:
		err = s.create()
	}
	if err == nil {
		err = s.write(changes)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w; check that its disk works and has room", s.path, err)
	}
	return nil
}

func (s *Store) write(changes map[string][]byte) error {
	switch {
	case s.journal != nil:
		return s.journal.save(changes)
	case changes[Format2Key] != nil:
		return s.raiseFormat(changes)
	}
	return s.db.Update(func(tx *bbolt.Tx) error { return apply(tx, changes) })
}

// raiseFormat makes the journal, and then names it in the commit of the changes. Until
// then any journal is ignored, be it half made or a former member's.
func (s *Store) raiseFormat(changes map[string][]byte) (err error) {
	// A commit that failed may have happened all the same, so its journal must stay.
	if s.offered == nil {
		if s.offered, err = createRing(s.journalPath(), s.journalSize); err != nil {
			return err
		}
	}
	if err := s.dir.Sync(); err != nil {
		return err
	}
	first := s.offered.last
	if err := s.db.Update(func(tx *bbolt.Tx) error { return fold(tx, changes, first) }); err != nil {
		return err
	}
	s.journal, s.offered = &journal{db: s.db, ring: s.offered, folded: first, pending: map[string][]byte{}}, nil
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
	if db, err = openBolt(s.path); err == nil {
		s.db = db
	}
	return err
}

// Close folds the journal into the state file, and releases the files and the lock.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return nil
	}
	s.closed.Store(true)
	var err error
	if s.journal != nil {
		err = s.journal.close()
	}
	if s.offered != nil {
		err = s.offered.file.Close()
	}
	if s.db != nil {
		err = errors.Join(err, s.db.Close())
	}
	return errors.Join(err, s.dir.Close())
}
