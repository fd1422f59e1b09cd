package vip

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// retryPause keeps a holder that must let go at once from spinning.
const retryPause = 100 * time.Millisecond

var errWatcherDied = errors.New("its watcher process died")

// Keeper competes for one set of addresses.
type Keeper struct {
	placements []placement
	notify     Notify
	reserved   reservation
	adder      *adder
	announcer  *announcer
	changes    *changes
}

// Open checks that this host can serve the addresses, and removes what an earlier
// run left of them. With an empty dev, each goes on the interface of its subnet.
func Open(addresses []Address, dev string, notify Notify) (_ *Keeper, err error) {
	if err := checkSystem(); err != nil {
		return nil, err
	}
	k := &Keeper{notify: notify}
	defer func() {
		if err != nil {
			k.Close()
		}
	}()
	if k.reserved, err = reserve(addresses); err != nil {
		return nil, err
	}
	if err := removeLeftovers(addresses, notify); err != nil {
		return nil, err
	}
	if k.adder, err = openAdder(); err != nil {
		return nil, err
	}
	if k.announcer, err = openAnnouncer(addresses); err != nil {
		return nil, err
	}
	if k.changes, err = followChanges(); err != nil {
		return nil, err
	}
	s, err := takeSurvey()
	if err != nil {
		return nil, err
	}
	for _, a := range addresses {
		if err := s.checkUnmarked(a.Addr()); err != nil {
			return nil, err
		}
		chosen, err := chooseInterface(a, dev, s)
		if err != nil {
			return nil, err
		}
		// In a container, a process may have the capability and still not own the
		// network. Removing an address that is not there shows whether it does.
		iface, _ := s.named(chosen)
		if err := remove([]entry{{a.Addr(), iface.Index}}); err != nil {
			return nil, fmt.Errorf("%w: %w; run this as a user that may change the addresses of %s", ErrUnable, err, chosen)
		}
		k.placements = append(k.placements, placement{a.Addr(), chosen})
	}
	return k, nil
}

// Close frees what Open took.
func (k *Keeper) Close() {
	if k.changes != nil {
		k.changes.close()
	}
	if k.announcer != nil {
		k.announcer.close()
	}
	if k.adder != nil {
		k.adder.close()
	}
	k.reserved.close()
}

// Run holds the addresses whenever it has the lock, until ctx ends or something
// is wrong that waiting will not mend. It returns with the addresses removed.
func (k *Keeper) Run(ctx context.Context, acquire Acquire) error {
	for {
		err := k.awaitLinks(ctx)
		if err == nil {
			err = k.takeTurn(ctx, acquire)
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(retryPause):
		}
	}
}

func (k *Keeper) locate() ([]entry, error) {
	s, err := takeSurvey()
	if err != nil {
		return nil, err
	}
	return s.locate(k.placements)
}

func isLinkDown(err error) bool { return errors.As(err, new(linkDown)) }

// awaitLinks stays out of the lock's queue until every interface has a carrier.
func (k *Keeper) awaitLinks(ctx context.Context) error {
	for told := ""; ; {
		_, err := k.locate()
		if !isLinkDown(err) {
			return err
		}
		if err.Error() != told {
			told = err.Error()
			k.notify("standing by: %s", told)
		}
		select {
		case <-k.changes.c:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// takeTurn waits for the lock, holds the addresses for as long as it may, and
// releases the lock.
func (k *Keeper) takeTurn(ctx context.Context, acquire Acquire) error {
	// The watcher starts first, so that a failover does not wait for it.
	w, err := startWatcher()
	if err != nil {
		return err
	}
	defer w.dismiss()
	grant, ok, err := k.awaitLock(ctx, acquire, w)
	if !ok {
		return err
	}
	entries, err := k.locate()
	if err != nil {
		grant.Release(err)
		return unlessPassing(err)
	}
	h := &holding{
		placements: k.placements, entries: entries, grant: grant, margin: Margin(grant.TTL), backstop: backstop{ttl: grant.TTL},
		watcher: w, add: k.adder.add, announcer: k.announcer, changed: k.changes.c, notify: k.notify,
	}
	cause := h.run(ctx)
	// The next holder adds the addresses as soon as the lock is released.
	if err := remove(entries); err != nil {
		return fmt.Errorf("%w; the lock is left to expire, and the kernel to remove the address", err)
	}
	defer grant.Release(cause)
	if ctx.Err() != nil {
		k.notify("let go of %s", describe(k.placements))
		return nil
	}
	k.notify("let go of %s, because %v", describe(k.placements), cause)
	if f, ok := errors.AsType[fault](cause); ok {
		return f.error
	}
	return nil
}

// unlessPassing drops the errors after which it is worth competing again.
func unlessPassing(err error) error {
	if isLinkDown(err) || errors.Is(err, errWatcherDied) {
		return nil
	}
	return err
}

// awaitLock leaves the queue as soon as this host could not serve the addresses.
func (k *Keeper) awaitLock(ctx context.Context, acquire Acquire, w *watcher) (grant Grant, ok bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	acquired := make(chan error, 1)
	go func() {
		var err error
		grant, err = acquire(ctx)
		acquired <- err
	}()
	var unfit error
	for unfit == nil {
		select {
		case err := <-acquired:
			return grant, err == nil, err
		case <-k.changes.c:
			_, unfit = k.locate()
		case <-w.confirmed:
			unfit = errWatcherDied
		}
	}
	cancel()
	if <-acquired == nil {
		grant.Release(unfit)
	}
	return Grant{}, false, unlessPassing(unfit)
}

func describe(placements []placement) string {
	var words []string
	for _, p := range placements {
		words = append(words, p.String())
	}
	return strings.Join(words, ", ")
}
