package kvload

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/muster/muster/internal/kv/linear"
	"github.com/muster/muster/internal/sleep"
)

// longWait is above the time that a watcher has to see the last change, so the end
// of a wait cannot make up for a change that woke nobody.
const longWait = time.Minute

type watchKind string

const (
	watchKey    watchKind = "GetAfter"
	watchList   watchKind = "ListAfter"
	watchStream watchKind = "WatchPrefix"
)

var watchKinds = []watchKind{watchKey, watchList, watchStream}

// watcher follows the folder in use. Each of its answers goes into the history as a read.
type watcher struct {
	kind    watchKind
	history *history
	dice    dice

	mu   sync.Mutex
	view contents
}

// key is what it watches in a folder.
func (w *watcher) key(f *folder) string {
	if w.kind == watchKey {
		return f.prefix + names[0]
	}
	return f.prefix
}

func (w *watcher) see(view contents) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.view = view
}

func (w *watcher) seen() contents {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.view
}

func (w *watcher) run(ctx context.Context) {
	for sleep.For(ctx, w.dice.rest()) == nil {
		f := w.history.current()
		inUse, cancel := context.WithCancel(ctx)
		release := context.AfterFunc(f.inUse, cancel)
		if w.kind == watchStream {
			w.stream(inUse, f)
		} else {
			w.poll(inUse, f)
		}
		release()
		cancel()
	}
}

// poll takes its revision from one agent to the next, and rests between requests while keys come and go.
func (w *watcher) poll(ctx context.Context, f *folder) {
	for revision := uint64(0); sleep.For(ctx, w.dice.rest()) == nil; {
		c := caller{w.history, f, w.dice.agent(), w.dice.id}
		if found, next, err := c.read(ctx, w.key(f), revision, oneOf(w.dice, 50*time.Millisecond, longWait, longWait)); err == nil {
			revision = next
			w.see(found)
		} else {
			_ = sleep.For(ctx, w.dice.opts.Pause)
		}
	}
}

// stream stays with one agent. What its changes add up to must be the folder as it
// was at some moment since this loop last asked for more.
func (w *watcher) stream(ctx context.Context, f *folder) {
	view, since := contents{}, w.history.now()
	for changes, err := range w.dice.agent().WatchPrefix(ctx, f.prefix) {
		if err != nil {
			continue
		}
		view = maps.Clone(view)
		for _, change := range changes {
			if view[change.Key] = version(change.Entry); change.Deleted {
				delete(view, change.Key)
			}
		}
		w.history.record(f, linear.Op{Client: w.dice.id, Kind: linear.List, Key: f.prefix, Call: since, Outcome: linear.Done, Seen: view})
		w.see(view)
		_ = sleep.For(ctx, w.dice.rest())
		since = w.history.now()
	}
}
