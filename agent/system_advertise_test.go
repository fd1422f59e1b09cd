package agent

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/sleep"
)

// twoNetworks is a host whose peers are on its second interface, and whose DNS
// takes four seconds.
type twoNetworks struct {
	host.Network
	host.Interfaces
}

var onSecondNetwork = netip.MustParseAddr("10.2.0.1")

func (twoNetworks) Addrs() ([]host.LocalAddr, error) {
	return []host.LocalAddr{{Interface: "eth0", Addr: netip.MustParseAddr("10.1.0.1")}, {Interface: "eth1", Addr: onSecondNetwork}}, nil
}

func (twoNetworks) RouteTo(netip.AddrPort) (netip.Addr, bool) { return onSecondNetwork, true }

func (twoNetworks) LookupHost(ctx context.Context, name string) ([]netip.Addr, error) {
	if _, err := netip.ParseAddr(name); err != nil && sleep.For(ctx, 4*time.Second) != nil {
		return nil, ctx.Err()
	}
	return []netip.Addr{netip.MustParseAddr("10.2.0.2")}, nil
}

func advertiserOnTwoNetworks(cfg Config, remembered ...string) advertiser {
	s := settings{Config: cfg, bind: netip.MustParseAddrPort("0.0.0.0:7946")}
	return advertiser{settings: s, host: host.Host{Network: twoNetworks{}, Interfaces: twoNetworks{}}, remembered: remembered}
}

func TestSlowDNSDelaysTheChoiceOfAddressOnlyIfNothingElseDecides(t *testing.T) {
	for _, c := range []struct {
		advertiser
		takes time.Duration
	}{
		{advertiserOnTwoNetworks(Config{Join: []string{"db1"}}), 4 * time.Second},
		{advertiserOnTwoNetworks(Config{Join: []string{"db1", "10.2.0.2"}}), routeLookupWait},
		{advertiserOnTwoNetworks(Config{Join: []string{"db1"}}, "10.2.0.2:7946"), routeLookupWait},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			got, err := c.choose(t.Context())
			if took := time.Since(began); err != nil || got.addr.Addr() != onSecondNetwork || took != c.takes {
				t.Errorf("joining %v and remembering %v, it chose %v (%v) after %v", c.settings.Join, c.remembered, got.addr, err, took)
			}
		})
	}
}

func TestOnlyWhatCouldBeAnInterfaceIsWaitedFor(t *testing.T) {
	for name, waits := range map[string]bool{"wg0": true, "eth0.100": true, "db1.example": false, "localhost": false, "a-very-long-host-name": false} {
		_, err := advertiserOnTwoNetworks(Config{Advertise: name}).choose(t.Context())
		if isLate(err) != waits || errors.Is(err, ErrConfig) == waits {
			t.Errorf("--advertise %s gave %v", name, err)
		}
	}
}
