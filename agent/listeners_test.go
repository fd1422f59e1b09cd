package agent

import (
	"net"
	"net/netip"
	"syscall"
	"testing"

	"github.com/muster/muster/agent/internal/address"
	"github.com/muster/muster/internal/host"
)

var missingAddr = netip.MustParseAddrPort("192.0.2.1:8500")

// onlyLoopback is the system's network, on a host that has no other address yet.
type onlyLoopback struct{ host.SystemNetwork }

func (n onlyLoopback) Listen(addr netip.AddrPort) (net.Listener, error) {
	if !addr.Addr().IsLoopback() {
		return nil, syscall.EADDRNOTAVAIL
	}
	return n.SystemNetwork.Listen(addr)
}

func TestTheAgentWaitsForTheAddressOfAListener(t *testing.T) {
	for flag, s := range map[string]settings{"--http": {http: missingAddr}, "--consul": {consul: missingAddr}} {
		s.bind = netip.MustParseAddrPort("127.0.0.1:0")
		if err := tryAddresses(t.Context(), s, host.Host{Network: onlyLoopback{}}); !isLate(err) {
			t.Errorf("without the address of %s, a start is worth trying: %v", flag, err)
		}
	}
}

// After such a move the agent would wait for ever for the old address.
func TestTheAgentNeverMovesAwayFromTheAddressOfAListener(t *testing.T) {
	for flag, s := range map[string]settings{"": {}, "--http": {http: missingAddr}, "--dns": {dns: missingAddr}, "--consul": {consul: missingAddr}} {
		s.bind = netip.MustParseAddrPort("0.0.0.0:7946")
		w := addressWatch{advertiser: advertiser{settings: s}, current: advertised{addr: missingAddr, home: address.Local{Addr: missingAddr.Addr()}}}
		if w.mayMove() != (flag == "") {
			t.Errorf("with %q at its address, it may move: %v", flag, w.mayMove())
		}
	}
}
