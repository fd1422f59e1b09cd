package upkeep

import (
	"fmt"
	"slices"
)

// CanDepart says why a member may not give up its seat, or "" if it may.
func CanDepart(v View, id uint64) string {
	voters := v.with(Voter)
	if !voters.has(id) {
		return ""
	}
	if !majority(voters) {
		return "a majority of the voters is not healthy"
	}
	// Those already leaving are as good as gone.
	out := voters.where(func(m Member) bool { return m.ID == id || m.Leaving })
	spares := group(v.Members).where(Member.spare)
	return goal{in: spares[:min(len(out), len(spares))], out: out}.refusal(voters)
}

// CanStop says whether the cluster works on without the given members, and why.
func CanStop(v View, ids []uint64) (bool, string) {
	voters := v.with(Voter)
	stopping := voters.where(func(m Member) bool { return slices.Contains(ids, m.ID) })
	if len(stopping) == 0 {
		return true, "no voter would stop"
	}
	rest := voters.without(stopping...)
	// One that is leaving may stop at any moment, and its drain has ended.
	staying := func(m Member) bool { return m.Healthy() && !m.Leaving }
	healthy, quorum := rest.count(staying), Quorum(len(voters))
	why := fmt.Sprintf("without %s, %d of %d voters would be healthy, and a quorum is %d", stopping, healthy, len(voters), quorum)
	if out := rest.where(func(m Member) bool { return !staying(m) }); healthy < quorum && len(out) > 0 {
		why += fmt.Sprintf(" (already down, behind, drained or leaving: %s)", out)
	}
	return healthy >= quorum, why
}

// ZoneTolerance is how many whole zones may fail, whichever they are, given the
// healthy voters in each.
func ZoneTolerance(healthy map[string]int, quorum int) (zones int) {
	var sizes []int
	left := 0
	for _, n := range healthy {
		sizes = append(sizes, n)
		left += n
	}
	slices.Sort(sizes)
	for _, n := range slices.Backward(sizes) {
		if left -= n; left < quorum {
			break
		}
		zones++
	}
	return zones
}
