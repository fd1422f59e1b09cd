package gossip

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/gossip/internal/wire"
)

const (
	defaultPort   = 7946
	lookupTimeout = 3 * time.Second
	// rivalTimeout is how long the old address of this identity has to answer.
	rivalTimeout = 500 * time.Millisecond
)

var (
	errSelf     = errors.New("that is this member")
	errNewOwner = errors.New("the address has a new owner")
	errNameBusy = errors.New("it lists another member with this name as alive; waiting for that one to answer or fail")
)

// conflict means that this member must not run under its name or identity.
type conflict struct{ error }

// tally is the outcome of greeting many addresses.
type tally struct {
	// met names the members that accepted.
	met []string
	// failures says why each join address failed.
	failures []string
	// refused is set by a mismatch, and objected by any member's "no" or "wait".
	refused, objected bool
	conflict          error
}

// greetAll greets targets and what names resolve to, all at once, so that silent
// addresses cost one timeout between them. Addresses in skip are not resolved to.
func (j *joiner) greetAll(ctx context.Context, names []string, targets []target, skip map[netip.AddrPort]bool) tally {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		mu    sync.Mutex
		r     tally
		group sync.WaitGroup
	)
	note := func(what string, listed bool, met string, err error) {
		mu.Lock()
		defer mu.Unlock()
		_, refused := errors.AsType[*refusal](err)
		r.refused = r.refused || refused
		r.objected = r.objected || refused || errors.Is(err, errNameBusy)
		if c, ok := errors.AsType[conflict](err); ok {
			r.conflict = c.error
			cancel()
		} else if err == nil {
			r.met = append(r.met, met)
		} else if listed && !errors.Is(err, errSelf) {
			r.failures = append(r.failures, what+": "+plainly(err))
		}
	}
	greet := func(t target, listed bool) {
		group.Go(func() {
			met, err := j.greetOne(ctx, t)
			note(t.addr.String(), listed, met, err)
		})
	}
	for _, t := range targets {
		greet(t, false)
	}
	for _, name := range names {
		group.Go(func() {
			addrs, err := j.resolve(ctx, name)
			if err != nil {
				note(name, true, "", err)
			}
			for _, addr := range addrs {
				if !skip[addr] {
					greet(target{addr: addr}, true)
				}
			}
		})
	}
	group.Wait()
	return r
}

func (j *joiner) resolve(ctx context.Context, name string) ([]netip.AddrPort, error) {
	hostname, port := strings.Trim(name, "[]"), uint64(defaultPort)
	if h, p, err := net.SplitHostPort(name); err == nil {
		if port, err = strconv.ParseUint(p, 10, 16); err != nil || port == 0 {
			return nil, errors.New("the port must be a number from 1 to 65535")
		}
		hostname = h
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ip, err := netip.ParseAddr(hostname)
	ips := []netip.Addr{ip}
	if err != nil {
		if ips, err = j.n.port.network.LookupHost(ctx, hostname); err != nil {
			return nil, err
		}
	}
	var addrs []netip.AddrPort
	for _, ip := range ips[:min(len(ips), maxResolved)] {
		addrs = append(addrs, netip.AddrPortFrom(ip.Unmap(), uint16(port)))
	}
	return addrs, nil
}

// greetOne joins the member at one address, and returns its name.
func (j *joiner) greetOne(ctx context.Context, t target) (string, error) {
	n := j.n
	if t.addr == n.cfg.Self.Addr {
		return "", errSelf
	}
	c, err := j.call(ctx, t, dialTimeout)
	if ours := n.cluster.Load(); err == nil && ours != 0 && c.cluster != 0 && c.cluster != ours {
		err = otherCluster(c.cluster, ours)
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		n.refusals.add(t.addr.String(), r)
		return "", err
	}
	if soundsLikeSerf(err) {
		return n.swim.joinGuest(ctx, t.addr)
	}
	if err != nil {
		return "", err
	}
	return c.hello.GetName(), j.accept(ctx, t, c)
}

// soundsLikeSerf reports whether a greeting fared as with a stock Serf agent,
// which answers with an error or hangs up.
func soundsLikeSerf(err error) bool {
	return errors.Is(err, errNotMuster) || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
}

// accept joins through a muster agent that has answered, unless it objects.
func (j *joiner) accept(ctx context.Context, t target, c caller) error {
	n := j.n
	switch {
	case n.sealer.Own(c.header):
		return errSelf
	case t.name != "" && t.name != c.hello.GetName():
		return errNewOwner
	case j.isRival(c):
		return j.contest(c)
	}
	if err := j.checkHolder(ctx, c.hello.GetHolder()); err != nil {
		return err
	}
	if !n.sameCluster(c.cluster) {
		return otherCluster(c.cluster, n.cluster.Load())
	}
	n.refusals.clear(t.addr.String())
	n.cfg.Owner.Sighted(c.Peer, true) // First, or the agent could begin by thinking itself alone.
	j.admit()
	n.swim.meet(c.Addr)
	return nil
}

func (j *joiner) call(ctx context.Context, t target, timeout time.Duration) (caller, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := j.n.dial(ctx, t.addr)
	if err != nil {
		return caller{}, err
	}
	defer conn.Close()
	c, err := j.n.greet(conn, &wire.Hello{Purpose: wire.Purpose_PURPOSE_JOIN, WantName: t.name})
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return c, err
}

// checkHolder asks whoever the cluster knows by this member's name whether it
// is still there.
func (j *joiner) checkHolder(ctx context.Context, h *wire.Holder) error {
	self := j.n.cfg.Self
	if h == nil {
		return nil
	}
	if addr, err := netip.ParseAddrPort(h.GetAddr()); err == nil && h.GetLive() && addr != self.Addr {
		c, err := j.call(ctx, target{addr, j.n.cfg.Name}, rivalTimeout)
		if err == nil && j.isRival(c) {
			return j.contest(c)
		}
		if err != nil && h.GetId() != self.ID && !j.isAdmitted() {
			return errNameBusy
		}
	}
	// Its votes since that copy was made are lost, and could be cast again. Nobody
	// hears of a boot before its run is admitted, so until then the same boot
	// is another run's.
	if h.GetId() == self.ID && (h.GetBoot() > self.Boot || h.GetBoot() == self.Boot && !j.isAdmitted()) {
		return conflict{fmt.Errorf("the cluster has seen a later run of %q than this data directory holds, so it is an old copy: empty it to join as a new member", j.n.cfg.Name)}
	}
	return nil
}

func (j *joiner) isRival(c caller) bool {
	return !j.n.sealer.Own(c.header) && (c.ID == j.n.cfg.Self.ID || c.hello.GetName() == j.n.cfg.Name)
}

// contest decides between this member and a live rival. A member of the cluster
// beats a newcomer. Clocks only break ties, and both sides read the same two.
func (j *joiner) contest(rival caller) error {
	n := j.n
	theirs, ours := rival.hello.GetAdmitted(), j.isAdmitted()
	wins := ours
	if theirs == ours {
		started := rival.hello.GetStarted()
		wins = n.started < started || n.started == started && n.cfg.Self.Addr.Compare(rival.Addr) < 0
	}
	switch {
	case wins:
		return fmt.Errorf("it also calls itself %q; give it another --name", n.cfg.Name)
	case rival.ID == n.cfg.Self.ID:
		return conflict{fmt.Errorf("the live member at %s has this member's identity, so this data directory is a copy of its own: empty it and give this agent another --name", rival.Addr)}
	}
	return conflict{fmt.Errorf("the name %q is taken by the live member at %s: choose another with --name, or stop that one first", n.cfg.Name, rival.Addr)}
}

// plainly words a network error without Go's chain of operations.
func plainly(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return "the name does not resolve (" + dns.Err + ")"
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return "connection refused (is its agent running?)"
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "no answer (is the host up, and its gossip port open?)"
	}
	return err.Error()
}
