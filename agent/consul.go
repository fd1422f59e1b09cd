package agent

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/muster/muster/agent/internal/consul"
	"github.com/muster/muster/agent/internal/httpapi"
	"github.com/muster/muster/internal/host"
)

const defaultConsulPort = 8500

func (s *settings) resolveConsul() (err error) {
	switch {
	case s.Consul == "" && s.ConsulToken != "":
		return badConfig("--consul-token-file guards the listener of --consul; give both or neither")
	case s.Consul == "":
		return nil
	case s.ConsulToken == "":
		return badConfig(`--consul needs a token, since any local user or web page can reach its port; run "muster keygen > consul.token" and give --consul-token-file consul.token`)
	case s.ConsulToken == s.HTTPToken:
		return badConfig(`--consul-token-file holds the token of --http, whose readers could then write; make another with "muster keygen"`)
	}
	if err := s.checkToken("--consul-token-file", s.ConsulToken); err != nil {
		return err
	}
	if s.consul, err = s.parseListener("--consul", s.Consul, defaultConsulPort); err != nil {
		return err
	}
	if s.consulInTheClear() && !s.Insecure {
		return badConfig("--consul %s would send its token over the network in the clear; use 127.0.0.1, or give --tls-cert and --tls-key, or --insecure on a network that you trust", s.consul)
	}
	return nil
}

func (s *settings) consulInTheClear() bool {
	return s.consul.IsValid() && !s.consul.Addr().IsLoopback() && s.TLS == nil
}

// listenConsul opens the port for Consul's API. It is nil without --consul.
func listenConsul(s settings, network host.Network) (net.Listener, error) {
	if !s.consul.IsValid() {
		return nil, nil
	}
	ln, err := network.Listen(s.consul)
	if err != nil {
		return nil, fmt.Errorf("--consul: %w; give a free port on an address of this host, or stop the Consul agent that has it", err)
	}
	return s.secure(ln), nil
}

func serveConsul(ctx context.Context, s settings, ln net.Listener, cfg consul.Config) error {
	if ln == nil {
		return nil
	}
	cfg.Token, cfg.Datacenter = s.ConsulToken, cmp.Or(s.Cluster, defaultDatacenter)
	s.Logger.Info("serving Consul's API", "addr", s.consul, "tls", s.TLS != nil, "datacenter", cfg.Datacenter)
	return httpapi.ServeOther(ctx, ln, consul.MaxConns, func(conns int) http.Handler {
		cfg.Conns = conns
		return consul.New(cfg)
	}, s.Logger.With("listener", "--consul"))
}
