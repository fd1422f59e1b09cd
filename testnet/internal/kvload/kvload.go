// Package kvload plays the programs that use muster's store during a run, through the
// real client, and records what they are told. Package check judges that.
package kvload

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/kv/linear"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/check"
)

// callTimeout outlasts an agent's own wait for a leader.
const callTimeout = 7 * time.Second

// names are the keys in each folder. There are few, so that calls collide.
var names = []string{"a", "b", "c"}

// Options describes a load.
type Options struct {
	// Agents must all be up in the end. Each call goes to one at random.
	Agents  []*client.Client
	Clients int
	// After is how long nobody uses the store, and Pause the longest that a client rests.
	After, Pause time.Duration
	Seed         uint64
	// Began is the start of the run, from which messages count the time.
	Began time.Time
}

// Load is the running clients and watchers.
type Load struct {
	opts     Options
	history  *history
	watchers []*watcher
	// opens is when the store is first used.
	opens     time.Time
	succeeded atomic.Int64
	// rouse cuts the rest of one client short.
	rouse chan struct{}

	// writing ends first, so that the watchers have a last change to see.
	writing           context.Context
	stopWriting, stop context.CancelFunc
	running           sync.WaitGroup
	// fencing is held for reading by each fenced write, so that Stop can wait for them.
	fencing sync.RWMutex
}

// Start starts the clients, and a watcher of each kind.
func Start(opts Options) *Load {
	l := &Load{opts: opts, history: newHistory(opts.Began), opens: time.Now().Add(opts.After), rouse: make(chan struct{})}
	ctx, stop := context.WithCancel(context.Background())
	l.writing, l.stopWriting = context.WithCancel(ctx)
	l.stop = stop
	for i := range opts.Clients {
		d := l.dice(i + 1)
		l.running.Go(func() {
			if sleep.For(l.writing, opts.After) == nil {
				l.runClient(d)
			}
		})
	}
	for i, kind := range watchKinds {
		w := &watcher{kind: kind, history: l.history, dice: l.dice(opts.Clients + i + 1)}
		l.watchers = append(l.watchers, w)
		l.running.Go(func() {
			if sleep.For(ctx, opts.After) == nil {
				w.run(ctx)
			}
		})
	}
	return l
}

// Stop ends every call, and returns the history.
func (l *Load) Stop() check.Calls {
	l.stop()
	l.running.Wait()
	l.fencing.Lock()
	defer l.fencing.Unlock()
	return l.history.calls()
}

// Rouse has each client that is resting make a call now.
func (l *Load) Rouse() {
	for range l.opts.Clients {
		select {
		case l.rouse <- struct{}{}:
		default:
		}
	}
}

// StartAfresh is for just before an act that may lose writes. The calls so far
// are still judged, and later ones use new keys.
func (l *Load) StartAfresh() { l.history.startAfresh() }

// Granted notes that a program has been given a lock. From now on no earlier token may write.
func (l *Load) Granted(lock string, token uint64) { l.history.grant(lock, token) }

// WriteFenced makes one put under a token, which may be a former one. Messages call it client 0.
func (l *Load) WriteFenced(agent *client.Client, lock string, token uint64) {
	l.fencing.RLock()
	defer l.fencing.RUnlock()
	if l.writing.Err() != nil || time.Now().Before(l.opens) {
		return
	}
	ctx, cancel := context.WithTimeout(l.writing, callTimeout)
	defer cancel()
	f := l.history.current()
	_ = caller{l.history, f, agent, 0}.write(ctx, linear.Op{Kind: linear.Put, Key: f.prefix + lock, Lock: lock, Token: token}, 0) // The history has the outcome.
}

func (l *Load) runClient(d dice) {
	known := contents{}
	for rest := time.Duration(0); l.rest(rest); {
		l.history.moveOnIfFull()
		// A client that gives up early leaves a write behind, which may land at any time.
		ctx, cancel := context.WithTimeout(l.writing, oneOf(d, 100*time.Millisecond, 500*time.Millisecond, time.Second, time.Second, callTimeout))
		err := callOnce(ctx, caller{l.history, l.history.current(), d.agent(), d.id}, d, known)
		cancel()
		if rest = d.rest(); err == nil {
			l.succeeded.Add(1)
		} else {
			rest += l.opts.Pause / 4 // An agent that is down refuses in no time.
		}
	}
}

// rest reports whether the client is to go on.
func (l *Load) rest(d time.Duration) bool {
	select {
	case <-l.writing.Done():
	case <-l.rouse:
	case <-time.After(d):
	}
	return l.writing.Err() == nil
}

// callOnce makes a random call. known is what this client last read of each key.
func callOnce(ctx context.Context, c caller, d dice, known contents) error {
	key := c.folder.prefix + oneOf(d, names...)
	op, padding := linear.Op{Kind: linear.Put, Key: key}, 0
	switch n := d.IntN(40); {
	case n < 16:
		found, _, err := c.read(ctx, oneOf(d, key, c.folder.prefix), 0, 0)
		if err == nil {
			delete(known, key)
		}
		for key, v := range found {
			known[key] = v
		}
		return err
	case n < 26:
	case n < 27:
		padding = d.IntN(32 << 10) // Too large for a datagram, as a rule.
	case n < 35:
		op.If = new(known[key])
	case n < 37:
		op.Kind = linear.Delete
	case n < 39:
		op.Kind, op.If = linear.Delete, new(known[key])
	default:
		op.Kind, op.Key = linear.DeletePrefix, c.folder.prefix
	}
	return c.write(ctx, op, padding)
}

// dice makes one client's random choices.
type dice struct {
	*rand.Rand
	id   int
	opts Options
}

func (l *Load) dice(id int) dice {
	return dice{rand.New(rand.NewPCG(l.opts.Seed, 1<<32+uint64(id))), id, l.opts}
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) agent() *client.Client { return oneOf(d, d.opts.Agents...) }

// rest returns how long to wait before the next call. A call takes a few milliseconds,
// so calls at random times would hardly ever overlap. A rest therefore ends almost at
// once, or at the next multiple of Pause, when the other clients wake too.
func (d dice) rest() time.Duration {
	if d.IntN(3) == 0 {
		return time.Duration(d.Int64N(int64(time.Millisecond)))
	}
	return d.opts.Pause - time.Since(d.opts.Began)%d.opts.Pause
}
