package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/muster/internal/vip"
	"github.com/muster/muster/internal/lockclient"
)

const (
	// oldShortestTTL is for an agent that does not say what it allows.
	oldShortestTTL = 2 * time.Second
	// refusalPause follows a refusal of a request that was once accepted.
	refusalPause = time.Second
)

var errLockLost = errors.New("the lock was lost")

// vipLock is the lock of one "muster vip".
type vipLock struct {
	agent     *client.Client
	socket    string
	addresses []vip.Address
	name      string
	// ttl is zero for the shortest that the agent allows.
	ttl     time.Duration
	options lockclient.Options
	notify  vip.Notify

	// accepted is set once the agent has taken the request. Until then a refusal
	// means wrong usage. Afterwards the agent has changed, and may change again.
	accepted bool
	// reason is the last reason for waiting that was told.
	reason string
}

// acquire outlasts the agent's absence, for however long.
func (l *vipLock) acquire(ctx context.Context) (vip.Grant, error) {
	for {
		grant, err := l.try(ctx)
		pause := refusalPause
		switch {
		case err == nil || ctx.Err() != nil:
			return grant, err
		case errors.Is(err, client.ErrUnreachable):
			pause = pollEvery
		case exitCode(err) == exitUsage && !l.accepted:
			return grant, err
		}
		l.waiting(err.Error())
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return vip.Grant{}, ctx.Err()
		}
	}
}

func (l *vipLock) waiting(reason string) {
	if reason != l.reason {
		l.reason = reason
		l.notify("waiting for %s: %s", l.name, reason)
	}
}

func (l *vipLock) try(ctx context.Context) (vip.Grant, error) {
	ttl, err := l.consultAgent(ctx)
	if err != nil {
		return vip.Grant{}, cmp.Or(ctx.Err(), err)
	}
	lock, err := lockclient.Acquire(ctx, lockclient.Request{
		Agent: l.agent, Now: lockclient.Now, Name: l.name, TTL: ttl, Options: l.options, Least: 2 * vip.Margin(ttl),
		Waiting: func(reason string) {
			l.accepted = true
			l.waiting(reason)
		},
	})
	if err != nil {
		return vip.Grant{}, nameTheTTL(err, ttl)
	}
	l.accepted, l.reason, l.options.BestEffort = true, "", true
	grant := vip.Grant{
		TTL: ttl, Deadline: lock.Deadline,
		Keep:    func(ctx context.Context, extend func(time.Time)) error { return keepUntilAsked(ctx, lock, extend) },
		Release: func(cause error) { l.release(lock, cause) },
	}
	grant.Will, err = json.Marshal(will{l.socket, lock.Claim})
	return grant, err
}

// consultAgent returns the TTL to ask for. It refuses the agent's own address,
// which the member would lose whenever another host held the lock.
func (l *vipLock) consultAgent(ctx context.Context) (time.Duration, error) {
	status, err := ask(ctx, queryLimit, l.agent.Status)
	if err != nil {
		return 0, err
	}
	self, err := ask(ctx, queryLimit, func(ctx context.Context) (api.MemberDetail, error) { return l.agent.Member(ctx, status.Self) })
	if err != nil {
		return 0, err
	}
	advertised, _ := netip.ParseAddrPort(self.Addr) // One that is not valid matches none.
	for _, a := range l.addresses {
		if a.Addr() == advertised.Addr() {
			return 0, usagef("%s is the address that this host's agent advertises; give the agent another with --advertise", a.Addr())
		}
	}
	return cmp.Or(l.ttl, time.Duration(status.Timings.MinTTLMS)*time.Millisecond, oldShortestTTL), nil
}

// keepUntilAsked is a vip.Grant's Keep.
func keepUntilAsked(ctx context.Context, lock *lockclient.Lock, extend func(time.Time)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	lost := make(chan bool, 1)
	go func() { lost <- lock.Keep(ctx, extend) }()
	select {
	case <-lock.LetGo():
		stop()
		<-lost
		return errors.New(lock.LetGoReason())
	case isLost := <-lost:
		if isLost {
			return errLockLost
		}
		return ctx.Err()
	}
}

func (l *vipLock) release(lock *lockclient.Lock, cause error) {
	outcome := lockclient.LetGoOutcome(cause.Error())
	if errors.Is(cause, context.Canceled) {
		outcome = "stopped"
	}
	if err := lock.Release(l.agent, outcome); err != nil {
		l.notify("cannot release %s, so it will expire: %v", l.name, err)
	}
}
