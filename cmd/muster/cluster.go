package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func initCommand() *cli.Command {
	return &cli.Command{
		Name:  "init",
		Usage: "Found a cluster whose agents were started without --expect",
		Description: `Run it once, on one member, after the members have met. It is safe to repeat.

Examples:
  muster init`,
		Flags:  clientFlags(),
		Action: withAgent(func(c *cli.Context, agent *client.Client) error { return change(c, agent.Init) }),
	}
}

func joinCommand() *cli.Command {
	return &cli.Command{
		Name:      "join",
		Usage:     "Introduce this agent to other members",
		ArgsUsage: "ADDRESS...",
		Description: `Each address is an IP address or a DNS name, with an optional port. One that
answers is enough. It says what happened at each, and exits with 1 if none of
them leads to another member. It is safe to repeat.

Examples:
  muster join db1 db2
  muster join 10.0.0.1:7946,[fd00::2]:7946`,
		Flags: clientFlags(),
		Action: withAgent(func(c *cli.Context, agent *client.Client) error {
			return change(c, func(ctx context.Context) (api.Done, error) { return agent.Join(ctx, c.Args().Slice()...) })
		}),
	}
}
