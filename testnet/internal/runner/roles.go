package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/link"
	"github.com/muster/muster/testnet/internal/scenario"
)

// picker turns the words of one step into members. It keeps the first error.
type picker struct {
	cluster *Cluster
	// named holds the members that the step has named so far.
	named []string
	// These are fixed at their first use, so that each means one member throughout the step.
	leader, vip string
	err         error
}

func (p *picker) one(who scenario.Who) []string { return p.many([]scenario.Who{who})[0] }

// many resolves fixed names first, then the roles that have a choice, and
// "rest" last, so that the order of the words does not matter.
func (p *picker) many(lists []scenario.Who) [][]string {
	turn := map[string]int{scenario.Follower: 1, scenario.NonVoter: 1, scenario.Voter: 2, scenario.Rest: 3}
	picked := make([][]string, len(lists))
	for now := range 4 {
		for i, who := range lists {
			for _, word := range who {
				if turn[word] != now {
					continue
				}
				names := p.resolve(word)
				if len(names) == 0 && p.err == nil {
					p.err = fmt.Errorf("no member is left to be %q", word)
				}
				picked[i] = append(picked[i], link.Others(names, picked[i]...)...)
				if word != scenario.All && word != scenario.Rest {
					p.named = append(p.named, names...)
				}
			}
		}
	}
	return picked
}

func (p *picker) resolve(word string) []string {
	c := p.cluster
	p.leader = cmp.Or(p.leader, c.lastLease().Member)
	switch word {
	case scenario.All:
		return c.names
	case scenario.Rest:
		return link.Others(c.names, p.named...)
	case scenario.Leader:
		return []string{p.leader}
	case scenario.Follower, scenario.Voter, scenario.NonVoter:
		candidates := link.Others(c.up(), p.named...)
		if word == scenario.Follower {
			candidates = link.Others(candidates, p.leader)
		}
		for _, name := range candidates {
			if votes(c.recorder.Member(name, name)) == (word != scenario.NonVoter) {
				return []string{name}
			}
		}
		return nil
	}
	if word == scenario.VIPRole && c.scenario.VIP != nil {
		if p.vip == "" {
			p.vip, _ = c.addresses.Latest(time.Now())
		}
		return strings.Fields(p.vip)
	}
	if names, ok := c.labels[word]; ok {
		return names
	}
	return []string{word}
}

// lastLease is the newest lease, whether or not it still runs.
func (c *Cluster) lastLease() check.Lease {
	held, _ := c.leases.Current(c.began)
	return held
}

// Names lists the members, and the labels so far.
func (c *Cluster) Names() []string {
	return slices.Concat(c.names, slices.Sorted(maps.Keys(c.labels)))
}
