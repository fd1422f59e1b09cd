package agent

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/muster/muster/agent/internal/address"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/problem"
	"github.com/muster/muster/internal/sleep"
)

const (
	addressPoll = 2 * time.Second
	// addressSettle is how long a new address must last before the agent moves to
	// it. A network manager that applies its settings removes addresses briefly.
	addressSettle = time.Second
	// homeWait is how long the agent's interface has to get a new address before
	// the agent looks at the others.
	homeWait = 10 * time.Second
)

// addressWatch keeps traffic leaving from the address that peers know, notices
// when the host loses it, and finds the one to move to.
type addressWatch struct {
	advertiser
	current  advertised
	source   *host.Source
	problems *view.Problems
	disk     *diskTrial
	// move carries the address at which the agent should start again.
	move chan advertised

	// had is set once the host was seen to have the address. One that it never
	// had belongs to a NAT, and can be neither a source nor lost.
	had    bool
	lostAt time.Time
}

func newAddressWatch(chooser advertiser, current advertised, source *host.Source, problems *view.Problems, disk *diskTrial) *addressWatch {
	w := &addressWatch{advertiser: chooser, current: current, source: source, problems: problems, disk: disk, move: make(chan advertised, 1)}
	w.check() // Before anything is sent.
	return w
}

// local is the address at which peers' traffic arrives, if it is this host's.
func (w *addressWatch) local() netip.Addr {
	if bind := w.settings.bind.Addr(); !bind.IsUnspecified() {
		return bind
	}
	return w.current.addr.Addr()
}

func (w *addressWatch) run(ctx context.Context) error {
	if w.local().IsLoopback() {
		return nil
	}
	defer w.disk.wait()
	var candidate advertised
	for gap := addressPoll; sleep.For(ctx, gap) == nil; {
		w.check()
		next, found := w.successor(ctx)
		// The new boot cannot begin until it is saved. So on a bad disk the agent
		// stays as it is, where it can at least say what is wrong.
		if found && w.disk.passed() && next.addr == candidate.addr {
			w.move <- next
			return nil
		}
		if candidate, gap = next, addressPoll; found {
			gap = addressSettle
		} else if !w.lostAt.IsZero() {
			gap = addressRetry
		}
	}
	return nil
}

// check looks whether the host has the address, and logs one line for each change.
func (w *addressWatch) check() {
	ip, log := w.local(), w.settings.Logger
	assigned, err := w.host.Interfaces.Assigned(ip)
	// All of 127.0.0.0/8 is local, though only one address is listed.
	assigned = assigned || ip.IsLoopback()
	switch {
	case assigned:
		if !w.had {
			w.source.Set(ip)
		}
		w.had, w.lostAt = true, time.Time{}
		if w.problems.Clear(problem.AddressLost) {
			log.Info("this host has the member's address again", "addr", ip)
		}
	case err == nil && w.lostAt.IsZero() && (w.had || w.current.home.Addr.IsValid()):
		w.lostAt = time.Now()
		advice := "restore it, or correct --bind, --advertise, --http, --dns or --consul and restart the agent"
		if w.mayMove() {
			advice = "the agent will move as soon as the host has another, provided that it can save"
		}
		message := fmt.Sprintf("this host no longer has the address %s, so no other member can reach this one; %s", ip, advice)
		w.problems.Raise(problem.AddressLost, message)
		log.Warn(message, "code", problem.AddressLost)
	}
}

// mayMove reports whether the agent chose the address, and no flag ties it there.
func (w *addressWatch) mayMove() bool {
	for addr := range w.settings.listenFlags() {
		if addr.Addr() == w.local() {
			return false
		}
	}
	return w.current.home.Addr.IsValid()
}

// successor finds the address to move to, if the agent should move.
func (w *addressWatch) successor(ctx context.Context) (advertised, bool) {
	current, home, lost := w.current.addr, w.current.home, !w.lostAt.IsZero()
	if !w.mayMove() || !lost && current.Addr() == home.Addr {
		return advertised{}, false
	}
	locals, err := w.host.Interfaces.Addrs()
	if err != nil {
		return advertised{}, false
	}
	next := advertised{why: "it is on " + home.Interface + ", as the first address was"}
	if ip, ok := address.Successor(locals, home, current.Addr()); ok {
		next.addr = netip.AddrPortFrom(ip, current.Port())
	} else if lost && time.Since(w.lostAt) >= homeWait {
		next, _ = w.choose(ctx) // With an error there is no address, and the problem stays.
	}
	if !next.addr.IsValid() || next.addr == current {
		return advertised{}, false
	}
	next.home = home
	return next, true
}
