package runner

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/scenario"
)

// A connected majority must have a leader within this time, or this many
// leases if that is longer.
const (
	electWithin = 5 * time.Second
	electLeases = 3
)

// vacancyEvery is how often a step that only waits looks for a time without a leader.
const vacancyEvery = 250 * time.Millisecond

// falseFailures judges each time that a member began to list another as failed.
func (c *Cluster) falseFailures() []check.Violation {
	var found []check.Violation
	own := map[string]api.Member{}
	for _, change := range c.recorder.Changes(c.began) {
		m := change.Member
		if m.Name == change.Observer {
			own[m.Name] = m
		}
		// After a wipe or a move, what is called failed may be the process that is gone.
		if !change.Became(api.Failed) || m.ID != own[m.Name].ID || m.Addr != own[m.Name].Addr {
			continue
		}
		found = append(found, c.history.Judge(check.Accusation{
			At: change.At, Observer: change.Observer, Subject: m.Name, Cause: string(m.Cause),
			Allowance: max(scenario.Timings(c.members[change.Observer].config).FailAfter, scenario.Timings(c.members[m.Name].config).FailAfter),
		})...)
	}
	return found
}

// wait lets time pass, and watches for a vacancy meanwhile.
func (c *Cluster) wait(ctx context.Context, d time.Duration) error {
	end := time.Now().Add(d)
	for time.Until(end) > vacancyEvery && sleep.For(ctx, vacancyEvery) == nil {
		c.judgeVacancy()
	}
	return sleep.For(ctx, time.Until(end))
}

// judgeVacancy looks back over a time without a leader. It runs before each change of
// conditions, while the views are still those of that time. It also runs while a step
// waits, since a leader that comes late would end the vacancy before it was judged.
func (c *Cluster) judgeVacancy() {
	last, waitLimit := c.lastLease(), electWithin
	for _, m := range c.members {
		waitLimit = max(waitLimit, electLeases*scenario.Timings(m.config).Lease)
	}
	if last.Member == "" || time.Since(last.Until) < waitLimit || last.Until.Equal(c.judgedVacancy) {
		return
	}
	v := check.Vacancy{Since: last.Until, Until: time.Now(), Timeout: waitLimit}
	views := c.recorder.Views(c.names...)
	for name, view := range views {
		var voters []string
		for _, m := range view.Members {
			switch {
			case !votes(m):
			case m.ID == views[m.Name].Members[m.Name].ID:
				voters = append(voters, m.Name)
			default:
				voters = append(voters, "") // Down, or its name now belongs to another.
			}
		}
		// A member that has replaced another by name hides that one's seat, and
		// one that has restarted lists the others only once it has a verdict.
		hidden := c.wipes
		for other, m := range c.members {
			if _, listed := view.Members[other]; !listed && m.alive != nil && !m.leaving {
				hidden++
			}
		}
		if len(voters) > 0 {
			v.Voters = append(v.Voters, append(voters, make([]string, hidden)...))
		}
		// A majority of today's voters may have been none a moment ago, as before "muster recover".
		if earlier := c.votersAt(name, v.Until.Add(-waitLimit)); len(earlier) > 0 {
			v.Voters = append(v.Voters, earlier)
		}
		m, own := c.members[name], view.Members[name]
		mayLead := m.config.Priority == nil || *m.config.Priority > 0
		if mayLead && !m.drained && own.Ready && time.Since(c.becameFit(name)) >= waitLimit {
			v.Willing = append(v.Willing, name)
		}
	}
	if found := c.history.JudgeVacancy(v); found != nil {
		c.violations, c.judgedVacancy = append(c.violations, found...), last.Until
	}
}

func votes(m api.Member) bool { return m.Role == api.RoleVoter || m.Role == api.RoleLeader }

// becameFit is when a member last learned that it was a voter and ready. The member's
// own ready_since would not do, since a step may have set its clock.
func (c *Cluster) becameFit(name string) (at time.Time) {
	fit := false
	for _, change := range c.recorder.Changes(c.began) {
		if change.Observer != name || change.Member.Name != name {
			continue
		}
		if !fit {
			at = change.At
		}
		fit = votes(change.Member) && change.Member.Ready
	}
	return at
}

// votersAt names those that a member took for the voters at some time.
func (c *Cluster) votersAt(observer string, at time.Time) []string {
	voters := map[string]bool{}
	for _, change := range c.recorder.Changes(c.began) {
		switch {
		case change.Observer != observer || change.At.After(at):
		case votes(change.Member) && change.Type != api.EventForget:
			voters[change.Member.Name] = true
		default:
			delete(voters, change.Member.Name)
		}
	}
	return slices.Sorted(maps.Keys(voters))
}
