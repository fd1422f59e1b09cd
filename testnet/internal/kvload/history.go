package kvload

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/internal/kv/linear"
	"github.com/muster/muster/testnet/internal/check"
)

// The search for an order takes memory by the square of a folder's calls, and each
// deletion that may or may not have happened can double it. So at either of these
// limits the clients move on to a new folder.
const (
	folderCalls  = 1000
	folderDoubts = 5
)

// folder is a prefix, such as "f1/", whose calls are checked together.
type folder struct {
	prefix string
	// inUse ends when the clients have moved on.
	inUse  context.Context
	retire context.CancelFunc

	// These are guarded by history.mu.
	calls, doubts int
	mayBeLost     bool
}

// history records the calls. It is safe for concurrent use.
type history struct {
	began time.Time

	mu      sync.Mutex
	folders []*folder
	ops     []linear.Op
	grants  []linear.Grant
	values  int
	// finishing keeps the current folder in use, however full it is.
	finishing bool
}

func newHistory(began time.Time) *history {
	h := &history{began: began}
	h.addFolder()
	return h
}

func (h *history) now() time.Duration { return time.Since(h.began) }

func (h *history) addFolder() {
	if len(h.folders) > 0 {
		h.folders[len(h.folders)-1].retire()
	}
	f := &folder{prefix: fmt.Sprintf("f%d/", len(h.folders)+1)}
	f.inUse, f.retire = context.WithCancel(context.Background())
	h.folders = append(h.folders, f)
}

func (h *history) current() *folder {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.folders[len(h.folders)-1]
}

// last returns the current folder, and keeps it so. A client that has not yet heard
// that it should stop could otherwise move the watchers on to another.
func (h *history) last() *folder {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.finishing = true
	return h.folders[len(h.folders)-1]
}

func (h *history) allFolders() []*folder {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.folders)
}

func (h *history) moveOnIfFull() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f := h.folders[len(h.folders)-1]; !h.finishing && (f.calls >= folderCalls || f.doubts >= folderDoubts) {
		h.addFolder()
	}
}

func (h *history) startAfresh() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.folders {
		f.mayBeLost = true
	}
	h.addFolder()
}

// newValue returns one that no other put has.
func (h *history) newValue(padding int) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.values++
	return fmt.Appendf(nil, "v%d%s", h.values, strings.Repeat(".", padding))
}

// shorten is a value as the history has it, with only the length of its padding.
func shorten(value []byte) string {
	name := strings.TrimRight(string(value), ".")
	if len(name) == len(value) {
		return name
	}
	return fmt.Sprintf("%s+%d", name, len(value)-len(name))
}

// record takes a call that has just returned.
func (h *history) record(f *folder, op linear.Op) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if op.Return = h.now(); f.mayBeLost {
		// The answer may be from a store that has lost writes, and so proves nothing about the calls before.
		if op.Kind == linear.Get || op.Kind == linear.List {
			return
		}
		op.Outcome, op.Revision = linear.Unknown, 0
	}
	if op.Outcome != linear.Refused {
		f.calls++
	}
	if op.Outcome == linear.Unknown && op.Kind != linear.Put {
		f.doubts++
	}
	h.ops = append(h.ops, op)
}

func (h *history) grant(lock string, token uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.grants = append(h.grants, linear.Grant{Lock: lock, Token: token, At: h.now()})
}

func (h *history) calls() check.Calls {
	h.mu.Lock()
	defer h.mu.Unlock()
	return check.Calls{Began: h.began, Length: h.now(), Ops: slices.Clone(h.ops), Grants: slices.Clone(h.grants)}
}
