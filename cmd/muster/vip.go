package main

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/muster/internal/vip"
)

func vipCommand() *cli.Command {
	return &cli.Command{
		Name:      "vip",
		Usage:     "Keep an IP address on one host at a time",
		ArgsUsage: "ADDRESS...",
		Description: `Run it on each host that may have the address. It waits for a lock, and the
address is on this host only while the lock is. It lets go when it is stopped,
when its interface loses the carrier, and, if another host waits, when this
member is drained or not ready. It needs Linux, CAP_NET_ADMIN and CAP_NET_RAW.

Each ADDRESS is IPv4 or IPv6, and may end in /PREFIX. Several move together;
give them in the same order on every host, since the first names the lock.

Examples:
  muster vip 10.0.0.100
  muster vip 10.0.0.100 fd00::100 --service web    # only where web is healthy
  muster vip 10.0.0.100 --priority 10 --preempt 30s`,
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "dev", Usage: "the `INTERFACE` (default: the one on the address's subnet)"},
			&cli.DurationFlag{Name: "ttl", Usage: "the lock outlasts its last renewal by `TIME`\n(default: the shortest that the agent allows, usually 2s)"},
			&cli.StringFlag{Name: "name", Usage: "the `LOCK` (default: vip- and the first address)"},
		}, lockOptionFlags(), []cli.Flag{
			&cli.BoolFlag{Name: "yield", Usage: "changes nothing, since vip always yields"},
			&cli.BoolFlag{Name: "clean", Usage: "only remove the addresses if a killed vip left them here, and exit"},
			socketFlag(),
		}),
		Action: withAgent(func(c *cli.Context, agent *client.Client) error {
			stderr := newQueuedStderr(c.App.ErrWriter, newNoteQueue())
			err := keepAddresses(c, agent, stderr.note)
			if errors.Is(err, vip.ErrUnable) {
				err = usageError{err} // It would be no different after a restart.
			}
			return stderr.finish(err)
		}),
	}
}

func keepAddresses(c *cli.Context, agent *client.Client, notify vip.Notify) error {
	addresses, err := vip.Parse(c.Args().Slice())
	if err != nil {
		return usageError{err}
	}
	if c.Bool("clean") {
		return vip.Sweep(addresses, notify)
	}
	options, err := lockOptions(c)
	if err != nil {
		return err
	}
	if c.IsSet("yield") && !options.Yield {
		return usagef("vip always yields; leave out --yield")
	}
	// A leader of the first release cannot ask a holder to let go, and the address
	// is worth having without that. An order that was asked for is not given up.
	options.Yield, options.BestEffort = true, options.Priority == 0 && options.Preempt == nil
	lock := &vipLock{
		agent: agent, socket: c.String("socket"), addresses: addresses, notify: notify,
		name: strings.TrimSpace(cmp.Or(c.String("name"), "vip-"+addresses[0].Addr().String())), ttl: c.Duration("ttl"), options: options,
	}

	stops := []os.Signal{syscall.SIGTERM, syscall.SIGINT}
	if !signal.Ignored(syscall.SIGHUP) { // As under nohup.
		stops = append(stops, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(c.Context, stops...)
	defer stop()
	keeper, err := vip.Open(addresses, strings.TrimSpace(c.String("dev")), notify)
	if err != nil {
		return err
	}
	defer keeper.Close()
	return keeper.Run(ctx, lock.acquire)
}
