package agent

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/agent/internal/httpapi"
	"github.com/muster/muster/api"
	"github.com/muster/muster/gossip"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/sleep"
)

// addressRetry is how often an agent looks for an address that it lacks.
const addressRetry = 500 * time.Millisecond

// lateAddress means that the host lacks an address that the agent needs. At boot
// that is usual, since DHCP, a VPN or a VLAN may come after the agent.
type lateAddress struct{ error }

func isLate(err error) bool {
	return errors.As(err, new(lateAddress)) || errors.Is(err, syscall.EADDRNOTAVAIL)
}

// awaitAddress returns once a start is worth trying again, or ctx has ended.
// Meanwhile the status says what is missing, beginning with cause.
func awaitAddress(ctx context.Context, s settings, cause error) (err error) {
	h, closeHost, err := openHost(s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeHost()) }()
	s.Logger.Warn("waiting for an address", "cause", cause)

	var missing atomic.Pointer[error]
	missing.Store(&cause)
	hostname, _ := os.Hostname() // It only labels the status.
	status := func() api.Status {
		problem := api.Problem{Code: "no-address", Message: "the agent is waiting for an address: " + (*missing.Load()).Error()}
		return api.Status{
			Self: cmp.Or(s.Name, hostname), Cluster: s.Cluster, Problems: []api.Problem{problem},
			Voters: []api.Voter{}, Drains: []api.Drain{}, Policy: api.Policy{Eligible: map[string]string{}},
		}
	}
	ctx, done := context.WithCancel(ctx)
	defer done()
	serving, ctx := errgroup.WithContext(ctx)
	serving.Go(func() error { return httpapi.ServeWaiting(ctx, h.API, status, s.Logger) })
	for sleep.For(ctx, addressRetry) == nil {
		err := tryAddresses(ctx, s, h)
		if !isLate(err) { // Any other error comes again at the start, which reports it.
			break
		}
		missing.Store(&err)
	}
	done()
	return serving.Wait()
}

// tryAddresses does those steps of a start that need an address, and undoes them.
func tryAddresses(ctx context.Context, s settings, h host.Host) error {
	port, err := gossip.Listen(h.Network, s.bind)
	if err != nil {
		return err
	}
	port.Close()
	opened, err := openListeners(s, h.Network)
	if err != nil {
		return err
	}
	opened.close()
	_, err = advertiser{settings: s, host: h}.choose(ctx)
	return err
}
