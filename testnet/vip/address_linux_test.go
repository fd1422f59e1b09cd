package vip

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/testnet/internal/lan"
)

// The client's neighbour entries last for minutes here, so each move that it
// follows shows that the announcement reached it.
func (c *cluster) rememberNeighboursLong(h *lan.Host) {
	for _, family := range []string{"ipv4", "ipv6"} {
		h.Sysctl(family+"/neigh/eth0/base_reachable_time_ms", "1200000")
		h.Sysctl(family+"/neigh/eth0/delay_first_probe_time", "600")
	}
}

func TestTheAddressesPassOnAndTheClientFollows(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.rememberNeighboursLong(c.client)
	holder := c.float(ipv4, ipv6+"/64")
	c.awaitMove(ipv6, nil)
	for _, sig := range []syscall.Signal{syscall.SIGTERM, kill} {
		c.vips[holder].Signal(sig)
		if sig == syscall.SIGTERM {
			c.awaitExit(c.vips[holder], 0)
		}
		c.awaitMove(ipv6, holder)
		holder = c.awaitMove(ipv4, holder)
	}
}

// The lifetime and the lock last for minutes here, so only the watcher can help.
func TestTheWatcherOfAKilledVIPRemovesTheAddressAndReleases(t *testing.T) {
	slow(t)
	c := newCluster(t)
	holder := c.float(ipv4, ipv6, "--ttl", "10m")
	c.vips[holder].Kill()
	next := c.awaitMove(ipv4, holder)
	if out := next.Run("muster", "locks"); !strings.Contains(out, "killed") {
		t.Errorf("locks does not say that the last holder was killed:\n%s", out)
	}
}

// alone is one host that is a whole cluster, and a client.
func alone(t *testing.T, args ...string) (*cluster, *lan.Host) {
	c := newHosts(t, "web1")
	h := c.servers[0]
	c.agents[h] = h.StartAgent("--expect", "1")
	c.serveName(h)
	if len(args) > 0 {
		c.float(args...)
	}
	return c, h
}

func TestItRefusesBeforeItTakesTheLock(t *testing.T) {
	t.Parallel()
	lan.Need(t, "setpriv")
	c, h := alone(t)
	c.awaitHealthy()
	refuses := func(status int, says, line string) {
		t.Helper()
		out, err := h.Try(strings.Fields(line)...)
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != status || !strings.Contains(out, says) || strings.Contains(out, "\n") {
			t.Errorf("%s: want status %d and one line with %q, got %v", line, status, says, err)
		}
	}
	refuses(2, "without CAP_NET_ADMIN (to add it); run this as root", "setpriv --bounding-set -net_admin muster vip "+ipv4)
	refuses(2, "without CAP_NET_RAW", "setpriv --bounding-set -net_raw muster vip "+ipv6)
	refuses(2, "give an IP address", "muster vip web.example")
	refuses(2, "--ttl 10ms: ", "muster vip "+ipv4+" --ttl 10ms")
	refuses(2, "a lock's name", "muster vip "+ipv4+" --name "+strings.Repeat("x", 200))
	refuses(1, "name the interface with --dev", "muster vip 10.9.9.9")
	refuses(1, "no such interface", "muster vip "+ipv4+" --dev eth7")
	refuses(1, "broadcast address", "muster vip 10.0.0.255")
	h.IP("address add " + ipv4 + "/32 dev eth0")
	refuses(1, "if it is this host's own address, give a spare one", "muster vip "+ipv4)
	refuses(1, `"ip address del 10.0.0.100/32 dev eth0"`, "muster vip "+ipv6+" "+ipv4)
	h.Run("muster", "vip", "--clean", ipv4)
	if !strings.Contains(h.IP("address show dev eth0"), ipv4) {
		t.Error("an address that was not muster's was removed")
	}
	h.IP("link add eth1 type veth peer name eth2", "address add 10.0.0.50/24 dev eth1")
	refuses(1, "both eth0 and eth1", "muster vip 10.0.0.101")
	h.Sysctl("ipv6/conf/eth1/disable_ipv6", "1")
	refuses(1, "IPv6 is off on eth1", "muster vip "+ipv6+" --dev eth1")
	if out := h.Run("muster", "locks", "--json"); strings.Contains(out, "vip-") {
		t.Errorf("a lock was taken: %s", out)
	}
}

func TestALeftoverIsRemovedAndARunningVIPsAddressIsNot(t *testing.T) {
	slow(t)
	c, h := alone(t, ipv4, ipv6, "--ttl", "10m")
	for _, flags := range [][]string{{ipv4}, {ipv6, "--clean"}} {
		if out, err := h.Try(append([]string{"muster", "vip"}, flags...)...); err == nil || !strings.Contains(out, `another "muster vip"`) {
			t.Errorf("beside a running vip, %v says %q", flags, out)
		}
	}
	if n := c.check.arrived(ipv4); n != 1 {
		t.Errorf("the address arrived %d times", n)
	}
	c.inflict(doubleFaults[0], h)
	c.vips[h].Kill()
	h.Run("muster", "vip", "--clean", ipv6)
	c.awaitNobody(ipv6)
	c.awaitMove(ipv4, nil)
	c.startVIP(h)
	c.awaitNobody(ipv4)
	c.awaitLog(c.vips[h], "removed 10.0.0.100, which an earlier run left behind")
}

func TestAnAddressThatIsRemovedByHandComesBack(t *testing.T) {
	slow(t)
	// With this TTL, no refresh is due within the test.
	c, h := alone(t, ipv4, ipv6, "--ttl", "1h")
	for _, ip := range []string{ipv4, ipv6} {
		c.awaitMove(ip, nil)
		h.IP("address flush dev eth0 to " + ip)
		c.awaitLog(c.vips[h], ip+" is gone from eth0")
		c.awaitMove(ip, nil)
	}
}

func TestAnAddressThatSomebodyElseAddsEndsVIP(t *testing.T) {
	slow(t)
	c, h := alone(t, ipv4)
	h.IP("address add " + ipv4 + "/24 dev eth0")
	c.awaitExit(c.vips[h], 1)
	if out := h.IP("address show dev eth0"); strings.Contains(out, ipv4+"/32") || !strings.Contains(out, ipv4+"/24") {
		t.Errorf("want only the other's copy:\n%s", out)
	}
}

// The agents talk over eth0 and the address is on eth1, so only the carrier tells.
func TestAHostWithoutACarrierStandsBack(t *testing.T) {
	slow(t)
	c := newCluster(t)
	const ip = "10.0.1.100"
	c.Switch.IP("link add br1 up type bridge")
	for i, h := range c.Hosts {
		c.Switch.IP("link add name " + h.Name + "-1 up master br1 type veth peer name eth1 netns " + h.Namespace)
		h.IP("link set eth1 up", fmt.Sprintf("address add 10.0.1.%d/24 dev eth1", i+1))
	}
	first := c.float(ip, "--ttl", "10m")
	c.Switch.IP("link set dev " + first.Name + "-1 down")
	second := c.awaitMove(ip, first)
	c.awaitLog(c.vips[first], "standing by: eth1 has no carrier")
	c.awaitQueue(1)

	second.IP("link set eth1 down")
	third := c.awaitMove(ip, second)
	second.IP("link set eth1 up")
	c.awaitQueue(1)
	c.Switch.IP("link del dev " + second.Name + "-1") // A waiter leaves the queue too.
	c.awaitQueue(0)

	third.IP("link set eth1 down")
	c.awaitNobody(ip)
	c.Switch.IP("link set dev " + first.Name + "-1 up")
	if next := c.awaitMove(ip, nil); next != first {
		t.Errorf("%s has the address, though only %s has a carrier", next, first)
	}
}

func TestANeighbourThatMissedTheMoveLearnsOfIt(t *testing.T) {
	slow(t)
	c := newCluster(t)
	c.rememberNeighboursLong(c.client)
	old := c.float(ipv4, ipv6)
	c.awaitMove(ipv6, nil)
	side := []*lan.Host{old, c.client}
	c.Cut(side, c.others(old)[:2])
	c.Await(func() error {
		if on := c.check.holding(ipv4); len(on) != 1 || on[0] == old {
			return fmt.Errorf("the address is on %v", on)
		}
		return nil
	})
	time.Sleep(5 * time.Second) // The quick announcements are over by then.
	mac := strings.Fields(strings.SplitAfter(old.IP("link show eth0"), "link/ether")[1])[0]
	for _, ip := range []string{ipv4, ipv6} {
		if entry := c.client.IP("neighbour show " + ip); !strings.Contains(entry, mac) {
			t.Fatalf("the client does not remember the old holder, %s, so this proves nothing: %s", mac, entry)
		}
	}
	c.Heal()
	c.awaitMove(ipv4, old)
	c.awaitMove(ipv6, old)
}

func TestTheAddressIsNeverASource(t *testing.T) {
	slow(t)
	c, h := alone(t, ipv4, ipv6)
	c.awaitMove(ipv6, nil)
	// These make the floating address the oldest of IPv4, and the closest match of IPv6.
	h.IP("address del 10.0.0.1/24 dev eth0", "address add 10.0.0.1/24 dev eth0", "route add default dev eth0", "route add default via fd00::2")
	for _, peer := range []string{"10.0.0.101", "198.51.100.1", "224.0.0.9", "fd00::101", "2001:db8::1"} {
		if route := h.IP("route get " + peer); !strings.Contains(route, "src 10.0.0.1 ") && !strings.Contains(route, "src fd00::1 ") {
			t.Errorf("the route is %s", route)
		}
	}
}

func TestTheAddressAnswersThroughARouterAndUnderEachARPIgnore(t *testing.T) {
	slow(t)
	c, h := alone(t)
	router, far := c.client, c.Unplugged("far")
	router.IP("link add eth1 up type veth peer name eth0 netns "+far.Namespace, "address add 10.0.9.1/24 dev eth1", "address add fd09::1/64 dev eth1 nodad")
	far.IP("link set eth0 up", "address add 10.0.9.2/24 dev eth0", "address add fd09::2/64 dev eth0 nodad", "route add default via 10.0.9.1", "route add default via fd09::1")
	h.IP("route add default via "+router.IPv4, "route add default via "+router.IPv6)
	router.Sysctl("ipv4/ip_forward", "1")
	router.Sysctl("ipv6/conf/all/forwarding", "1")
	h.Sysctl("ipv4/conf/all/rp_filter", "1")
	c.vipArgs = []string{ipv4, ipv6}
	for _, mode := range []string{"0", "1", "2", "3", "8"} {
		h.Sysctl("ipv4/conf/all/arp_ignore", mode)
		c.startVIP(h)
		if mode >= "3" {
			c.awaitExit(c.vips[h], 1)
			c.awaitLog(c.vips[h], "with arp_ignore at "+mode)
			// This shows that the refusal is needed.
			h.IP("address add " + ipv4 + "/32 dev eth0 scope host")
			router.IP("neighbour flush dev eth0")
			h.IP("neighbour replace " + router.IPv4 + " dev eth0 lladdr " + strings.Fields(strings.SplitAfter(router.IP("link show eth0"), "link/ether")[1])[0])
			if _, err := get(far, ipv4, time.Second); err == nil {
				t.Errorf("under arp_ignore %s the address is answered", mode)
			}
			h.IP("address del " + ipv4 + "/32 dev eth0")
			continue
		}
		for _, ip := range c.vipArgs {
			c.awaitMove(ip, nil)
			// An announcement makes no entry, so the router must ask.
			router.IP("neighbour flush dev eth0")
			c.Await(func() error {
				_, err := c.answering(far, ip)
				return err
			})
		}
		c.vips[h].Signal(syscall.SIGTERM)
		c.awaitExit(c.vips[h], 0)
	}
}

func TestTheAgentNeverAdvertisesTheAddress(t *testing.T) {
	slow(t)
	c, h := alone(t, ipv4, "--ttl", "10m")
	// The floating address is now the first of eth0, and the route to the join address.
	for _, flags := range [][]string{nil, {"--advertise", "eth0"}, {"--join", ipv4}} {
		c.agents[h].Kill()
		c.agents[h] = h.StartAgent(append(flags, "--expect", "1")...)
		c.awaitHealthy()
		if out := h.Run("muster", "members"); !strings.Contains(out, "10.0.0.1:7946") || len(c.check.holding(ipv4)) != 1 {
			t.Errorf("with %v, and the address on %v:\n%s", flags, c.check.holding(ipv4), out)
		}
	}
	c.agents[h].Kill()
	c.agents[h] = h.StartAgent("--expect", "1", "--advertise", "10.0.0.101")
	if out, err := h.Try("muster", "vip", "10.0.0.101"); err == nil || !strings.Contains(out, "that this host's agent advertises") {
		t.Errorf("for the agent's own address, vip says %q", out)
	}
}

func TestWithoutAQuorumNobodyHasTheAddress(t *testing.T) {
	slow(t)
	c := newCluster(t)
	holder := c.float(ipv4)
	rest := c.others(holder)[:2]
	for _, h := range rest {
		c.agents[h].Kill()
	}
	c.awaitNobody(ipv4)
	c.startAgent(rest[0])
	c.awaitMove(ipv4, nil)
}
