// Package address reads the addresses that operators type, and picks the one
// that a host advertises.
package address

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// DefaultPort is the gossip port when an address names none.
const DefaultPort = 7946

// maxPeers bounds a list of join addresses, which are dialled in parallel.
const maxPeers = 1024

// maxHostName is DNS's limit, with the final dot.
const maxHostName = 254

var hostName = regexp.MustCompile(`^\w[\w.-]*$`)

// Split separates an IP address or a name from its optional port, which is 0
// when absent. The host is empty for ":7946".
func Split(s string) (host string, port uint16, err error) {
	bare := s
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		bare = s[1 : len(s)-1]
	}
	if _, err := netip.ParseAddr(bare); err == nil {
		return bare, 0, nil
	}
	if strings.Contains(s, "/") {
		return "", 0, errors.New("give a host and an optional port, with no scheme, path or netmask")
	}
	host = s
	if strings.Contains(s, ":") {
		var digits string
		if host, digits, err = net.SplitHostPort(s); err != nil {
			return "", 0, errors.New("write it like 10.0.0.1, 10.0.0.1:7946 or [fd00::1]:7946")
		}
		n, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || n == 0 {
			return "", 0, errors.New("the port must be a number from 1 to 65535")
		}
		port = uint16(n)
	}
	if _, err := netip.ParseAddr(host); err == nil || host == "" {
		return host, port, nil
	}
	if strings.Trim(host, "0123456789.") == "" {
		return "", 0, errors.New("write an IP address like 10.0.0.1, and a port like 10.0.0.1:7946")
	}
	if len(host) > maxHostName || !hostName.MatchString(host) {
		return "", 0, errors.New("it is neither an IP address nor a name")
	}
	return host, port, nil
}

// Peers splits join addresses on commas, trims them, drops blanks and repeats,
// and checks their form. Names need not resolve yet.
func Peers(lists []string) ([]string, error) {
	var peers []string
	seen := map[string]bool{"": true}
	for peer := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if peer = strings.TrimSpace(peer); seen[peer] {
			continue
		}
		seen[peer] = true
		host, _, err := Split(peer)
		if ip, _ := netip.ParseAddr(host); err == nil && (host == "" || ip.IsUnspecified()) {
			err = errors.New("name the host of another member")
		}
		if err != nil {
			return nil, fmt.Errorf("bad address %.300q: %w", peer, err)
		}
		if peers = append(peers, peer); len(peers) > maxPeers {
			return nil, fmt.Errorf("more than %d addresses; a few members are enough to find the rest", maxPeers)
		}
	}
	return peers, nil
}
