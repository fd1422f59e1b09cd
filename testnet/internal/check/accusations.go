package check

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/muster/muster/testnet/internal/link"
)

// A link that is worse than this, in either direction, is not counted on.
const (
	usableLoss  = 0.1
	usableDelay = 100 * time.Millisecond
)

// Conditions is the truth about a cluster from one moment on.
type Conditions struct {
	From  time.Time
	Rules []link.Rule
	// Healthy names the members that run, unpaused, with a sound clock and disk.
	Healthy []string
}

// History is every change of conditions, oldest first.
type History []Conditions

// during returns the conditions that held at any moment of a period, its ends
// included, or nil if the run began after the period did.
func (h History) during(since, until time.Time) History {
	first := sort.Search(len(h), func(i int) bool { return !h[i].From.Before(since) })
	end := sort.Search(len(h), func(i int) bool { return h[i].From.After(until) })
	if first == 0 {
		return nil
	}
	return h[first-1 : end]
}

// Accusation is one member's verdict that another has failed.
type Accusation struct {
	At                time.Time
	Observer, Subject string
	Cause             string
	// Allowance is how long before At a fault may have ended and still excuse
	// the verdict: a probe that began during a fault can time out after it.
	Allowance time.Duration
}

// Judge returns a violation if, for the whole allowance, both members were
// healthy and could exchange either UDP or TCP.
func (h History) Judge(a Accusation) []Violation {
	period := h.during(a.At.Add(-a.Allowance), a.At)
	if period == nil {
		return nil
	}
	udp, tcp := true, true
	for _, c := range period {
		if !slices.Contains(c.Healthy, a.Observer) || !slices.Contains(c.Healthy, a.Subject) {
			return nil
		}
		udp = udp && c.usable(a.Observer, a.Subject, link.UDP) && c.usable(a.Subject, a.Observer, link.UDP)
		tcp = tcp && c.usable(a.Observer, a.Subject, link.TCP) && c.usable(a.Subject, a.Observer, link.TCP)
	}
	if !udp && !tcp {
		return nil
	}
	return []Violation{{a.At, FalseFailure, a.Observer, fmt.Sprintf(
		"%s called %s failed (%s), though it had been healthy and in reach for at least %v",
		a.Observer, a.Subject, a.Cause, a.Allowance)}}
}

func (c Conditions) usable(from, to string, proto link.Proto) bool {
	var loss float64
	var delay time.Duration
	for _, r := range c.Rules {
		if r.Hits(from, to, proto) {
			if r.Reject {
				return false
			}
			loss += r.Loss
			delay += r.Delay + r.Jitter
		}
	}
	return loss <= usableLoss && delay <= usableDelay
}
