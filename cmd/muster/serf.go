package main

import (
	"context"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

// maxPayload is more than any event or query holds. The agent knows how much fits.
const maxPayload = 8 << 10

func tagsCommand() *cli.Command {
	return &cli.Command{
		Name:  "tags",
		Usage: "Show or change this member's tags",
		Description: `A change reaches every member. It lasts until the agent restarts or reloads its
configuration, so put lasting tags there.

Examples:
  muster tags
  muster tags --set role=db --set rack=r2 --delete canary`,
		Flags: queryFlags(
			&cli.StringSliceFlag{Name: "set", KeepSpace: true, Usage: "set the tag `KEY=VALUE`; may be repeated"},
			&cli.StringSliceFlag{Name: "delete", Usage: "delete the tag `KEY`; may be repeated"},
		),
		Action: withAgent(showOrSetTags),
	}
}

func showOrSetTags(c *cli.Context, agent *client.Client) error {
	set, err := parseTags("--set", c.StringSlice("set"))
	if err != nil {
		return err
	}
	call, limit := agent.Tags, queryLimit
	if c.IsSet("set") || c.IsSet("delete") {
		change := api.TagsChange{Set: set, Delete: c.StringSlice("delete")}
		call, limit = func(ctx context.Context) (api.Tags, error) { return agent.SetTags(ctx, change) }, changeLimit
	}
	own, err := ask(c.Context, limit, call)
	if err != nil {
		return err
	}
	return show(c, own, func(out *page, own api.Tags, _ time.Time) {
		for _, key := range slices.Sorted(maps.Keys(own.Tags)) {
			out.line(plain(key + "=" + own.Tags[key]))
		}
	})
}

func eventCommand() *cli.Command {
	return &cli.Command{
		Name:      "event",
		Usage:     "Send an event to every member's handlers",
		ArgsUsage: "NAME [PAYLOAD]",
		Description: `The name and the payload may have about 470 bytes together; a payload of - is read
from standard input. Nothing confirms that an event arrived, and a member that is
down misses it. To know who got something, use "muster query".

Examples:
  muster event deploy 4f2a9c1`,
		Flags: clientFlags(
			&cli.BoolFlag{Name: "coalesce", Usage: "let members skip it if a later event of this name\ncomes within about a second"},
		),
		Action: withAgent(sendEvent),
	}
}

func sendEvent(c *cli.Context, agent *client.Client) error {
	payload, err := readPayload(c)
	if err != nil {
		return err
	}
	req := api.EventRequest{Name: c.Args().First(), Payload: payload, Coalesce: c.Bool("coalesce")}
	return change(c, func(ctx context.Context) (api.Done, error) { return agent.SendEvent(ctx, req) })
}

func readPayload(c *cli.Context) ([]byte, error) {
	if c.Args().Get(1) != "-" {
		return []byte(c.Args().Get(1)), nil
	}
	payload, err := io.ReadAll(io.LimitReader(os.Stdin, maxPayload+1))
	if len(payload) > maxPayload {
		return nil, usagef("the payload has over %d bytes; send a reference to the data instead", maxPayload)
	}
	return payload, err
}

func queryCommand() *cli.Command {
	return &cli.Command{
		Name:      "query",
		Usage:     "Ask the members' handlers, and print their answers",
		ArgsUsage: "NAME [PAYLOAD]",
		Description: `A member answers with what its handler for the query prints, up to about 950
bytes. One with no such handler only acknowledges it. A payload of - is read from
standard input. The exit status is 1 if no member got the query.

Examples:
  muster agent --handler query:load=uptime ...
  muster query load
  muster query --tag 'role=web|api' --timeout 10s version`,
		Flags: clientFlags(
			&cli.StringSliceFlag{Name: "node", Usage: "ask only the member `NAME`; repeat it or use commas"},
			&cli.StringSliceFlag{Name: "tag", KeepSpace: true, Usage: "ask only those with a tag `KEY=PATTERN`, matched whole"},
			&cli.DurationFlag{Name: "timeout", Usage: "wait up to `TIME` for answers\n(default: 3.2s for each digit in the number of members)"},
			&cli.IntFlag{Name: "relay-factor", Base: 10, Usage: "also send each answer through `N` other members"},
		),
		Action: withAgent(sendQuery),
	}
}

func sendQuery(c *cli.Context, agent *client.Client) (err error) {
	relays := c.Int("relay-factor")
	if relays < 0 || relays > math.MaxUint8 {
		return usagef("--relay-factor %d: give a number from 0 to %d", relays, math.MaxUint8)
	}
	req := api.QueryRequest{Name: c.Args().First(), Members: splitNames(c.StringSlice("node")), RelayFactor: uint8(relays)}
	if c.IsSet("node") && len(req.Members) == 0 {
		return usagef("--node names no member; give one, or leave it out to ask all")
	}
	if ms := flagMS(c, "timeout"); ms != nil {
		req.TimeoutMS = *ms
	}
	if req.Tags, err = parseTags("--tag", c.StringSlice("tag")); err != nil {
		return err
	}
	if req.Payload, err = readPayload(c); err != nil {
		return err
	}
	result, err := ask(c.Context, changeLimit+c.Duration("timeout"), func(ctx context.Context) (api.QueryResult, error) { return agent.Query(ctx, req) })
	if err != nil {
		return err
	}
	return showVerdict(c, result, describeAnswers, len(result.Acks) > 0)
}

func describeAnswers(out *page, result api.QueryResult, _ time.Time) {
	responses := map[string]string{}
	for _, r := range result.Responses {
		responses[r.From] = string(r.Payload)
	}
	var rows []row
	for _, name := range result.Acks {
		text, responded := responses[name]
		if !responded {
			rows = append(rows, row{plain(name), {dim, "(no response)"}})
			continue
		}
		for line := range strings.SplitSeq(strings.TrimRight(text, "\r\n"), "\n") {
			rows = append(rows, row{plain(name), plain(line)})
		}
	}
	out.table("", rows)
	out.line(plainf("%d acknowledged, %d responded", len(result.Acks), len(result.Responses)))
}

func rttCommand() *cli.Command {
	return &cli.Command{
		Name:      "rtt",
		Usage:     "Estimate the round trip between two members",
		ArgsUsage: "NAME [NAME]",
		Description: `With one name, the other is this member. The estimate comes from Serf's network
coordinates, which take a few minutes to settle.

Examples:
  muster rtt db2
  muster rtt db2 db3`,
		Flags: queryFlags(),
		Action: withAgent(func(c *cli.Context, agent *client.Client) error {
			from, to := "", c.Args().First()
			if c.NArg() == 2 {
				from, to = to, c.Args().Get(1)
			}
			rtt, err := ask(c.Context, queryLimit, func(ctx context.Context) (api.RTT, error) { return agent.RTT(ctx, from, to) })
			if err != nil {
				return err
			}
			return show(c, rtt, func(out *page, rtt api.RTT, _ time.Time) {
				out.line(plainf("%s to %s and back: about %.3f ms", rtt.From, rtt.To, rtt.RTTMS))
			})
		}),
	}
}
