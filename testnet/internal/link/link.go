// Package link describes network faults, in terms that every test network shares.
package link

import "time"

// Proto selects the traffic that a rule applies to.
type Proto int

// The kinds of traffic.
const (
	All Proto = iota
	UDP
	TCP
)

// Rule damages the packets that go from any member of From to any other member
// of To. The way back is untouched. Rules add up.
type Rule struct {
	From, To []string
	Proto    Proto
	// Loss is the share of packets dropped. 1 is a cut.
	Loss float64
	// Reject answers as a firewall does: a TCP reset, or port unreachable.
	Reject bool

	// Only the memory network can make the rest.
	Delay time.Duration
	// Jitter adds up to this much to each packet, which reorders datagrams.
	Jitter time.Duration
	// Duplicate is the share of datagrams delivered twice.
	Duplicate float64
}
