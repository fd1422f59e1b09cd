package agent

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/muster/muster/agent/internal/httpapi"
	"github.com/muster/muster/internal/host"
)

// listenPublic opens the read-only listener. It is nil without --http.
func listenPublic(s settings, network host.Network) (net.Listener, error) {
	if !s.http.IsValid() {
		return nil, nil
	}
	ln, err := network.Listen(s.http)
	if err != nil {
		return nil, fmt.Errorf("--http: %w; give a free port on an address of this host", err)
	}
	return ln, nil
}

// advertisedHTTP is where other members' hosts reach the read-only listener of
// a member at addr. It is empty if they cannot.
func advertisedHTTP(s settings, addr netip.AddrPort) string {
	switch ip := s.http.Addr(); {
	case !ip.IsValid(), ip.IsLoopback() && !addr.Addr().IsLoopback(), !ip.IsLoopback() && s.HTTPToken == "":
		return ""
	case ip.IsUnspecified():
		return netip.AddrPortFrom(addr.Addr(), s.http.Port()).String()
	}
	return s.http.String()
}

func (a *agent) servePublic(ctx context.Context) error {
	if a.public == nil {
		return nil
	}
	access := httpapi.Access{Token: a.settings.HTTPToken, Loopback: a.settings.http.Addr().IsLoopback()}
	if access == (httpapi.Access{}) {
		a.log.Info("with no --http-token-file, --http serves only the status codes of /healthz, /readyz and /v1/leader/self", "addr", a.settings.http)
	} else {
		a.log.Info("serving the read-only API", "addr", a.settings.http)
	}
	return httpapi.ServePublic(ctx, a.public, backend{a}, a.log, a.readiness, access)
}
