package main

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

// shownEntries is about a screenful.
const shownEntries = 50

func showHistory(c *cli.Context, agent *client.Client) error {
	history, err := ask(c.Context, queryLimit, agent.History)
	if refused, ok := errors.AsType[*client.RefusedError](err); ok && refused.StatusCode == http.StatusNotFound {
		// An agent of the first release remembers only the leaders.
		history.Entries = []api.HistoryEntry{}
		history.LeaderHistory, err = ask(c.Context, queryLimit, agent.LeaderHistory)
	}
	if err != nil {
		return err
	}
	return show(c, history, func(out *page, history api.History, now time.Time) {
		describeLeaderHistory(out, history.LeaderHistory, now)
		describeTimeline(out, history.Entries, c.Bool("all"), now)
	})
}

func describeLeaderHistory(out *page, history api.LeaderHistory, now time.Time) {
	if len(history.Changes) == 0 {
		out.line(plain(`This agent has seen no leader; "muster status" says why.`))
		return
	}
	rows := []row{heading("TIME", "AGE", "LEADER", "TOKEN", "PREVIOUS", "WHY")}
	for _, change := range history.Changes {
		rows = append(rows, row{
			plain(clock(change.Time, now)), plain(ageOf(change.Time, now)), plain(orDash(change.Leader)),
			plainf("%d", change.Token), plain(orDash(change.Previous)), plain(change.Cause + orEarlier(change.OrEarlier)),
		})
	}
	out.table("", rows)
}

func describeTimeline(out *page, entries []api.HistoryEntry, all bool, now time.Time) {
	title := "What happened:"
	if !all && len(entries) > shownEntries {
		title = fmt.Sprintf("What happened (the last %d of %d; --all shows every one):", shownEntries, len(entries))
		entries = entries[len(entries)-shownEntries:]
	}
	var rows []row
	for _, e := range entries {
		what, text := plain(string(e.Type)), e.Message
		switch {
		case e.Type == api.EventMember:
			what, text = statusSpan(e.Status), withDetail(string(e.Cause), text)
		case e.Type == api.EventService:
			text = e.Service + " " + text
		case e.Type == api.EventProblem:
			what.style, text = yellow, withDetail(e.Code, text)
		case e.Type == api.EventVoter:
			what = plain("voters")
		case e.Type == api.EventLeader && e.Member == "":
			what = span{yellow, "no leader"}
		case e.Token != 0:
			text = withDetail(fmt.Sprint("leads with token ", e.Token), text)
		}
		rows = append(rows, moment(e.Time, now, plain(orDash(e.Member)), what, plain(text+orEarlier(e.OrEarlier))))
	}
	out.section(title, rows)
}

// orEarlier marks what the agent found so, and did not see happen.
func orEarlier(marked bool) string {
	if marked {
		return " (then or earlier)"
	}
	return ""
}
