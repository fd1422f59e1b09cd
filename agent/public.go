package agent

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/muster/muster/agent/internal/httpapi"
	"github.com/muster/muster/agent/internal/readiness"
	"github.com/muster/muster/internal/host"
)

const defaultHTTPPort = 7947

func (s *settings) resolveHTTP() (err error) {
	switch {
	case s.HTTP == "" && s.HTTPToken != "":
		return badConfig("--http-token-file guards the listener of --http; give both or neither")
	case s.HTTP == "":
		return nil
	case s.HTTPToken != "":
		if err := s.checkToken("--http-token-file", s.HTTPToken); err != nil {
			return err
		}
	}
	s.http, err = s.parseListener("--http", s.HTTP, defaultHTTPPort)
	return err
}

// listenPublic opens the read-only listener. It is nil without --http.
func listenPublic(s settings, network host.Network) (net.Listener, error) {
	if !s.http.IsValid() {
		return nil, nil
	}
	ln, err := network.Listen(s.http)
	if err != nil {
		return nil, fmt.Errorf("--http: %w; give a free port on an address of this host", err)
	}
	return s.secure(ln), nil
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

func servePublic(ctx context.Context, s settings, ln net.Listener, routes httpapi.Backend, keeper *readiness.Keeper) error {
	if ln == nil {
		return nil
	}
	access := httpapi.Access{Token: s.HTTPToken, Loopback: s.http.Addr().IsLoopback()}
	if access == (httpapi.Access{}) {
		s.Logger.Info("with no --http-token-file, --http serves only the status codes of /healthz, /readyz and /v1/leader/self", "addr", s.http)
	} else {
		s.Logger.Info("serving the read-only API", "addr", s.http, "tls", s.TLS != nil)
	}
	return httpapi.ServePublic(ctx, ln, routes, s.Logger, keeper, access)
}
