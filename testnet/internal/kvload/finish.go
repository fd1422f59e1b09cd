package kvload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/kv/linear"
	"github.com/muster/muster/internal/sleep"
)

// finalCalls is how many calls must succeed once the faults have ended.
const finalCalls = 20

// Finish is for a cluster that has recovered. The clients must be served again, and every
// watcher must see a last put and a last deletion. Each of these may take so long.
func (l *Load) Finish(ctx context.Context, within time.Duration) error {
	_ = sleep.For(ctx, time.Until(l.opens))
	before := l.succeeded.Load()
	if err := l.retry(ctx, within, func(context.Context) error {
		if n := l.succeeded.Load() - before; n < finalCalls {
			l.Rouse()
			return fmt.Errorf("only %d more calls succeeded", n)
		}
		return nil
	}); err != nil {
		return err
	}
	l.stopWriting()
	d, f := l.dice(0), l.history.last()
	anyAgent := func() caller { return caller{l.history, f, d.agent(), 0} }
	for _, last := range []linear.Op{{Kind: linear.Put, Key: f.prefix + names[0]}, {Kind: linear.DeletePrefix, Key: f.prefix}} {
		if err := l.retry(ctx, within, func(ctx context.Context) error { return writeLast(ctx, anyAgent(), last) }); err != nil {
			return fmt.Errorf("the last %s: %w", last.Kind, err)
		}
		for _, w := range l.watchers {
			if err := l.retry(ctx, within, func(ctx context.Context) error { return caughtUp(ctx, anyAgent(), w) }); err != nil {
				return fmt.Errorf("after the last %s: %w", last.Kind, err)
			}
		}
	}
	return l.retry(ctx, within, func(ctx context.Context) error { return readEveryFolder(ctx, anyAgent()) })
}

// writeLast follows the advice of a refusal. If some voter has been down at every write so
// far, the store is still off, and the seat of a voter that was wiped rightly keeps it so.
func writeLast(ctx context.Context, c caller, op linear.Op) error {
	err := c.write(ctx, op, 0)
	if refused, ok := errors.AsType[*client.RefusedError](err); ok && refused.Code == api.CodeStoreOff {
		if advice := removeAdvice.FindStringSubmatch(refused.Error()); advice != nil {
			_, _ = c.agent.Remove(ctx, advice[1]) // The next try shows whether it worked.
		}
	}
	return err
}

var removeAdvice = regexp.MustCompile(`"muster remove (\S+)"`)

// caughtUp reads the store each time, since a write that was given up may still land.
func caughtUp(ctx context.Context, c caller, w *watcher) error {
	found, _, err := c.read(ctx, w.key(c.folder), 0, 0)
	if seen := w.seen(); err == nil && !maps.Equal(seen, found) {
		return fmt.Errorf("the watcher that calls %s has %v, and the store has %v", w.kind, seen, found)
	}
	return err
}

// readEveryFolder shows that what was written long ago has outlasted the faults since.
func readEveryFolder(ctx context.Context, c caller) error {
	began := c.history.now()
	list, err := c.agent.List(ctx, "")
	if err != nil {
		return err
	}
	for _, f := range c.history.allFolders() {
		op := linear.Op{Kind: linear.List, Key: f.prefix, Call: began, Outcome: linear.Done, Seen: contents{}}
		for _, e := range list.Entries {
			if strings.HasPrefix(e.Key, f.prefix) {
				op.Seen[e.Key] = version(e)
			}
		}
		c.history.record(f, op)
	}
	return nil
}

// retry lets the last try run to its end, so that its error says more than that time ran out.
func (l *Load) retry(ctx context.Context, within time.Duration, try func(context.Context) error) error {
	for end := time.Now().Add(within); ; {
		one, cancel := context.WithTimeout(ctx, callTimeout)
		err := try(one)
		cancel()
		if err == nil || time.Now().After(end) || sleep.For(ctx, l.opts.Pause/4) != nil {
			return err
		}
	}
}
