package handler

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
)

const (
	// maxQueue bounds the events that wait for their handlers. Beyond it user
	// events and queries are refused, and changes wait in the watch stream.
	maxQueue = 1024
	// flushTimeout is how long the queue may still run once the agent stops.
	flushTimeout = time.Second
	// watchRetry is the pause after the agent has refused a watcher.
	watchRetry = time.Second
)

// ErrBusy refuses a user event or a query that the queue has no room for.
var ErrBusy = errors.New("too many events are waiting for their handlers")

// Config connects a Runner to its agent.
type Config struct {
	// Self names the local member, and Tags returns its present tags.
	Self string
	Tags func() map[string]string
	// Watch is the agent's watch stream.
	Watch func(ctx context.Context, send func(api.Event) error) error
	// Socket lets a handler's own muster commands find this agent.
	Socket string
	// Timeout is how long one run of a handler may take.
	Timeout time.Duration
	Log     *slog.Logger
}

// Runner runs handlers one at a time and in order, as Serf does. Those for
// gaining and losing leadership have a line of their own. Its methods are safe
// for concurrent use and, but for Run, never wait.
type Runner struct {
	cfg      Config
	handlers atomic.Pointer[[]Handler]
	queue    chan event
	leading  *leaderHandlers

	// needed closes once there is a handler. Until then nothing is watched.
	needed     chan struct{}
	markNeeded func()
	// late is true if the first handlers came after the start. They are not
	// told what happened before them.
	late bool
}

// New returns a Runner that starts with the given handlers, if any.
func New(cfg Config, handlers []Handler) *Runner {
	r := &Runner{cfg: cfg, queue: make(chan event, maxQueue), needed: make(chan struct{}), late: len(handlers) == 0}
	r.leading = newLeaderHandlers(r)
	r.markNeeded = sync.OnceFunc(func() { close(r.needed) })
	r.Replace(handlers)
	return r
}

// Replace sets the handlers for the events that have not begun to run.
func (r *Runner) Replace(handlers []Handler) {
	r.handlers.Store(&handlers)
	if len(handlers) > 0 {
		r.markNeeded()
	}
}

// UserEvent queues a Serf user event. payload must not change afterwards.
func (r *Runner) UserEvent(name string, ltime uint64, payload []byte) error {
	return r.offer(event{kind: userEvent, name: name, ltime: ltime, payload: payload})
}

// Query queues a Serf query. respond gets the output of the first handler that
// succeeds and prints something. No handler is started after the deadline.
func (r *Runner) Query(name string, ltime uint64, payload []byte, deadline time.Time, respond func([]byte) error) error {
	return r.offer(event{kind: query, name: name, ltime: ltime, payload: payload, deadline: deadline, respond: respond})
}

func (r *Runner) offer(ev event) error {
	if len(r.matching(ev)) == 0 {
		return nil
	}
	select {
	case r.queue <- ev:
		return nil
	default:
		return ErrBusy
	}
}

// Resign starts the handlers for losing leadership if this member leads, and
// ignores any later gain. Call it as the agent begins to stop, so that they
// have the rest of the lease to finish before a successor's begin.
func (r *Runner) Resign() { r.leading.resign() }

// Run runs handlers until ctx ends. It then resigns, and returns once the
// handlers for that have ended.
func (r *Runner) Run(ctx context.Context) {
	select {
	case <-r.needed:
	case <-ctx.Done():
		return
	}
	draining, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var lines sync.WaitGroup
	lines.Go(func() { r.followChanges(ctx) })
	lines.Go(func() { r.work(draining, ctx.Done()) })
	lines.Go(r.leading.run)
	r.followLeadership(ctx)
	r.Resign()
	defer time.AfterFunc(flushTimeout, abandon).Stop()
	lines.Wait()
}

// watch calls see with each line. past marks one that is older than the handlers.
func (r *Runner) watch(ctx context.Context, see func(line api.Event, past bool)) {
	for past := r.late; ; {
		err := r.cfg.Watch(ctx, func(line api.Event) error {
			see(line, past)
			past = false
			return nil
		})
		if ctx.Err() != nil {
			return
		}
		r.cfg.Log.Warn("handlers cannot watch the cluster", "err", err)
		_ = sleep.For(ctx, watchRetry)
	}
}

// followLeadership has a stream of its own, which a full queue cannot hold up.
func (r *Runner) followLeadership(ctx context.Context) {
	r.watch(ctx, func(line api.Event, past bool) {
		if line.Leader != nil {
			r.leading.see(*line.Leader, past)
		}
	})
}

func (r *Runner) followChanges(ctx context.Context) {
	t := newTracker(r.cfg.Self)
	r.watch(ctx, func(line api.Event, past bool) {
		for _, ev := range t.step(line) {
			if past || len(r.matching(ev)) == 0 {
				continue
			}
			select {
			case r.queue <- ev:
			case <-ctx.Done():
			}
		}
	})
}

// work empties the queue, until it finds it empty after stop or ctx ends.
func (r *Runner) work(ctx context.Context, stop <-chan struct{}) {
	var next event
	for ctx.Err() == nil {
		if next.kind == "" {
			select {
			case next = <-r.queue:
			case <-stop:
				if len(r.queue) == 0 {
					return
				}
				continue
			}
		}
		var ev event
		ev, next = r.gather(next)
		r.dispatch(ctx, ev)
	}
}

// gather adds the like events that wait behind ev to it, so that a thousand
// members that fail together cost a few runs. next is the first unlike one.
func (r *Runner) gather(ev event) (gathered, next event) {
	for range len(r.queue) {
		if next = <-r.queue; !ev.joins(next) {
			return ev, next
		}
		ev.members, ev.services = append(ev.members, next.members...), append(ev.services, next.services...)
	}
	return ev, event{}
}

// dispatch runs the handlers for ev one after another.
func (r *Runner) dispatch(ctx context.Context, ev event) {
	for _, h := range r.matching(ev) {
		if ctx.Err() != nil || ev.kind == query && time.Now().After(ev.deadline) {
			return
		}
		if output, ok := r.invoke(ctx, h, ev); ok && len(output) > 0 && ev.respond != nil {
			if err := ev.respond(output); err != nil {
				r.cfg.Log.Warn("cannot respond to a query", "query", ev.name, "err", err)
			}
			ev.respond = nil
		}
	}
}

func (r *Runner) matching(ev event) []Handler {
	return slices.DeleteFunc(slices.Clone(*r.handlers.Load()), func(h Handler) bool { return !h.wants(ev) })
}
