package agent

import (
	"encoding/base64"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/agent/internal/dns"
	"github.com/muster/muster/internal/host"
)

const (
	minTokenBytes = 16
	maxTokenBytes = 1024
)

// listeners is the ports that an agent opens beside the gossip port. Each is nil without its flag.
type listeners struct {
	public, consul net.Listener
	dns            *dns.Sockets
}

// openListeners opens all of them or none.
func openListeners(s settings, network host.Network) (l listeners, err error) {
	if l.public, err = listenPublic(s, network); err == nil {
		l.consul, err = listenConsul(s, network)
	}
	if err == nil {
		l.dns, err = listenDNS(s)
	}
	if err != nil {
		l.close()
		return listeners{}, err
	}
	return l, nil
}

func (l listeners) close() {
	for _, ln := range []net.Listener{l.public, l.consul} {
		if ln != nil {
			_ = ln.Close() // Its server may have closed it already.
		}
	}
	l.dns.Close()
}

// listenFlags gives the flag of each address at which the agent listens.
func (s *settings) listenFlags() map[netip.AddrPort]string {
	flags := map[netip.AddrPort]string{s.bind: "--bind", s.http: "--http", s.dns: "--dns", s.consul: "--consul"}
	delete(flags, netip.AddrPort{})
	return flags
}

// parseListener reads the address of a listener, and refuses one that another flag has.
func (s *settings) parseListener(flag, given string, defaultPort uint16) (netip.AddrPort, error) {
	addr, err := parseListenFlag(given, defaultPort)
	if err != nil {
		return addr, badConfig("%s %.100q: %w", flag, given, err)
	}
	if other, taken := s.listenFlags()[addr]; taken {
		return addr, badConfig("%s and %s are both %s; give %s another port, such as %d", flag, other, addr, flag, defaultPort)
	}
	return addr, nil
}

func (s *settings) checkToken(flag, token string) error {
	notVisible := func(r rune) bool { return r <= ' ' || r > '~' }
	isToken := func(key []byte) bool { return base64.StdEncoding.EncodeToString(key) == token }
	switch {
	case len(token) < minTokenBytes || len(token) > maxTokenBytes || strings.ContainsFunc(token, notVisible):
		return badConfig(`%s: give one word of %d to %d ASCII characters, such as from "muster keygen"`, flag, minTokenBytes, maxTokenBytes)
	case slices.ContainsFunc(s.Keys, isToken):
		return badConfig(`%s holds the gossip key, which every reader would then send in the clear; make another with "muster keygen"`, flag)
	}
	return nil
}
