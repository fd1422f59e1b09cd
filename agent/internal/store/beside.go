package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/muster/muster/agent/internal/draft"
)

// Beside is a Store that keeps some keys in files of their own. It implements
// host.Disk. Each of those keys must be saved alone, and by one goroutine.
type Beside struct {
	*Store
	// Files maps a key to the name of its file.
	Files map[string]string
	// OfHost lists those keys that describe the host, whichever member runs on it.
	OfHost []string
	// Expendable has the size limits of those keys that are not worth a failed start. One
	// whose file is too large or cannot be read is loaded as empty.
	Expendable map[string]int64
}

func (b Beside) file(name string) string { return filepath.Join(filepath.Dir(b.path), name) }

// Load returns every stored key. Without a state file this is a new member, and
// any files but OfHost are a former member's.
func (b Beside) Load() (map[string][]byte, error) {
	stored, err := b.Store.Load()
	if err != nil {
		return nil, err
	}
	isNew := len(stored) == 0
	if isNew {
		stored = map[string][]byte{}
	}
	for key, name := range b.Files {
		if isNew && !slices.Contains(b.OfHost, key) {
			continue
		}
		if limit, ok := b.Expendable[key]; ok {
			if value, exists := readExpendable(b.file(name), limit); exists {
				stored[key] = value
			}
			continue
		}
		value, err := os.ReadFile(b.file(name))
		if err == nil {
			stored[key] = value
		} else if !errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("%w; make it readable for this user, or delete it", err)
		}
	}
	return stored, nil
}

func readExpendable(path string, limit int64) (value []byte, exists bool) {
	info, err := os.Stat(path)
	if err == nil && info.Mode().IsRegular() && info.Size() <= limit {
		if value, err = os.ReadFile(path); err == nil {
			return value, true
		}
	}
	return []byte{}, !errors.Is(err, os.ErrNotExist)
}

// Save returns once the changes are synced. A nil value deletes its key.
func (b Beside) Save(changes map[string][]byte) error {
	for key, name := range b.Files {
		value, changed := changes[key]
		if changed && len(changes) > 1 {
			return fmt.Errorf("%s cannot be saved in one step with other keys", name)
		} else if changed {
			return b.replace(b.file(name), value)
		}
	}
	return b.Store.Save(changes)
}

// replace leaves either the old file or the new one, whenever the power fails.
//
// Close does not wait for it, and the directory may then pass to another agent. So a write
// that was slow must not go on to rename the draft, which could by now be half of that agent's.
func (b Beside) replace(path string, value []byte) error {
	if b.closed.Load() {
		return os.ErrClosed
	}
	if value == nil {
		return errors.Join(os.RemoveAll(path), b.dir.Sync())
	}
	if err := draft.Write(path+".new", value, 0o600); err != nil {
		return err
	}
	if b.closed.Load() {
		return os.ErrClosed
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	return b.dir.Sync()
}
