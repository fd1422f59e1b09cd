package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

// firstCheckLimit is how long "service add" waits to show a first result.
const firstCheckLimit = 1500 * time.Millisecond

func serviceCommand() *cli.Command {
	return &cli.Command{
		Name:      "service",
		Usage:     "Add or remove a service on this member, or report on it",
		ArgsUsage: "add|remove|pass|warn|fail NAME",
		Description: `add tells every member about a program on this host, and keeps checking it. With
only a port, the check is a TCP connection. The service outlasts a restart, and
adding it again replaces it. A check that runs a command goes in the agent's file.

pass, warn and fail report to a service that was added with --ttl. They and remove
take its ID, which is its name unless --id was given.

Examples:
  muster service add web --port 8080 --http /healthz --tag v2
  muster service add backup --ttl 2h
  muster service pass backup
  muster service fail backup --message 'the disk is full'
  muster service remove web`,
		Flags: clientFlags(append(definitionFlags(), &cli.StringFlag{Name: "message", Usage: "with pass, warn or fail: `TEXT` for people"})...),
		Action: withAgent(func(c *cli.Context, agent *client.Client) error {
			return explainOldAgent(changeService(c, agent), "have services")
		}),
	}
}

func definitionFlags() []cli.Flag {
	return []cli.Flag{
		&cli.IntFlag{Name: "port", Usage: "the `PORT` that it serves on"},
		&cli.StringFlag{Name: "http", Usage: "check that `PATH` on that port, or a URL, answers 2xx"},
		&cli.BoolFlag{Name: "tls-skip-verify", Usage: "accept any certificate from an https URL"},
		&cli.StringFlag{Name: "tcp", Usage: "check that `HOST:PORT` accepts a connection"},
		&cli.DurationFlag{Name: "ttl", Usage: "expect a report at least once in each `TIME`"},
		&cli.DurationFlag{Name: "interval", Usage: "`TIME` between checks (default: 1s)"},
		&cli.DurationFlag{Name: "timeout", Usage: "`TIME` after which a check has failed (default: 1s)"},
		&cli.IntFlag{Name: "fall", Usage: "`N` failures in a row make it unhealthy (default: 2)"},
		&cli.IntFlag{Name: "rise", Usage: "`N` passes in a row make it healthy again (default: 2)"},
		&cli.StringSliceFlag{Name: "tag", KeepSpace: true, Usage: "a `TAG` to find it by; may be repeated"},
		&cli.StringSliceFlag{Name: "meta", KeepSpace: true, Usage: "a `KEY=VALUE` for its clients; may be repeated"},
		&cli.StringFlag{Name: "id", Usage: "an `ID`, for two instances of one name on this member"},
		&cli.StringFlag{Name: "address", Usage: "its `IP` address, if that is not the member's"},
	}
}

func changeService(c *cli.Context, agent *client.Client) error {
	action, id := c.Args().Get(0), c.Args().Get(1)
	report := map[string]func(context.Context, string, string) (api.Service, error){
		"pass": agent.PassService, "warn": agent.WarnService, "fail": agent.FailService,
	}[action]
	stray := slices.IndexFunc(definitionFlags(), func(f cli.Flag) bool { return c.IsSet(f.Names()[0]) })
	switch {
	case report == nil && action != "add" && action != "remove":
		return usagef(`service cannot %.80q; give add, remove, pass, warn or fail, or list them with "muster services"`, action)
	case report == nil && c.IsSet("message"):
		return usagef("--message goes with pass, warn and fail; leave it out")
	case action == "add":
		return addService(c, agent, id)
	case stray >= 0:
		return usagef("--%s goes with add; leave it out", definitionFlags()[stray].Names()[0])
	case action == "remove":
		return change(c, func(ctx context.Context) (api.Done, error) { return agent.RemoveService(ctx, id) })
	}
	s, err := ask(c.Context, queryLimit, func(ctx context.Context) (api.Service, error) { return report(ctx, id, c.String("message")) })
	if err != nil {
		return err
	}
	return show(c, s, describeService)
}

func addService(c *cli.Context, agent *client.Client, name string) error {
	meta, err := parseTags("--meta", c.StringSlice("meta"))
	if err != nil {
		return err
	}
	for _, flag := range []string{"fall", "rise"} {
		if c.IsSet(flag) && c.Int(flag) == 0 { // The API would take it for the default.
			return usagef("--%s 0: give 1 or more", flag)
		}
	}
	def := api.ServiceDefinition{
		Name: name, ID: c.String("id"), Port: c.Int("port"), Address: c.String("address"), Tags: c.StringSlice("tag"), Meta: meta,
		Check: api.Check{
			TCP: c.String("tcp"), HTTP: c.String("http"), TLSSkipVerify: c.Bool("tls-skip-verify"), TTLMS: wholeMS(c.Duration("ttl")),
			IntervalMS: wholeMS(c.Duration("interval")), TimeoutMS: wholeMS(c.Duration("timeout")), Fall: c.Int("fall"), Rise: c.Int("rise"),
		},
	}
	s, err := ask(c.Context, changeLimit, func(ctx context.Context) (api.Service, error) { return agent.AddService(ctx, def) })
	if err != nil {
		return nameTheFlag(err)
	}
	if def.TTLMS == 0 {
		s = awaitFirstCheck(c.Context, agent, s)
	}
	return show(c, s, describeService)
}

// flagOfField has the fields that the API spells otherwise than the flags.
var flagOfField = map[string]string{
	"ttl_ms": "--ttl", "interval_ms": "--interval", "timeout_ms": "--timeout", "tls_skip_verify": "--tls-skip-verify", "tags": "--tag",
}

// nameTheFlag rewords a refusal that starts with such a field, which the user never typed.
func nameTheFlag(err error) error {
	if refused, ok := errors.AsType[*client.RefusedError](err); ok {
		if field, problem, _ := strings.Cut(refused.Message, ": "); flagOfField[field] != "" {
			refused.Message = flagOfField[field] + ": " + problem
		}
	}
	return err
}

// wholeMS keeps a time under a millisecond from becoming zero, which is the default.
func wholeMS(d time.Duration) int64 {
	if d > 0 {
		return max(1, d.Milliseconds())
	}
	return d.Milliseconds()
}

// awaitFirstCheck lets a wrong port or path show at once. The service has been
// added either way, so any error only ends the wait.
func awaitFirstCheck(ctx context.Context, agent *client.Client, s api.Service) api.Service {
	ctx, cancel := context.WithTimeout(ctx, firstCheckLimit)
	defer cancel()
	for s.Reason == api.ReasonNotChecked {
		time.Sleep(pollEvery)
		list, err := agent.Services(ctx, client.ServiceFilter{Name: s.Name})
		at := slices.IndexFunc(list.Services, func(o api.Service) bool { return o.Member == s.Member && o.ID == s.ID })
		if err != nil || at < 0 {
			break
		}
		s = list.Services[at]
	}
	return s
}

func describeService(out *page, s api.Service, _ time.Time) {
	who := plainf("%s on %s is ", s.ID, s.Member)
	if s.Healthy {
		out.line(who, span{green, "healthy"})
	} else {
		out.line(who, span{yellow, "not healthy"}, plainf(" (%s)", withDetail(s.Reason, s.Message)))
	}
}
