package upkeep

import (
	"cmp"
	"slices"
)

// crowding scores a set of voters, lower being better: first whether none may
// ever lead, then the pairs that share a zone, then those that share a host.
type crowding [3]int

func (c crowding) compare(d crowding) int { return slices.Compare(c[:], d[:]) }

func crowd(g group) crowding {
	c := crowding{1, 0, 0}
	for i, m := range g {
		c = c.plus(g[:i], m)
	}
	return c
}

// plus is the crowding of g with m added, where c is that of g.
func (c crowding) plus(g group, m Member) crowding {
	if m.Priority > 0 {
		c[0] = 0
	}
	for i := range g {
		if g[i].Zone == m.Zone {
			c[1]++
		}
		if g[i].Machine == m.Machine && m.Machine != "" {
			c[2]++
		}
	}
	return c
}

// pick returns the n spares that best join the voters. Among equals a learner
// wins, so that the choice holds from one step to the next.
func pick(voters, spares group, n int) (picked group) {
	for range min(n, len(spares)) {
		set := slices.Concat(voters, picked)
		base := crowd(set)
		picked = append(picked, slices.MinFunc(spares.without(picked...), func(a, b Member) int {
			return cmp.Or(base.plus(set, a).compare(base.plus(set, b)),
				cmp.Compare(b.Role, a.Role), cmp.Compare(b.preference(), a.preference()), cmp.Compare(a.ID, b.ID))
		}))
	}
	return picked
}

// preference ranks a member that is not ready just above one that never leads.
func (m Member) preference() int {
	if m.NotReady {
		return min(m.Priority, 1)
	}
	return 2 * m.Priority
}

// shed returns the n voters that are least missed. The leader is not among them.
func shed(voters group, leader uint64, n int) (dropped group) {
	for range n {
		set := voters.without(dropped...)
		others := set.where(func(m Member) bool { return m.ID != leader })
		if barred := others.where(func(m Member) bool { return !m.Eligible }); len(barred) > 0 {
			others = barred
		}
		dropped = append(dropped, slices.MinFunc(others, func(a, b Member) int {
			return cmp.Or(crowd(set.without(a)).compare(crowd(set.without(b))),
				cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.ID, a.ID))
		}))
	}
	return dropped
}

// respread returns the one swap that most improves the spread, if any does.
// It never unseats a leader that may lead.
func respread(voters, spares group, leader uint64) (in, out group) {
	best := crowd(voters)
	for _, v := range voters {
		if len(spares) == 0 || v.ID == leader && v.Priority > 0 {
			continue
		}
		rest := voters.without(v)
		spare := pick(rest, spares, 1)
		if c := crowd(rest).plus(rest, spare[0]); c.compare(best) < 0 {
			best, in, out = c, spare, group{v}
		}
	}
	return in, out
}

// Founders chooses a new cluster's voters.
func Founders(members []Member, policy int) []Member {
	eligible := group(members).where(func(m Member) bool { return m.Eligible })
	return pick(nil, eligible, Target(policy, len(eligible)))
}
