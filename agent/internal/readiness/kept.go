package readiness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/muster/muster/agent/internal/draft"
	"github.com/muster/muster/api"
)

// keptName is the file of a kept hold. It is not a key of state.db, so that an
// older agent can still open the data directory.
const keptName = "hold.json"

// maxKeptSize is well above the longest hold, with every byte escaped.
const maxKeptSize = 8 << 10

// ErrNotSaved marks a change of a kept hold that the data directory did not take.
var ErrNotSaved = errors.New("the hold is unchanged")

// keptHold is the copy of a person's hold in the data directory.
type keptHold struct {
	dir string // Empty if the agent has none.
	// mayExist keeps the disk out of ordinary holds, which must work when it fails.
	mayExist bool
}

func (k *keptHold) path() string { return filepath.Join(k.dir, keptName) }

// load returns the zero hold if none is kept. A file that cannot be read is an
// error, since going on without it would put a host back to work unasked.
func (k *keptHold) load() (api.Hold, error) {
	if k.dir == "" {
		return api.Hold{}, nil
	}
	h, err := readHold(k.path())
	if errors.Is(err, os.ErrNotExist) {
		return api.Hold{}, nil
	} else if err != nil {
		return api.Hold{}, fmt.Errorf(`the kept hold in %s is damaged or cannot be read (%w): delete the file to start ready, or write {"reason": "Held"} to it to stay held`, k.path(), err)
	}
	k.mayExist, h.Keep = true, true
	return h, nil
}

func readHold(path string) (h api.Hold, err error) {
	f, err := os.Open(path)
	if err != nil {
		return h, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxKeptSize))
	if err != nil {
		return h, err
	}
	if err := json.Unmarshal(data, &h); err != nil {
		return h, err
	}
	return h, checkHold(h)
}

// store makes the file agree with h, and returns once that would survive a power cut.
func (k *keptHold) store(h api.Hold) error {
	var err error
	switch {
	case h.Keep && k.dir == "":
		return fmt.Errorf("%w: this agent has no data directory to keep it in; start the agent with --data-dir, or leave out --keep", ErrNotSaved)
	case h.Keep:
		err = k.write(h)
	case k.mayExist:
		if err = os.Remove(k.path()); err == nil || errors.Is(err, os.ErrNotExist) {
			err = k.syncDir()
		}
		k.mayExist = err != nil
	}
	if err != nil {
		return fmt.Errorf("%w: %w; check the disk of the data directory, and try again", ErrNotSaved, err)
	}
	return nil
}

// write goes through a draft, so that a crash leaves the old hold or the new one.
func (k *keptHold) write(h api.Hold) error {
	data, _ := json.Marshal(h) // A hold is only text and a flag.
	if err := draft.Write(k.path()+".new", append(data, '\n'), 0o600); err != nil {
		return err
	}
	if err := os.Rename(k.path()+".new", k.path()); err != nil {
		return err
	}
	k.mayExist = true
	return k.syncDir()
}

func (k *keptHold) syncDir() error {
	dir, err := os.Open(k.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
