package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/link"
	"github.com/muster/muster/testnet/internal/report"
	"github.com/muster/muster/testnet/internal/scenario"
)

const (
	// When no view changes, a condition is tested less often the longer the
	// wait has lasted, within these bounds. The longer one is less than a lease.
	recheckSoonest = 25 * time.Millisecond
	recheckLatest  = 500 * time.Millisecond
	queryWithin    = 2 * time.Second
)

// condition returns nil when it holds, and otherwise says why not.
type condition func(ctx context.Context) error

func (c *Cluster) await(ctx context.Context, within time.Duration, holds condition) error {
	for since := time.Now(); ; {
		err := holds(ctx)
		if err == nil || !c.nextChange(ctx, since, within) {
			return err
		}
	}
}

// nextChange waits for a reason to look again, and is false once the time is up.
func (c *Cluster) nextChange(ctx context.Context, since time.Time, limit time.Duration) bool {
	waited := time.Since(since)
	left := limit - waited
	if left <= 0 {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-c.recorder.Changed():
	case <-time.After(min(left, max(recheckSoonest, waited/10), recheckLatest)):
	}
	c.judgeVacancy()
	return true
}

func (c *Cluster) expect(ctx context.Context, e *scenario.Expect, pick *picker) error {
	holds := c.compile(e, pick)
	if pick.err != nil {
		return c.unmet(ctx, check.Expectation, "line %d: %v", e.Line, pick.err)
	}
	since := time.Now()
	if err := c.await(ctx, e.Within, holds); err != nil {
		return c.unmet(ctx, check.Expectation, "line %d: expected %s, but %v", e.Line, e.Text, err)
	}
	took := round(time.Since(since))
	first := c.lastLease()
	for met := time.Now(); c.nextChange(ctx, met, e.For); {
		err := holds(ctx)
		if err == nil && e.Steady {
			err = unbroken(first, c.lastLease())
		}
		if err != nil {
			return c.unmet(ctx, check.Expectation, "line %d: expected %s, but after %v %v", e.Line, e.Text, round(time.Since(since)), err)
		}
	}
	if ctx.Err() == nil {
		c.note(report.Note, nil, "met in %v: %s", took, e.Text)
	}
	return ctx.Err()
}

// compile fixes the members that an expectation means, and returns its test.
func (c *Cluster) compile(e *scenario.Expect, pick *picker) condition {
	lists := []scenario.Who{e.SeenBy, e.Leader, e.Voting, e.NotVoting, e.VIP}
	for _, listed := range e.Statuses {
		lists = append(lists, listed.Who)
	}
	for _, s := range e.Serving {
		lists = append(lists, s.Who)
	}
	picked := pick.many(lists)
	seenBy, leaders, voting, notVoting, vip := picked[0], picked[1], picked[2], picked[3], picked[4]
	subjects, serving := picked[5:], picked[5+len(e.Statuses):]
	asksStatus := e.Healthy != nil || e.Voters != nil || e.FailureTolerance != nil || e.Problem != "" || len(voting)+len(notVoting) > 0
	asksViews := asksStatus || e.Converged || len(e.Statuses)+len(e.Serving) > 0
	return func(ctx context.Context) error {
		observers := seenBy
		if len(observers) == 0 {
			observers = c.up()
		}
		if err := cmp.Or(c.checkLeader(e, leaders, seenBy), c.checkVIP(vip, e.NoVIP)); err != nil {
			return err
		}
		if len(observers) == 0 && (asksViews || !e.NoLeader && !e.NoVIP) {
			return errors.New("no member is up")
		}
		for i, listed := range e.Statuses {
			if err := c.checkStatus(observers, subjects[i], listed.Status, e.Cause); err != nil {
				return err
			}
		}
		for i, s := range e.Serving {
			if err := c.checkServing(ctx, observers, s.Service, serving[i]); err != nil {
				return err
			}
		}
		if e.Converged {
			if err := c.converged(ctx, observers); err != nil {
				return err
			}
		}
		if !asksStatus {
			return nil
		}
		return c.eachStatus(ctx, observers, func(s api.Status) error { return checkVoters(e, s, voting, notVoting) })
	}
}

// holder returns the lease that runs now, if its holder does too.
func (c *Cluster) holder() (check.Lease, error) {
	held, ok := c.leases.Current(time.Now())
	if !ok || !c.members[held.Member].up() {
		return held, errors.New("nobody leads")
	}
	return held, nil
}

func (c *Cluster) checkLeader(e *scenario.Expect, among, seenBy []string) error {
	held, err := c.holder()
	switch {
	case e.NoLeader && err == nil:
		return fmt.Errorf("%s leads", held.Member)
	case len(among) == 0 && !e.SameLeader && !e.Steady:
		return nil
	case err != nil:
		return err
	case len(among) > 0 && !slices.Contains(among, held.Member):
		return fmt.Errorf("%s leads, and not one of %s", held.Member, strings.Join(among, " "))
	case e.SameLeader:
		if err := unbroken(c.atFault, held); err != nil {
			return err
		}
	}
	return check.OneLeader(c.recorder.Views(seenBy...), held)
}

// unbroken returns nil if the later lease is the earlier one, renewed in time.
func unbroken(earlier, later check.Lease) error {
	switch {
	case later.Token != earlier.Token:
		return fmt.Errorf("%s leads with token %d, and the token was %d", later.Member, later.Token, earlier.Token)
	case !later.From.Equal(earlier.From):
		return fmt.Errorf("the lease of %s lapsed and was regained", later.Member)
	}
	return nil
}

func (c *Cluster) checkStatus(observers, subjects []string, want api.MemberStatus, cause api.Cause) error {
	for _, subject := range subjects {
		others := link.Others(observers, subject)
		if len(others) == 0 {
			if want != api.Alive {
				return fmt.Errorf("nobody else is there to see %s", subject)
			}
			others = observers // Its own view, which is empty if it is down.
		}
		for _, observer := range others {
			switch m := c.recorder.Member(observer, subject); {
			case m.Name == "":
				return fmt.Errorf("%s does not list %s", observer, subject)
			case m.Status != want || want != api.Alive && cause != "" && m.Cause != cause:
				return errors.New(strings.TrimSuffix(fmt.Sprintf("%s lists %s as %s (%s)", observer, subject, m.Status, m.Cause), " ()"))
			}
		}
	}
	return nil
}

func checkVoters(e *scenario.Expect, s api.Status, voting, notVoting []string) error {
	var voters []string
	for _, v := range s.Voters {
		if v.State == api.VoterFull {
			voters = append(voters, v.Name)
		}
	}
	switch {
	case e.Healthy != nil && s.Healthy && !*e.Healthy:
		return errors.New("says that the cluster is healthy")
	case e.Healthy != nil && !s.Healthy && *e.Healthy:
		return fmt.Errorf("says that the cluster is not healthy, and has %s", problemWords(s.Problems))
	case e.Voters != nil && len(voters) != *e.Voters,
		len(link.Others(voting, voters...)) > 0,
		len(link.Others(notVoting, voters...)) < len(notVoting):
		return fmt.Errorf("says that the voters are %s", nameWords(voters))
	case e.FailureTolerance != nil && s.FailureTolerance != *e.FailureTolerance:
		return fmt.Errorf("says that %d more voters may fail", s.FailureTolerance)
	case e.Problem != "" && !slices.ContainsFunc(s.Problems, func(p api.Problem) bool { return p.Code == e.Problem }):
		return fmt.Errorf("has %s", problemWords(s.Problems))
	}
	return nil
}

func (c *Cluster) eachStatus(ctx context.Context, observers []string, test func(api.Status) error) error {
	ctx, cancel := context.WithTimeout(ctx, queryWithin)
	defer cancel()
	for _, name := range observers {
		status, err := c.members[name].client().Status(ctx)
		if err != nil {
			return fmt.Errorf("%s gave no status: %w", name, err)
		}
		if err := test(status); err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
	}
	return nil
}

// converged requires views that are right, and agents that know it.
func (c *Cluster) converged(ctx context.Context, observers []string) error {
	if err := check.EqualViews(c.recorder.Views(observers...)); err != nil {
		return err
	}
	return c.eachStatus(ctx, observers, func(s api.Status) error {
		if !s.Converged {
			return errors.New("says that its view has not converged")
		}
		return nil
	})
}

// settled requires the members that are up to converge and follow one leader.
func (c *Cluster) settled(ctx context.Context) error {
	up := c.up()
	views := c.recorder.Views(up...)
	if err := check.EqualViews(views); err != nil {
		return err
	}
	held, err := c.holder()
	if err != nil {
		if len(up) > 0 {
			err = fmt.Errorf("%w (%s says: %s)", err, up[0], views[up[0]].Leader.Reason)
		}
		return err
	}
	if err := check.OneLeader(views, held); err != nil {
		return err
	}
	return c.converged(ctx, up)
}
