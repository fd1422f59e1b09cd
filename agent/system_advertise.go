package agent

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/address"
	"github.com/muster/muster/internal/host"
)

// routeLookupLimit bounds the wait for join names, which need not resolve yet.
const routeLookupLimit = time.Second

// advertiseAddr chooses the address that other members dial, and says why.
func advertiseAddr(s settings, h host.Host) (addr netip.AddrPort, why string, err error) {
	name, port, err := address.Split(s.Advertise)
	if err != nil {
		return netip.AddrPort{}, "", badConfig("--advertise %q: %w", s.Advertise, err)
	}
	ip, why, err := advertiseIP(s, h, name)
	if err != nil {
		return netip.AddrPort{}, "", err
	}
	return netip.AddrPortFrom(ip.Unmap(), cmp.Or(port, s.bind.Port())), why, nil
}

func advertiseIP(s settings, h host.Host, name string) (netip.Addr, string, error) {
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip, "it was given by --advertise", nil
	}
	bind := s.bind.Addr()
	if name == "" && !bind.IsUnspecified() {
		return bind, "it is the bind address", nil
	}
	if s.host != nil {
		return netip.Addr{}, "", badConfig("this host has no interfaces to choose from; give --bind or --advertise an IP address")
	}
	locals, err := localAddrs()
	if err != nil {
		return netip.Addr{}, "", fmt.Errorf("cannot list the network interfaces: %w; give --advertise an IP address", err)
	}
	if name != "" {
		ip, err := address.OnInterface(locals, name, bind.Is6())
		if err != nil {
			return netip.Addr{}, "", badConfig("--advertise %q: %w", name, err)
		}
		return ip, "it is on " + name + ", given by --advertise", nil
	}
	if ip, ok := onlyLoopbackPeers(s.Join); ok {
		return ip, "every join address is on loopback", nil
	}
	// Not a configuration error: the network may be up by the next start.
	return address.Pick(locals, routesToPeers(h.Network, s.Join), bind.Is6())
}

func localAddrs() ([]address.Local, error) {
	ifaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var locals []address.Local
	for _, iface := range ifaces {
		if iface.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, err := iface.Addrs()
		if err != nil {
			return nil, err
		}
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				locals = append(locals, address.Local{Interface: iface.Name, Addr: prefix.Addr()})
			}
		}
	}
	return locals, nil
}

// onlyLoopbackPeers recognises a cluster on one host, and returns the loopback
// address of its family.
func onlyLoopbackPeers(peers []string) (netip.Addr, bool) {
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	for _, peer := range peers {
		name, _, _ := address.Split(peer)
		ip, _ := netip.ParseAddr(name)
		if name != "localhost" && !ip.IsLoopback() {
			return netip.Addr{}, false
		}
		if ip.Is6() {
			loopback = netip.IPv6Loopback()
		}
	}
	return loopback, len(peers) > 0
}

// routesToPeers asks the kernel how it would reach each peer. Connecting a UDP
// socket sends nothing.
func routesToPeers(network host.Network, peers []string) []address.Route {
	ctx, cancel := context.WithTimeout(context.Background(), routeLookupLimit)
	defer cancel()
	routes := make([][]address.Route, len(peers))
	var wg sync.WaitGroup
	for i, peer := range peers {
		wg.Go(func() {
			name, _, _ := address.Split(peer)
			ips, _ := network.LookupHost(ctx, name)
			for _, ip := range ips {
				conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip.Unmap(), address.DefaultPort)))
				if err != nil {
					continue
				}
				routes[i] = append(routes[i], address.Route{Peer: peer, From: conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr()})
				conn.Close()
			}
		})
	}
	wg.Wait()
	return slices.Concat(routes...)
}
