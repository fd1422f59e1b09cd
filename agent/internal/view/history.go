package view

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/agent/internal/history"
	"github.com/muster/muster/api"
	"github.com/muster/muster/detector"
)

// This file decides what goes into the history. An agent that has restarted finds every
// member, service and leader anew. So what it finds is judged against the history's last
// word on it, and only a difference is news. Such news may be old, and is marked as that.

const (
	// catchUp is for how long after its start an agent may be learning of older changes.
	catchUp = 30 * time.Second
	// longSuspicion is a pause that a member's users will have noticed.
	longSuspicion = 2 * time.Second
)

func (u *Update) catchingUp() bool { return u.now.Sub(u.started) < catchUp }

// recordMember takes e, for which its name now stands. shown is what it stood for until
// now, and prior the member's own last entry. Either may be nil.
func (u *Update) recordMember(shown, prior, e *Entry, news string) {
	late := shown != nil && shown.ID != u.self && shown.heard.Load() == 0 && u.catchingUp()
	if shown == nil {
		news, late = u.recall(prior, e)
	}
	if news == "" {
		return
	}
	change := api.Change{Time: u.wall, OrEarlier: late, Status: statuses[e.Status], Cause: Cause(e.Cause), Message: news}
	switch {
	case shown == nil && !e.Live() && e.Since.Before(e.firstSeen):
		change.Time, change.OrEarlier = e.Since, false // The roster remembers when it went down.
	case shown == nil && late && e.Cause == detector.Crashed && !slices.ContainsFunc(e.Evidence, sawItGo):
		// A member that was stopped in good order refuses connections just as one that crashed does.
		change.Cause, change.Message = "", "was already down when this agent started ("+news+")"
	}
	e.history = appendBounded(e.history, change, maxHistory)
	// Brief suspicions would crowd out all else, and keep the disk busy. So one is kept
	// only once it has passed, and is known to have been long.
	cleared := shown != nil && shown.Status == detector.Suspect && e.Status == detector.Alive && shown.Boot == e.Boot
	switch last, found := u.past.Last(e.Name, ""); {
	case cleared && u.wall.Sub(shown.Since) >= longSuspicion:
		u.past.Add(memberRecord(shown, api.Change{Time: shown.Since, Status: api.Suspect, Cause: Cause(shown.Cause), Message: shown.account}))
	case e.Status == detector.Suspect, cleared && shown.Reason == e.Reason, found && stillHolds(last, e):
		return
	}
	u.past.Add(memberRecord(e, change))
}

func sawItGo(o detector.Observation) bool { return o.Finding == detector.LinkClosed }

func memberRecord(e *Entry, c api.Change) history.Entry {
	return history.Entry{
		HistoryEntry: api.HistoryEntry{Time: c.Time, OrEarlier: c.OrEarlier, Type: api.EventMember, Member: e.Name, Status: c.Status, Cause: c.Cause, Message: c.Message},
		Routine:      c.Message == joined, ID: e.ID, Boot: e.Boot, Reason: e.Reason,
	}
}

// stillHolds reports whether an entry describes a member as it is. One that stays down is
// no news, even if another cause is found by now: the first is the one that tells what happened.
func stillHolds(was history.Entry, e *Entry) bool {
	return was.ID == e.ID && was.Boot == e.Boot && was.Status == statuses[e.Status] && (!e.Live() || was.HasReason(e.Reason))
}

// recall gives a member that is listed for the first time what the history has on it,
// and words what has changed since.
func (u *Update) recall(prior, e *Entry) (news string, late bool) {
	past := u.past.About(e.Name, "")
	for _, p := range past[max(0, len(past)-maxHistory):] {
		e.history = append(e.history, api.Change{Time: p.Time, OrEarlier: p.OrEarlier, Status: p.Status, Cause: p.Cause, Message: p.Message})
	}
	switch {
	case e.ID == u.self && len(past) > 0 && !stoppedCleanly(past[len(past)-1], e.Boot-1):
		return started + ", with no record of a clean stop", false
	case e.ID == u.self:
		return started, false
	case len(past) > 0:
		return u.newsSince(past, e), prior != nil || u.catchingUp()
	case prior == nil:
		return u.news(nil, e), u.catchingUp()
	}
	// It has dropped out of the history, and only the roster remembers it.
	was := *prior
	if was.Status, was.Reason = detector.Alive, e.Reason; prior.Since.Before(prior.firstSeen) && e.Live() {
		was.Status = detector.Failed
	}
	return u.news(&was, e), true
}

// stoppedCleanly reports whether an entry is the stop of that very boot. One that crashed
// in its first seconds has saved nothing, and leaves the stop before it as the last entry.
func stoppedCleanly(last history.Entry, boot uint64) bool {
	return last.Status == api.Left && last.Boot == boot
}

// newsSince words what has changed since a member's past. If nothing has, it dates the
// member's status and readiness by that past.
func (u *Update) newsSince(past []history.Entry, e *Entry) string {
	last := past[len(past)-1]
	if !stillHolds(last, e) {
		was := Entry{Member: detector.Member{ID: last.ID, Boot: last.Boot, Status: detector.Alive}}
		if was.Addr, was.Reason = e.Addr, last.Reason; last.Status != api.Alive && e.Live() {
			was.Status = detector.Failed
		}
		return u.news(&was, e)
	}
	e.readySince = last.Time
	for _, p := range slices.Backward(past) {
		if p.ID != last.ID || p.Boot != last.Boot || p.Status != last.Status {
			break
		}
		e.Since = p.Time
	}
	return ""
}

// RecordStop notes that this agent is stopping. boot is the last one that it has saved, and
// why is context.Canceled if it was asked to stop.
func (p *Publisher) RecordStop(timeOfDay time.Time, boot uint64, why error) {
	self, message := p.Load().Self(), "this agent stopped"
	if !errors.Is(why, context.Canceled) {
		message = "this agent exited with an error: " + why.Error()
	}
	if last, _ := p.past.Last(self.Name, ""); last.Status != api.Left {
		p.past.Add(history.Entry{ID: self.ID, Boot: boot, HistoryEntry: api.HistoryEntry{
			Time: timeOfDay, Type: api.EventMember, Member: self.Name, Status: api.Left, Cause: api.CauseStopped, Message: message,
		}})
	}
}

// recordService notes that a service's checks have found something new. A member that fails
// has an entry of its own, and needs none for each of its services. was is nil for a new instance.
func (u *Update) recordService(e *Entry, was, in *Instance) {
	reason, message := checksCondition(in.Checks)
	last, found := u.past.Last(e.Name, in.ID)
	entry := serviceEntry(u.wall, in, reason, "passes its checks")
	// The first list from a member that was only just met tells of how things have long been.
	entry.OrEarlier = was == nil && e.ID != u.self && u.wall.Sub(e.firstSeen) < catchUp
	switch {
	case found && last.Reason == reason:
		return
	case reason == api.ReasonFlapping:
		entry.Message = strings.TrimSuffix("is flapping: "+message, ": ")
	case reason != "":
		entry.Message = strings.TrimSuffix("fails its check: "+message, ": ")
	case checkedReason(was) == api.ReasonNotChecked && (!found || last.Reason == api.ReasonRemoved):
		entry.Routine = true
	}
	u.past.Add(entry)
}

func (u *Update) recordRemoval(in *Instance) {
	u.past.Add(serviceEntry(u.wall, in, api.ReasonRemoved, "was removed"))
}

func serviceEntry(at time.Time, in *Instance, reason, message string) history.Entry {
	return history.Entry{Reason: reason, HistoryEntry: api.HistoryEntry{Time: at, Type: api.EventService, Member: in.Member, Service: in.ID, Message: message}}
}

// recordStep notes a step in the upkeep of the voters. The first record that a restarted
// member gets repeats the leader's last step and what the next waits for, however old.
func (u *Update) recordStep(message string) {
	late := u.Counts.Leaders == 0 && u.Self().Boot > 1
	if late {
		steps := u.past.Entries(api.EventVoter)
		if slices.ContainsFunc(steps[max(0, len(steps)-2):], func(e history.Entry) bool { return e.Says(message) }) {
			return
		}
	}
	u.past.Add(history.Entry{HistoryEntry: api.HistoryEntry{Time: u.wall, OrEarlier: late, Type: api.EventVoter, Message: message}})
}

// recordLeader takes a leader that has just been announced, or none.
func (u *Update) recordLeader(l api.Leader, hadOne bool) {
	entry := history.Entry{Routine: true, HistoryEntry: api.HistoryEntry{Time: u.wall, Type: api.EventLeader, Message: l.Reason}}
	if l.Leader == nil {
		u.past.Add(entry)
		return
	}
	var last api.LeaderChange
	if n := len(u.Changes); n > 0 {
		last = u.Changes[n-1]
	}
	first := u.Counts.Leaders == 0
	if first || last.Token != l.Token {
		u.Counts.Leaders++
	}
	entry.Member = *l.Leader
	if last.Token == l.Token {
		if entry.Message = "leads again"; !first && !hadOne {
			u.past.Add(entry)
		}
		return
	}
	entry.Routine, entry.Token, entry.Message, entry.OrEarlier = false, l.Token, u.State.Cause, first && !l.Self
	if since := u.State.Since; !since.IsZero() {
		entry.Time, entry.OrEarlier = since, false
	}
	if !first || l.Token == last.Token+1 { // Others may have led while this agent was down.
		entry.Previous = last.Leader
	}
	u.past.Add(entry)
	u.Changes = appendBounded(u.Changes, leaderChange(entry), maxLeaderChanges)
}

func leaderChange(e history.Entry) api.LeaderChange {
	return api.LeaderChange{Time: e.Time, OrEarlier: e.OrEarlier, Leader: e.Member, Token: e.Token, Previous: e.Previous, Cause: e.Message}
}

func recallLeaders(past *history.Log) (changes []api.LeaderChange) {
	for _, e := range past.Entries(api.EventLeader) {
		if e.Token != 0 {
			changes = appendBounded(changes, leaderChange(e), maxLeaderChanges)
		}
	}
	return changes
}

// History answers GET /v1/history.
func (p *Publisher) History() api.History {
	return api.History{LeaderHistory: api.LeaderHistory{Changes: append([]api.LeaderChange{}, p.Load().Changes...)}, Entries: p.past.Timeline()}
}

// ServiceHistory returns the last changes of one member's services.
func (p *Publisher) ServiceHistory(member string) []api.HistoryEntry {
	own := slices.DeleteFunc(p.past.Timeline(api.EventService), func(e api.HistoryEntry) bool { return e.Member != member })
	return own[max(0, len(own)-maxHistory):]
}
