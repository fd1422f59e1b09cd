// Package agent runs a muster agent inside a Go program. Query it with package
// client, as for an agent in a process of its own.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/agent/internal/handler"
	"github.com/muster/muster/agent/internal/readiness"
	"github.com/muster/muster/detector"
	"github.com/muster/muster/gossip"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/servicedef"
)

var errStuck = errors.New("stopped without waiting for a write that hangs; check the disk of the data directory")

// agent is one boot of a member, as wire has built it. No part refers to it.
type agent struct {
	log      *slog.Logger
	parts    []func(context.Context) error
	handlers *handler.Runner

	// These two can end the boot.
	shutdown *shutdown
	address  *addressWatch

	// These keep what a move passes on to the next boot.
	firstBoot uint64 // The boot at which the process started.
	tags      *tagger
	reloads   *reloader
	readiness *readiness.Keeper
}

// resources is what one boot has opened on the host.
type resources struct {
	host   host.Host
	port   *gossip.Port
	source *host.Source
	listeners
}

// move is what an agent passes on when it starts again at a new address. Peers
// take a new address only with a new boot, so a move is a graceful restart, and
// leases and locks are as safe as in any other. But nobody asked for this one, so
// it keeps what operators and programs have set since the agent started.
type move struct {
	to        advertised
	firstBoot uint64
	tags      map[string]string
	handlers  []handler.Handler
	services  []servicedef.Service
	readiness *readiness.Keeper
}

// Run runs an agent until ctx ends or it is asked to leave. It then hands over
// leadership, tells the other members, and returns with its port, socket and
// data directory free, unless a write to it hangs. If the host lacks an address
// that the agent needs, Run waits for it.
func Run(ctx context.Context, cfg Config) error {
	cfg.host = host.From(ctx)
	s, err := resolve(cfg)
	if err != nil {
		return err
	}
	defer s.logQueue.Flush()
	var last *move
	for {
		next, err := runAtOneAddress(ctx, s, last)
		switch {
		case isLate(err):
			err = awaitAddress(ctx, s, err)
		case next == nil:
			return err
		default:
			last, s.Tags, s.handlers, s.services = next, next.tags, next.handlers, next.services
		}
		if err != nil || ctx.Err() != nil {
			return err
		}
	}
}

// runAtOneAddress runs one boot of the member. last is the move that led to it,
// and next the one that ended it. Either may be nil.
func runAtOneAddress(ctx context.Context, s settings, last *move) (next *move, err error) {
	source := new(host.Source)
	var network host.Network = host.SystemNetwork{Source: source}
	if s.host != nil {
		network = s.host.Network
	}
	port, err := gossip.Listen(network, s.bind)
	if err != nil {
		return nil, err
	}
	defer port.Close()
	h, closeHost, err := openHost(s)
	if err != nil {
		return nil, err
	}
	defer func() {
		if !errors.Is(err, errStuck) { // Closing would wait for the same write.
			err = errors.Join(err, closeHost())
		}
	}()
	opened, err := openListeners(s, network)
	if err != nil {
		return nil, err
	}
	defer opened.close()
	a, err := wire(ctx, s, resources{host: h, port: port, source: source, listeners: opened}, last)
	if err != nil {
		return nil, err
	}
	return a.run(ctx)
}

// run starts the parts, and stops them when ctx ends, a part fails, or the member
// leaves or moves.
func (a *agent) run(ctx context.Context) (*move, error) {
	// The parts outlive ctx, since stopping well needs every one of them.
	partsCtx, stopParts := context.WithCancel(context.WithoutCancel(ctx))
	parts, partsCtx := errgroup.WithContext(partsCtx)
	// The handlers are waited for apart from the other parts, since the one for
	// losing leadership may take longer to end than stopTimeout.
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer stopParts()
	handlers.Go(func() { a.handlers.Run(partsCtx) })
	for _, run := range a.parts {
		parts.Go(func() error { return run(partsCtx) })
	}
	var moveTo advertised
	select {
	case <-ctx.Done():
		a.shutdown.stop(partsCtx, a.shutdown.leaveIfConfigured(partsCtx))
	case answered := <-a.shutdown.exitRequests:
		a.shutdown.depart(partsCtx, answered)
	case moveTo = <-a.address.move:
		a.log.Warn("moving to a new address", "from", a.address.current.addr, "to", moveTo.addr, "because", moveTo.why)
		a.shutdown.stop(partsCtx, detector.Stopped)
	case <-partsCtx.Done():
	}
	stopParts()

	var err error
	allEnded := make(chan struct{})
	go func() {
		defer close(allEnded)
		err = parts.Wait()
	}()
	if moveTo.addr.IsValid() {
		// Giving up on a slow write would end an agent that nobody asked to stop.
		select {
		case <-allEnded:
		case <-ctx.Done():
		}
	}
	select {
	case <-allEnded:
		if err != nil || !moveTo.addr.IsValid() {
			return nil, err
		}
		return &move{to: moveTo, firstBoot: a.firstBoot, tags: <-a.tags.current, handlers: a.reloads.handlers, services: a.reloads.services, readiness: a.readiness}, nil
	case <-time.After(stopTimeout):
		return nil, errStuck
	}
}
