package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func whyCommand() *cli.Command {
	return &cli.Command{
		Name:      "why",
		Usage:     "Show the evidence for a member's status, or what has happened",
		ArgsUsage: "[NAME]",
		Description: `With a name: what was seen, by whom and when, who still reaches the member,
and its recent changes. With none: the last changes of leader and their causes,
and what happened to the voters, members and services. Both outlast a restart.

Examples:
  muster why db2
  muster why
  muster why --all`,
		Flags:  queryFlags(&cli.BoolFlag{Name: "all", Usage: "with no name: show all that is remembered, not only the last 50 changes"}),
		Action: withAgent(explain),
	}
}

func explain(c *cli.Context, agent *client.Client) error {
	if !c.Args().Present() {
		return showHistory(c, agent)
	}
	name := c.Args().First()
	detail, err := ask(c.Context, queryLimit, func(ctx context.Context) (api.MemberDetail, error) { return agent.Member(ctx, name) })
	if err != nil {
		return suggestMember(c.Context, agent, name, err)
	}
	if err := show(c, detail, describeMember); err != nil {
		return err
	}
	if !c.Bool("json") && onlyOthersReach(c.Context, agent, detail) {
		note(c.App.ErrWriter, "this agent got no answer from %s itself, so look at the network between the two hosts", name)
	}
	return nil
}

// onlyOthersReach reports whether a member is alive only on the word of witnesses.
func onlyOthersReach(ctx context.Context, agent *client.Client, m api.MemberDetail) bool {
	if m.Status != api.Alive || len(m.ReachedBy) == 0 {
		return false
	}
	list, err := ask(ctx, queryLimit, func(ctx context.Context) (api.Members, error) {
		return agent.FindMembers(ctx, client.Filter{Name: regexp.QuoteMeta(m.Name)}) // Only Self is wanted.
	})
	return err == nil && list.Self != m.Name && !slices.Contains(m.ReachedBy, list.Self)
}

// suggestMember improves on the refusal of an unknown name, if it can.
func suggestMember(ctx context.Context, agent *client.Client, name string, err error) error {
	var refused *client.RefusedError
	if !errors.As(err, &refused) || refused.StatusCode != http.StatusNotFound {
		return err
	}
	list, _ := ask(ctx, queryLimit, agent.Members) // Without a list there is no guess.
	var names []string
	for _, m := range list.Members {
		names = append(names, m.Name)
	}
	if guess, ok := closest(name, names); ok {
		return fmt.Errorf("%w (did you mean %q?)", err, guess)
	}
	return fmt.Errorf(`%w; for a service or a lock, run "muster services NAME" or "muster locks NAME"`, err)
}

var causeWords = map[api.Cause]string{
	api.CauseCrashed:     "Its agent crashed: the host is up, and refuses connections to the agent's port.",
	api.CauseUnreachable: "It is unreachable: nothing comes back, so the host is down or paused, or the network to it is cut.",
	api.CauseStalled:     "It is stalled: the host accepts connections, and the agent does not answer.",
	api.CauseStopped:     "Its agent said that it was stopping, and is expected back.",
	api.CauseLeft:        "It said that it was leaving for good.",
}

var roleWords = map[api.Role]string{
	api.RoleLeader:  "the leader",
	api.RoleVoter:   "a voter",
	api.RoleLearner: "a learner",
	api.RoleMember:  "a member without a vote",
}

func describeMember(out *page, m api.MemberDetail, now time.Time) {
	describeStanding(out, m, now)

	var seen, changes, serviceChanges []row
	for _, e := range m.Evidence {
		seen = append(seen, moment(e.Time, now, plain(e.Message)))
	}
	for _, change := range m.History {
		changes = append(changes, moment(change.Time, now, statusSpan(change.Status), plain(withDetail(string(change.Cause), change.Message)+orEarlier(change.OrEarlier))))
	}
	for _, e := range m.ServiceHistory {
		serviceChanges = append(serviceChanges, moment(e.Time, now, plain(e.Service), plain(e.Message+orEarlier(e.OrEarlier))))
	}
	out.section("Services:", serviceRows(m.Services, now))
	out.section("What was seen:", seen)
	out.section("Recent changes:", changes)
	out.section("Recent changes of its services:", serviceChanges)
}

// describeStanding says how the member is now.
func describeStanding(out *page, m api.MemberDetail, now time.Time) {
	who, verb, since := ", at "+m.Addr+",", " has been ", ""
	if role, ok := roleWords[m.Role]; ok {
		who = ", " + role + " at " + m.Addr + ","
	}
	if !m.Since.IsZero() {
		since = fmt.Sprintf(" for %s (since %s)", ageOf(m.Since, now), clock(m.Since, now))
	}
	if m.Status == api.Failed || m.Status == api.Left {
		verb, since = " ", fmt.Sprintf(" %s ago (at %s)", ageOf(m.Since, now), clock(m.Since, now))
	}
	out.line(span{bold, m.Name}, plain(who+verb), statusSpan(m.Status), plain(since+"."))

	if words, ok := causeWords[m.Cause]; ok {
		out.line(plain(words))
	} else if m.Cause != "" {
		out.line(plainf("The cause is %s.", m.Cause))
	}
	if m.LastHeardMS == nil {
		out.line(plain("This agent knows of no sign of life from it."))
	} else {
		out.line(plainf("Its last sign of life was %s ago.", ageMS(m.LastHeardMS)))
	}
	switch {
	case len(m.ReachedBy) > 0 && m.Status == api.Alive:
		out.line(plainf("It answered %s just now.", listOf(m.ReachedBy)))
	case len(m.ReachedBy) > 0:
		out.line(plainf("It still answers %s, so look at the network between it and this host.", listOf(m.ReachedBy)))
	case m.Status == api.Failed || m.Status == api.Suspect:
		out.line(plain("No member is known to reach it."))
	}
	if m.Version != "" {
		out.line(plainf("Its agent is muster %s.", m.Version))
	}
	switch {
	case m.Ready:
		out.line(plain("It is ready."))
	case m.Status == api.Alive:
		out.line(plain("It has been "), span{yellow, "not ready"}, plainf(" for %s (%s).", ageOf(m.ReadySince, now), withDetail(m.Reason, m.Message)))
	}
}
