package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/api"
)

// View is what one member believes.
type View struct {
	Members map[string]api.Member
	Leader  api.Leader
}

// LeaderName is the member that the view takes for the leader, or "".
func (v View) LeaderName() string {
	if v.Leader.Leader == nil {
		return ""
	}
	return *v.Leader.Leader
}

// EqualViews says why the views are not yet right, or returns nil. They are
// right when each lists every owner of a view as alive, as the process that
// the owner says it is, and nobody else as alive or suspect.
func EqualViews(views map[string]View) error {
	names := slices.Sorted(maps.Keys(views))
	for _, observer := range names {
		listed := views[observer].Members
		for _, name := range names {
			m, ok := listed[name]
			own, running := views[name].Members[name]
			switch {
			case !running:
				return fmt.Errorf("%s does not answer", name)
			case !ok:
				return fmt.Errorf("%s does not list %s", observer, name)
			case m.Status != api.Alive:
				return fmt.Errorf("%s lists %s as %s (%s)", observer, name, m.Status, m.Cause)
			case m.ID != own.ID || m.Boot != own.Boot || m.Addr != own.Addr:
				return fmt.Errorf("%s lists %s as boot %d of %s at %s, and it is boot %d of %s at %s",
					observer, name, m.Boot, m.ID, m.Addr, own.Boot, own.ID, own.Addr)
			}
		}
		if len(listed) == len(names) {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(listed)) {
			if _, up := views[name]; !up && (listed[name].Status == api.Alive || listed[name].Status == api.Suspect) {
				return fmt.Errorf("%s still lists %s as %s", observer, name, listed[name].Status)
			}
		}
	}
	return nil
}

// OneLeader says why the views do not all name the holder of a lease, with its
// token, or returns nil.
func OneLeader(views map[string]View, held Lease) error {
	for _, observer := range slices.Sorted(maps.Keys(views)) {
		switch v := views[observer]; {
		case v.LeaderName() == "":
			return fmt.Errorf("%s knows no leader (%s)", observer, v.Leader.Reason)
		case v.LeaderName() != held.Member || v.Leader.Token != held.Token:
			return fmt.Errorf("%s follows %s with token %d, and %s holds the lease with token %d",
				observer, v.LeaderName(), v.Leader.Token, held.Member, held.Token)
		}
	}
	return nil
}
