package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func servicesCommand() *cli.Command {
	return &cli.Command{
		Name:      "services",
		Usage:     "List the services, and where each is healthy",
		ArgsUsage: "[NAME]",
		Description: `The list is this agent's own view, so it needs no leader. With a name, the exit
status is 0 only if a listed instance is healthy.

Examples:
  muster services
  muster services web --tag v2 --healthy
  muster services db --wait 30s && start-app`,
		Flags: queryFlags(
			&cli.StringSliceFlag{Name: "tag", KeepSpace: true, Usage: "only instances with the tag `TAG`; may be repeated"},
			&cli.BoolFlag{Name: "healthy", Usage: "only those that are healthy"},
			waitFlag(),
		),
		Action: withAgent(listServices),
	}
}

func listServices(c *cli.Context, agent *client.Client) error {
	filter := client.ServiceFilter{Name: strings.ToLower(c.Args().First()), Tags: c.StringSlice("tag"), Healthy: c.Bool("healthy")}
	yes := func(list api.Services) bool {
		return filter.Name == "" || slices.ContainsFunc(list.Services, func(s api.Service) bool { return s.Healthy })
	}
	list, err := await(c, func(ctx context.Context) (api.Services, error) { return agent.Services(ctx, filter) }, yes)
	if err != nil {
		return explainOldAgent(err, "have services")
	}
	found := yes(list)
	if c.IsSet("healthy") && !filter.Healthy {
		list.Services = slices.DeleteFunc(list.Services, func(s api.Service) bool { return s.Healthy })
	}
	err = showVerdict(c, list, describeServices, found)
	if len(list.Services) == 0 && !c.Bool("json") {
		note(c.App.ErrWriter, "%s", whyNoServices(filter.Name, len(filter.Tags) > 0 || c.IsSet("healthy")))
	}
	return err
}

// whyNoServices explains an empty list. It does not put the name in a command to
// copy, since a name that nobody has is often mistyped.
func whyNoServices(name string, filtered bool) string {
	switch {
	case filtered:
		return "no instance matches; leave out --tag and --healthy to list them all"
	case name != "":
		return "no member has a service named " + name + `; "muster services" lists them, and "muster service add" adds one`
	}
	return `no member has a service; add one with "muster service add NAME --port PORT"`
}

func describeServices(out *page, list api.Services, now time.Time) {
	rows := []row{heading("NAME", "ID", "MEMBER", "ADDRESS", "HEALTHY", "FOR", "TAGS", "WHY")}
	for _, s := range list.Services {
		health := span{green, "yes"}
		if !s.Healthy {
			health = span{red, "no:" + s.Reason}
		}
		rows = append(rows, row{
			plain(s.Name), plain(s.ID), plain(s.Member), plain(shownAddr(s)), health, plain(ageOf(s.Since, now)),
			plain(orDash(strings.Join(s.Tags, ","))), plain(orDash(s.Message)),
		})
	}
	out.table("", rows)
}

// serviceRows is a member's services, each followed by its checks.
func serviceRows(services []api.Service, now time.Time) (rows []row) {
	for _, s := range services {
		health, why := span{green, "healthy"}, ""
		if !s.Healthy {
			health, why = span{red, "not healthy"}, " ("+s.Reason+")"
		}
		rows = append(rows, row{{bold, s.ID}, health, plainf("for %s%s, at %s", ageOf(s.Since, now), why, shownAddr(s))})
		for _, c := range s.Checks {
			rows = append(rows, row{plainf("  %s check", c.Kind), plain(string(c.Status)), plain(orDash(c.Output))})
		}
	}
	return rows
}

// shownAddr leaves out the port of a service that has none.
func shownAddr(s api.Service) string { return strings.TrimSuffix(s.Addr, ":0") }
