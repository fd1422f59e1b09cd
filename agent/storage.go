package agent

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/muster/muster/agent/internal/diskhealth"
	"github.com/muster/muster/agent/internal/history"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/leader"
)

// The keys of the store.
const (
	identityKey  = "identity"
	rosterKey    = "roster"
	servicesKey  = "services"
	historyKey   = "history"
	leaderPrefix = "leader/"
	gossipPrefix = "gossip/"
)

// ownFiles names the keys of the store that are kept beside state.db, each in a
// file of its own. An older agent that is started there never sees them.
var ownFiles = map[string]string{
	gossipPrefix + "clocks": "events.json",
	servicesKey:             "services.json",
	historyKey:              "history.jsonl",
}

var expendableFiles = map[string]int64{historyKey: history.MaxFileBytes}

type identity struct {
	ID   uint64 `json:"id,string"`
	Name string `json:"name"`
	Boot uint64 `json:"boot"`
}

// storage delays saving the identity and the new boot until the first write, so
// that a start that is refused leaves the data directory as it was.
type storage struct {
	disk *diskhealth.Monitor
	// unwatched is the same disk, without the monitor.
	unwatched host.Disk
	dir       string
	identity  identity
	claimed   atomic.Bool
	// stoppedUnadmitted lets the history be written without that; see noteStop.
	stoppedUnadmitted atomic.Bool
	// gossipRecords is what package gossip had stored when the agent started.
	gossipRecords map[string][]byte
}

func newStorage(s settings, disk host.Disk, stored map[string][]byte) (*storage, error) {
	st := &storage{disk: diskhealth.New(disk), unwatched: disk, dir: s.DataDir, gossipRecords: keysUnder(gossipPrefix, stored)}
	id := &st.identity
	// A new member may find the services of a former one, and nothing else.
	if _, hasServices := stored[servicesKey]; len(stored) > 1 || len(stored) == 1 && !hasServices {
		if err := json.Unmarshal(stored[identityKey], id); err != nil || id.ID == 0 {
			return nil, st.unusable(errors.New("its identity cannot be read"))
		}
	}
	if id.Name != "" && s.Name != "" && id.Name != s.Name {
		return nil, badConfig("the data directory %s belongs to the member %q, not %q: use that --name, or another --data-dir; to rename a member, run \"muster leave\" under its old name and then delete its state.db", s.DataDir, id.Name, s.Name)
	}
	if id.ID == 0 {
		// 63 bits, since raft reserves the highest IDs, and never zero.
		id.ID, id.Name = randomUint64()>>1|1, s.Name
	}
	if id.Name == "" {
		var err error
		if id.Name, err = os.Hostname(); err == nil {
			err = checkName(id.Name)
		}
		if err != nil {
			return nil, badConfig("the host name will not do as this member's name, so give --name: %w", err)
		}
	}
	id.Boot++
	return st, nil
}

// unusable words the error for stored state that a part could not load.
func (st *storage) unusable(why error) error {
	if errors.Is(why, leader.ErrNewer) {
		return fmt.Errorf("cannot use the data directory %s: %w; run the newer release again", st.dir, why)
	}
	return fmt.Errorf("the data directory %s is damaged (%s): move it away to join again as a new member", st.dir, why.Error())
}

// claim stores the identity, if no write has yet.
func (st *storage) claim() error {
	if st.claimed.Load() {
		return nil
	}
	return st.rewriteIdentity()
}

// claimUntilSaved repeats claim until it works or ctx ends.
func (st *storage) claimUntilSaved(ctx context.Context) error {
	for st.claim() != nil { // The disk's monitor reports the error.
		if sleep.For(ctx, diskhealth.RetryEvery) != nil {
			return ctx.Err()
		}
	}
	return nil
}

// rewriteIdentity also serves to find out whether the disk works.
func (st *storage) rewriteIdentity() error {
	return st.save(map[string][]byte{identityKey: nil})
}

// save writes changes, to which it may add.
func (st *storage) save(changes map[string][]byte) (err error) {
	if _, asked := changes[identityKey]; asked || !st.claimed.Load() {
		if changes[identityKey], err = json.Marshal(st.identity); err != nil {
			return err
		}
	}
	if err := st.disk.Save(changes); err != nil {
		return err
	}
	st.claimed.Store(true)
	return nil
}

func (st *storage) saveLeader(changes map[string][]byte) error {
	prefixed := make(map[string][]byte, len(changes))
	for key, value := range changes {
		prefixed[leaderPrefix+key] = value
	}
	return st.save(prefixed)
}

func (st *storage) saveRoster(data []byte) error { return st.save(map[string][]byte{rosterKey: data}) }

// Stored returns one of gossip's records as it was when the agent started.
func (st *storage) Stored(name string) []byte { return st.gossipRecords[name] }

// Store saves one of gossip's records.
func (st *storage) Store(name string, record []byte) error {
	changes := map[string][]byte{gossipPrefix + name: record}
	if _, apart := ownFiles[gossipPrefix+name]; !apart {
		return st.save(changes)
	}
	return st.saveApart(changes)
}

func (st *storage) saveServices(data []byte) error {
	return st.saveApart(map[string][]byte{servicesKey: data})
}

// saveApart writes one of ownFiles. The identity is saved first, and by itself, since
// such a file cannot be written in one step with the state file.
func (st *storage) saveApart(changes map[string][]byte) error {
	if err := st.claim(); err != nil {
		return err
	}
	return st.disk.Save(changes)
}

// noteStop returns the last boot that is on the disk. A run that no member admitted, as with
// the wrong key, has saved nothing. If it was asked to stop, it can no longer be refused, so
// its history may be written, unless it was the first and the directory is still nobody's.
func (st *storage) noteStop(why error) (boot uint64) {
	if st.claimed.Load() {
		return st.identity.Boot
	}
	st.stoppedUnadmitted.Store(errors.Is(why, context.Canceled) && st.identity.Boot > 1)
	return st.identity.Boot - 1
}

// saveHistory goes past the monitor, which lets one write through at a time: a vote must
// not queue behind the history. Nor is a member unfit because its history cannot be saved.
func (st *storage) saveHistory(data []byte) error {
	if !st.claimed.Load() && !st.stoppedUnadmitted.Load() {
		return nil // The start may yet be refused. The next change brings another write.
	}
	return st.unwatched.Save(map[string][]byte{historyKey: data})
}

func keysUnder(prefix string, stored map[string][]byte) map[string][]byte {
	own := map[string][]byte{}
	for key, value := range stored {
		if key, ok := strings.CutPrefix(key, prefix); ok {
			own[key] = value
		}
	}
	return own
}

func randomUint64() uint64 {
	seed := randomSeed()
	return binary.BigEndian.Uint64(seed[:])
}

func randomSeed() (seed [32]byte) {
	_, _ = rand.Read(seed[:]) // It never fails.
	return seed
}
