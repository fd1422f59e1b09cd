package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lockclient"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/procnet"
	"github.com/muster/muster/testnet/internal/report"
	"github.com/muster/muster/testnet/internal/scenario"
)

const (
	vipLock = "vip"
	// pollAddresses is how often the kernel's record of address changes is read. It
	// bounds the error in their times. Their order is exact.
	pollAddresses = 5 * time.Millisecond
	// vipRetry is the pause between two turns of a stand-in, as in "muster vip".
	vipRetry = 100 * time.Millisecond
)

func (c *Cluster) vipTTL() time.Duration {
	return cmp.Or(c.scenario.VIP.TTL, scenario.ShortestTTL(c.scenario.Members))
}

// startVIP has every host compete for the address, whatever becomes of its agent.
// stop reports what kept the address from being judged.
func (c *Cluster) startVIP() (stop func() error, err error) {
	vip := c.scenario.VIP
	if vip == nil {
		return func() error { return nil }, nil
	}
	if n, ok := c.network.(*realNetwork); ok && c.opts.Network == scenario.Namespaces {
		return n.startVIP(c.vipTTL(), &c.addresses)
	}
	ctx, cancel := context.WithCancel(context.Background())
	for name, m := range c.members {
		req := lockclient.Request{Agent: m.client(), Name: vipLock, TTL: c.vipTTL(),
			Options: lockclient.Options{Service: vip.Service, Priority: vip.Priority[name], Preempt: vip.Preempt, Yield: true}}
		c.observers.Go(func() {
			for ctx.Err() == nil {
				standIn(ctx, name, m.leaseClock(), req, &c.addresses)
				_ = sleep.For(ctx, vipRetry)
			}
		})
	}
	return func() error { cancel(); return nil }, nil
}

// standIn plays one turn of "muster vip" on a host that has no interface of its
// own. It keeps the address to the very deadline, with none of the real one's margin.
func standIn(ctx context.Context, member string, clock leaseClock, req lockclient.Request, addresses *check.Addresses) {
	req.Now = clock.Now
	lock, err := lockclient.Acquire(ctx, req)
	if err != nil {
		return
	}
	keeping, stop := context.WithCancel(ctx)
	defer stop()
	deadline := clock.TrueTime(lock.Deadline)
	setUntil, expiry := addresses.Begin(member, time.Now(), deadline), time.AfterFunc(time.Until(deadline), stop)
	defer expiry.Stop()
	go func() {
		select {
		case <-lock.LetGo():
			stop()
		case <-keeping.Done():
		}
	}()
	lost := lock.Keep(keeping, func(next time.Time) {
		if time.Now().Before(deadline) {
			deadline = clock.TrueTime(next)
			setUntil(deadline)
			expiry.Reset(time.Until(deadline))
		}
	})
	if ctx.Err() != nil {
		return
	}
	if lost { // The news might have been slower, so the claim stands to its deadline.
		_ = sleep.For(ctx, time.Until(deadline))
	} else if now := time.Now(); now.Before(deadline) {
		setUntil(now)
	}
	_ = lock.Release(req.Agent, lockclient.LetGoOutcome(cmp.Or(lock.LetGoReason(), "the lock was lost"))) // Failing that, it expires.
}

// startVIP runs the real "muster vip", and records what the kernel says of the address.
func (n *realNetwork) startVIP(ttl time.Duration, addresses *check.Addresses) (stop func() error, err error) {
	if _, err := n.net.AddressChanges(); err != nil {
		return nil, err
	}
	vip, running := n.scenario.VIP, map[string]*procnet.Process{}
	for name, h := range n.hosts {
		args := []string{n.muster, "vip", "--dev=" + procnet.HostLink, "--name=" + vipLock, "--ttl=" + ttl.String(), fmt.Sprint("--priority=", vip.Priority[name])}
		if vip.Service != "" {
			args = append(args, "--service="+vip.Service)
		}
		if vip.Preempt != nil {
			args = append(args, "--preempt="+vip.Preempt.String())
		}
		if running[name], err = h.run(procnet.Command{Args: append(args, procnet.SpareAddr.String()), Stdout: &h.output, Stderr: &h.output}); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	followed := make(chan error, 1)
	go func() { followed <- n.followAddress(ctx, addresses) }()
	return func() error {
		cancel()
		err := <-followed
		for name, p := range running {
			select {
			case <-p.Done():
				lines := n.hosts[name].log()
				err = errors.Join(err, fmt.Errorf("muster vip on %s exited with status %d, %s", name, p.Wait(), lastWords(lines)))
			default:
			}
		}
		return err
	}, nil
}

func (n *realNetwork) followAddress(ctx context.Context, addresses *check.Addresses) error {
	hosts, has := n.net.Hosts(), map[int]func(time.Time){}
	var at time.Time
	for last := false; !last; {
		last = sleep.For(ctx, pollAddresses) != nil
		changes, err := n.net.AddressChanges()
		if err != nil {
			return fmt.Errorf("follow the floating address: %w", err)
		}
		for _, change := range changes {
			// Equal times would lose the order.
			at = slices.MaxFunc([]time.Time{time.Now(), at.Add(1)}, time.Time.Compare)
			switch setUntil := has[change.Host]; {
			case change.IP != procnet.SpareAddr:
			case change.Gone && setUntil != nil:
				setUntil(at)
				delete(has, change.Host)
			case !change.Gone && setUntil == nil:
				has[change.Host] = addresses.Begin(hosts[change.Host].Name(), at, at.Add(365*24*time.Hour))
			}
		}
	}
	return nil
}

// vipHolder is empty while no host has the address.
func (c *Cluster) vipHolder() string {
	if name, has := c.addresses.Latest(time.Now()); has {
		return name
	}
	return ""
}

func (c *Cluster) checkVIP(among []string, none bool) error {
	switch holder := c.vipHolder(); {
	case holder == "" && len(among) > 0:
		return errors.New("nobody has the address")
	case holder != "" && (none || len(among) > 0 && !slices.Contains(among, holder)):
		return fmt.Errorf("%s has the address", holder)
	}
	return nil
}

// awaitAddress requires the address to find its place after the faults.
func (c *Cluster) awaitAddress(ctx context.Context) error {
	vip := c.scenario.VIP
	if vip == nil {
		return nil
	}
	within := grantTTLs * c.vipTTL()
	if vip.Preempt != nil {
		within += *vip.Preempt
	}
	if err := c.await(ctx, within, c.addressInPlace); err != nil {
		return c.unmet(ctx, check.AddressPlace, "%v after the cluster had recovered: %v", within, err)
	}
	return nil
}

func (c *Cluster) addressInPlace(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, queryWithin)
	defer cancel()
	status, err := c.members[c.defaultAsked()].client().Status(ctx)
	if err != nil {
		return err
	}
	var candidates []check.Candidate
	vip := c.scenario.VIP
	for _, name := range c.up() {
		able := c.recorder.Member(name, name).Ready
		if able && vip.Service != "" {
			_, err := c.members[name].client().ServiceHealth(ctx, vip.Service)
			able = err == nil
		}
		if able {
			drained := slices.ContainsFunc(status.Drains, func(d api.Drain) bool { return d.Name == name })
			candidates = append(candidates, check.Candidate{Member: name, Priority: vip.Priority[name], Drained: drained})
		}
	}
	return check.RightPlace(c.vipHolder(), candidates, vip.Preempt != nil)
}

// addressMoves is the address's part of the report.
func (c *Cluster) addressMoves() (events []report.Event) {
	for _, h := range c.addresses.All() {
		events = append(events, report.Event{At: h.From.Sub(c.began), Until: min(h.Until.Sub(c.began), time.Since(c.began)), Kind: report.Address, Member: h.Member})
	}
	return events
}
