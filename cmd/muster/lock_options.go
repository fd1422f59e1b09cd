package main

import (
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/internal/lockclient"
)

// lockOptionFlags are for each command that holds a lock.
func lockOptionFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "service", Usage: "wait only while the service `NAME` is healthy here, and let go when it is not"},
		&cli.IntFlag{Name: "priority", Usage: "waiters with a higher `NUMBER` are served first (default: 0)"},
		&cli.DurationFlag{Name: "preempt", Usage: "let go for a waiter of higher priority, once that has waited for `TIME`\n(default: never)"},
	}
}

// lockOptions reads those flags, and --yield. The agent checks their ranges.
func lockOptions(c *cli.Context) (lockclient.Options, error) {
	o := lockclient.Options{Service: strings.TrimSpace(c.String("service")), Priority: c.Int("priority"), Yield: c.Bool("yield")}
	if c.IsSet("preempt") {
		o.Preempt = new(c.Duration("preempt"))
	}
	if c.IsSet("service") && o.Service == "" {
		return o, usagef("--service is empty; name a service, or leave it out")
	}
	return o, nil
}

// nameTheTTL rewords the refusal of a TTL. Only the agent knows the range, which
// it gives first for people, and then in the API's milliseconds.
func nameTheTTL(err error, ttl time.Duration) error {
	if words, _, ok := strings.Cut(err.Error(), "; ttl_ms "); ok {
		return usagef("--ttl %v: %s", ttl, words)
	}
	return err
}
