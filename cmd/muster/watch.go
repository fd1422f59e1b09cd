package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func watchCommand() *cli.Command {
	return &cli.Command{
		Name:  "watch",
		Usage: "Print a snapshot and then each change, as JSON lines",
		Description: `A reader that falls behind gets a new snapshot, whatever --type says. The
exit status is 3 when the agent goes away, and 0 after an interrupt.

Examples:
  muster watch
  muster watch --type leader | jq -r .leader.leader`,
		Flags: clientFlags(
			&cli.StringSliceFlag{Name: "type", Usage: "only changes of `TYPE`: member, ready, forget, leader,\nvoter, lock or user; repeat it or use commas"},
		),
		Action: withAgent(watch),
	}
}

func watch(c *cli.Context, agent *client.Client) error {
	var types []api.EventType
	for _, t := range c.StringSlice("type") {
		types = append(types, api.EventType(t))
	}
	ctx, stop := untilSignal(c.Context)
	defer stop()
	// The stream has no deadline, and a frozen agent would accept it in silence.
	if _, err := ask(ctx, queryLimit, agent.Leader); err != nil {
		return unlessInterrupted(ctx, err)
	}
	for ev, err := range agent.Watch(ctx, types...) {
		if err != nil {
			return unlessInterrupted(ctx, err)
		}
		if err := writeJSON(c.App.Writer, ev); err != nil {
			return err
		}
	}
	return nil
}

func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
