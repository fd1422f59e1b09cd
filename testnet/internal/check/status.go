package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/problem"
)

// Status returns every way in which one answer of GET /v1/status contradicts
// itself, or gives advice that could make a second leader.
func Status(s api.Status) error {
	var broken []error
	rule := func(holds bool, format string, args ...any) {
		if !holds {
			broken = append(broken, fmt.Errorf(format, args...))
		}
	}
	led := s.Leader != nil
	voters, healthy := 0, 0
	for _, v := range s.Voters {
		rule(v.Healthy == (v.Reason == ""), "%s has healthy=%t beside the reason %q", v.Name, v.Healthy, v.Reason)
		if v.State != api.VoterFull {
			continue
		}
		voters++
		if v.Healthy {
			healthy++
		}
		rule(v.Healthy || says(s, "voter "+v.Name+" "), "no problem names the unhealthy voter %s", v.Name)
		rule(led || v.NotReady == "" || says(s, "voter "+v.Name+" is not ready ("+v.NotReady),
			"there is no leader, and no problem says why %s is not ready", v.Name)
	}

	rule(s.Healthy == (led && healthy == voters), "healthy=%t with leader=%t and %d of %d voters healthy", s.Healthy, led, healthy, voters)
	rule(led != has(s, "no-leader", "no-quorum", "not-founded"), "leader=%t, and the problems say otherwise", led)
	rule(led == (s.Token != 0), "leader=%t with the token %d", led, s.Token)
	rule(led || !s.CaughtUp, "caught up with no leader")
	rule(voters == 0 || s.Quorum == voters/2+1, "a quorum of %d among %d voters", s.Quorum, voters)
	rule(s.FailureTolerance == max(0, healthy-s.Quorum), "%d may fail, with %d healthy and a quorum of %d", s.FailureTolerance, healthy, s.Quorum)
	rule(!has(s, "no-quorum") || healthy < s.Quorum, "no quorum, with %d healthy and a quorum of %d", healthy, s.Quorum)
	rule(s.Fresh || len(s.Drains) == 0, "drains are listed without fresh facts")
	rule(!s.Fresh || s.AgeMS != nil, "fresh facts have no age")

	mismatches := []string{"key-mismatch", "label-mismatch", "version-mismatch"}
	ownFaults := []string{"address-lost", "address-unreachable", "agent-stuck"}
	if has(s, mismatches...) {
		rule(slices.Contains(slices.Concat(ownFaults, mismatches), s.Problems[0].Code), "%s comes before a mismatch", s.Problems[0].Code)
		rule(!says(s, "muster recover"), "a recovery is advised beside a mismatch")
	}
	if has(s, ownFaults...) {
		rule(slices.Contains(ownFaults, s.Problems[0].Code), "%s comes before a fault of this member's own", s.Problems[0].Code)
		rule(!says(s, "muster recover"), "a recovery is advised beside a fault of this member's own")
	}
	// Beside a leader, a mismatch may be a stranger's, and a voter really down.
	if has(s, ownFaults...) || !led && has(s, mismatches...) {
		rule(!says(s, problem.BringBack) && !says(s, problem.Restart), "a restart of the others is advised, though they may be running")
	}
	rule(!led || !says(s, "muster recover"), "a recovery is advised beside a leader")
	return errors.Join(broken...)
}

func has(s api.Status, codes ...string) bool {
	return slices.ContainsFunc(s.Problems, func(p api.Problem) bool { return slices.Contains(codes, p.Code) })
}

func says(s api.Status, text string) bool {
	return slices.ContainsFunc(s.Problems, func(p api.Problem) bool { return strings.Contains(p.Message, text) })
}
