package agent

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/host"
)

// The keys of the store.
const (
	identityKey  = "identity"
	rosterKey    = "roster"
	leaderPrefix = "leader/"
	gossipPrefix = "gossip/"
)

// slowWrite is when a write that has not returned becomes a problem.
const slowWrite = time.Second

type identity struct {
	ID   uint64 `json:"id,string"`
	Name string `json:"name"`
	Boot uint64 `json:"boot"`
}

// storage holds back the identity and the new boot until the first write, so
// that a start that is refused leaves the data directory as it was.
type storage struct {
	disk     host.Disk
	dir      string
	identity identity
	claimed  atomic.Bool
	// gossipRecords is what package gossip had stored when the agent started.
	gossipRecords map[string][]byte

	// turn lets one write through at a time. It is no mutex, because waiting on
	// one would stop a simulation's clock.
	turn chan struct{}
	// failure is the error of the last write, and writing when the current one began.
	failure atomic.Pointer[error]
	writing atomic.Pointer[time.Time]
}

func newStorage(s settings, disk host.Disk, stored map[string][]byte) (*storage, error) {
	st := &storage{disk: disk, dir: s.DataDir, gossipRecords: keysUnder(gossipPrefix, stored), turn: make(chan struct{}, 1)}
	id := &st.identity
	if len(stored) > 0 {
		if err := json.Unmarshal(stored[identityKey], id); err != nil || id.ID == 0 {
			return nil, st.damaged("its identity cannot be read")
		}
	}
	if id.Name != "" && s.Name != "" && id.Name != s.Name {
		return nil, badConfig("the data directory %s belongs to the member %q, not %q: use that --name, or another --data-dir", s.DataDir, id.Name, s.Name)
	}
	if id.ID == 0 {
		// 63 bits, since raft reserves the highest IDs, and never zero.
		seed := randomSeed()
		id.ID, id.Name = binary.BigEndian.Uint64(seed[:])>>1|1, s.Name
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

func (st *storage) damaged(why string) error {
	return fmt.Errorf("the data directory %s is damaged (%s): move it away to join again as a new member", st.dir, why)
}

// claim stores the identity, if no write has yet.
func (st *storage) claim() error {
	if st.claimed.Load() {
		return nil
	}
	return st.rewriteIdentity()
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
	st.turn <- struct{}{}
	st.writing.Store(new(time.Now()))
	defer func() {
		st.writing.Store(nil)
		<-st.turn
	}()
	if err := st.disk.Save(changes); err != nil {
		st.failure.Store(&err)
		return err
	}
	st.failure.Store(nil)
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

func leaderKeys(stored map[string][]byte) map[string][]byte { return keysUnder(leaderPrefix, stored) }

func keysUnder(prefix string, stored map[string][]byte) map[string][]byte {
	own := map[string][]byte{}
	for key, value := range stored {
		if key, ok := strings.CutPrefix(key, prefix); ok {
			own[key] = value
		}
	}
	return own
}

func (st *storage) problems() []api.Problem {
	if began := st.writing.Load(); began != nil && time.Since(*began) > slowWrite {
		return []api.Problem{{Code: "disk-stuck", Message: fmt.Sprintf(
			"a write to the data directory has taken %s so far, and this member cannot vote until it ends; check the disk", time.Since(*began).Round(time.Second))}}
	}
	if err := st.failure.Load(); err != nil {
		return []api.Problem{{Code: "disk-failed", Message: fmt.Sprintf("this member cannot save, so it does not vote; it tries again by itself: %v", *err)}}
	}
	return nil
}

func randomSeed() (seed [32]byte) {
	_, _ = rand.Read(seed[:]) // It never fails.
	return seed
}
