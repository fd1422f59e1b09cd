package agent

import (
	"cmp"
	"context"
	"fmt"

	"github.com/muster/muster/agent/internal/dns"
)

const (
	defaultDNSPort   = 8600
	defaultDNSDomain = "muster"
	// defaultDatacenter is Consul's, and stands in for a missing --cluster.
	defaultDatacenter = "dc1"
)

func (s *settings) resolveDNS() (err error) {
	domain, err := dns.ParseDomain(cmp.Or(s.DNSDomain, defaultDNSDomain))
	if err != nil {
		return badConfig("--dns-domain %.120q: %w", s.DNSDomain, err)
	}
	if s.DNSDomain = domain; s.DNS == "" {
		return nil
	}
	s.dns, err = s.parseListener("--dns", s.DNS, defaultDNSPort)
	return err
}

// listenDNS opens the port for DNS. It is nil without --dns.
func listenDNS(s settings) (*dns.Sockets, error) {
	if !s.dns.IsValid() {
		return nil, nil
	}
	sockets, err := dns.Listen(s.dns)
	if err != nil {
		return nil, fmt.Errorf("--dns: %w; give a free port on an address of this host (one below 1024 takes CAP_NET_BIND_SERVICE)", err)
	}
	return sockets, nil
}

func serveDNS(ctx context.Context, s settings, sockets *dns.Sockets, cfg dns.Config) error {
	if sockets == nil {
		return nil
	}
	cfg.Domain, cfg.Datacenter = s.DNSDomain, cmp.Or(s.Cluster, defaultDatacenter)
	s.Logger.Info("serving DNS", "addr", s.dns, "domain", s.DNSDomain)
	return dns.New(cfg).Run(ctx, sockets)
}
