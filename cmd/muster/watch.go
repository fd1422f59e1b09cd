package main

import (
	"context"
	"errors"
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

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
		Flags: queryFlags(
			&cli.StringSliceFlag{Name: "type", Usage: "only changes of `TYPE`: member, ready, forget, leader,\nvoter, lock, service or user; repeat it or use commas"},
		),
		Action: withAgent(watch),
	}
}

func watch(c *cli.Context, agent *client.Client) error {
	var types []api.EventType
	for _, t := range c.StringSlice("type") {
		types = append(types, api.EventType(t))
	}
	ctx, stop := whileRead(c)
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

// whileRead returns a context that ends at a signal, or when standard output loses its reader.
func whileRead(c *cli.Context) (context.Context, context.CancelFunc) {
	ctx, stop := untilSignal(c.Context)
	if out, ok := c.App.Writer.(*os.File); ok {
		go whenUnread(out, stop) // Nothing can interrupt its poll, so it ends with the process.
	}
	return ctx, stop
}

// whenUnread calls stop once a pipe has lost its reader. Otherwise
// "muster watch | head -1" would last until the next change, maybe for days.
func whenUnread(out *os.File, stop func()) {
	if info, err := out.Stat(); err != nil || info.Mode().Type() != os.ModeNamedPipe {
		return
	}
	fds := []unix.PollFd{{Fd: int32(out.Fd())}} // Errors are reported unasked.
	for {
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	if fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
		stop()
	}
}

func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
