package main

import (
	"context"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/outcome"
)

func showLock(c *cli.Context, agent *client.Client, name string) error {
	lock, err := askLeader(c.Context, agent, func(ctx context.Context) (api.Lock, error) { return agent.Lock(ctx, name) })
	if err != nil {
		return explainOldAgent(err, `show one lock ("muster locks" lists them all)`)
	}
	return show(c, lock, describeLock)
}

func describeLock(out *page, l api.Lock, now time.Time) {
	describeHolder(out, l, now)
	if len(l.Waiters) > 0 {
		out.line(plainf("Waiting: %s.", firstWaiters(l.Waiters)))
	}
	switch {
	case l.Due.IsZero():
	case now.After(l.Due):
		out.line(plain("It is "), span{red, "overdue"}, plainf(": a run should have ended %s ago (by %s).", ageOf(l.Due, now), clock(l.Due, now)))
	default:
		out.line(plainf("The next run should end within %s (by %s).", age(l.Due.Sub(now)), clock(l.Due, now)))
	}
	out.section("Standing by:", standbyRows(l))
	if len(l.Runs) == 0 {
		return
	}
	rows := []row{heading("ENDED", "AGE", "TOOK", "MEMBER", "TOKEN", "KEY", "OUTCOME")}
	for _, run := range l.Runs {
		rows = append(rows, runRow(run, now))
	}
	out.line()
	out.table("", rows)
}

func describeHolder(out *page, l api.Lock, now time.Time) {
	if l.Holder == nil {
		out.line(span{bold, l.Name}, plain(withDetail(" is free", l.Reason)+"."))
		return
	}
	words := []span{{bold, l.Name}, plain(" is held by "), {green, *l.Holder}, plainf(" with token %d", l.Token)}
	if l.Once != "" {
		words = append(words, plain(", for "+l.Once))
	}
	if !l.Since.IsZero() {
		words = append(words, plainf(", since %s (%s ago)", clock(l.Since, now), ageOf(l.Since, now)))
	}
	out.line(append(words, plain("."))...)
	if l.LetGo != "" {
		out.line(plainf("It is asked to let go, because %s.", l.LetGo))
	}
}

// runRow has dashes for the times that a leader of the first release does not keep.
func runRow(run api.LockRun, now time.Time) row {
	ended, took, result := "-", "-", plain(run.Outcome)
	if !run.Ended.IsZero() {
		ended, took = clock(run.Ended, now), ageOf(run.Began, run.Ended)
	}
	if run.Failed {
		result.style = red
	}
	if run.Retry {
		result.text += " (a retry)"
	}
	// A leader dates a silence when it notices it, which may be long after every agent was down.
	result.text += orEarlier(run.Outcome == outcome.Expired && !run.Ended.IsZero())
	return row{plain(ended), plain(ageOf(run.Ended, now)), plain(took), plain(run.Member), plainf("%d", run.Token), plain(orDash(run.Once)), result}
}
