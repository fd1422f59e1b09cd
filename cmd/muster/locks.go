package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func locksCommand() *cli.Command {
	return &cli.Command{
		Name:      "locks",
		Usage:     "List the locks, with their holders, waiters and last runs",
		ArgsUsage: "[NAME]",
		Description: `The leader keeps the list, so with no leader the exit status is 1.
Below it is why a lock that is wanted has no holder, and who is asked to let go.
With a name: that lock and its last 20 runs.

Examples:
  muster locks
  muster locks nightly
  muster locks --json | jq -r '.locks[] | select(.name == "scheduler") | .holder'`,
		Flags: queryFlags(),
		Action: withAgent(func(c *cli.Context, agent *client.Client) error {
			if c.Args().Present() {
				return showLock(c, agent, c.Args().First())
			}
			locks, err := askLeader(c.Context, agent, agent.Locks)
			if err != nil {
				return err
			}
			return show(c, locks, describeLocks)
		}),
	}
}

func describeLocks(out *page, list api.Locks, now time.Time) {
	rows := []row{heading("NAME", "HOLDER", "TOKEN", "WAITERS", "LAST RUN")}
	var unheld, asked, standby, overdue []row
	for _, l := range list.Locks {
		if l.Holder == nil && l.Reason != "" && len(l.Waiters)+len(l.Standby) > 0 {
			unheld = append(unheld, row{plain(l.Name), plain(l.Reason)})
		}
		if l.Holder != nil && l.LetGo != "" {
			asked = append(asked, row{plain(l.Name), plain(l.LetGo)})
		}
		if !l.Due.IsZero() && now.After(l.Due) {
			overdue = append(overdue, row{plain(l.Name), plainf("a run should have ended %s ago", ageOf(l.Due, now))})
		}
		standby = append(standby, standbyRows(l)...)
		holder, token := plain("-"), plain("-")
		if l.Holder != nil {
			holder, token = span{green, *l.Holder}, plain(strconv.FormatUint(l.Token, 10))
		}
		rows = append(rows, row{plain(l.Name), holder, token, plain(firstWaiters(l.Waiters)), plain(lastRun(l, now))})
	}
	out.table("", rows)
	out.section("Overdue:", overdue)
	out.section("Wanted, but not held:", unheld)
	out.section("Asked to let go:", asked)
	out.section("Standing by:", standby)
}

// shownPerLock keeps the list readable, since a thousand programs may want one lock.
const shownPerLock = 5

func standbyRows(l api.Lock) (rows []row) {
	for i, s := range l.Standby {
		if i == shownPerLock {
			return append(rows, row{plain(l.Name), plain(fmt.Sprintf("and %d more", len(l.Standby)-i)), plain("")})
		}
		rows = append(rows, row{plain(l.Name), plain("on " + s.Member), plain(s.Reason)})
	}
	return rows
}

func firstWaiters(names []string) string {
	if len(names) <= shownPerLock {
		return orDash(strings.Join(names, ","))
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shownPerLock], ","), len(names)-shownPerLock)
}

func lastRun(l api.Lock, now time.Time) string {
	run := l.LastRun
	if run == nil {
		return "-"
	}
	text := withDetail(run.Member, run.Outcome)
	if run.Once != "" {
		text += ", for " + run.Once
	}
	if !run.Ended.IsZero() {
		text += ", " + ageOf(run.Ended, now) + " ago"
	}
	if l.Failed && !run.Failed {
		text += "; an earlier run has failed"
	}
	return text
}
