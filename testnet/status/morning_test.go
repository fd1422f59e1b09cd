package status

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/testnet/internal/sim"
)

// incident is something that a test did, and how the history must tell it.
type incident struct {
	at   time.Time
	kind api.EventType
	// member is empty for any, and words are part of the cause or the message.
	member, words string
}

func (i incident) isToldBy(e api.HistoryEntry) bool {
	return e.Type == i.kind && (i.member == "" || e.Member == i.member) && strings.Contains(string(e.Cause)+" "+e.Message, i.words)
}

func historyOf(t *testing.T, c *sim.Cluster, name string) api.History {
	t.Helper()
	h, err := c.Host(name).Client.History(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestTheMorningAfterANightOfFaultsAndARestartOfEveryAgent(t *testing.T) {
	sim.Run(t, sim.Options{Members: 5}, func(t *testing.T, c *sim.Cluster) {
		const pause = 10 * time.Second
		must := func(_ api.Service, err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		first := c.AwaitSettled(20 * time.Second)
		others := c.Up(first)
		witness, worker, dead := others[0], others[1], others[2]
		agent := c.Host(worker).Client
		must(agent.AddService(t.Context(), api.ServiceDefinition{Name: "web", Check: api.Check{TTLMS: 3_600_000}}))
		must(agent.PassService(t.Context(), "web", ""))
		time.Sleep(pause)

		var night []incident
		note := func(kind api.EventType, member, words string) {
			night = append(night, incident{time.Now(), kind, member, words})
		}
		note(api.EventMember, first, "crashed")
		note(api.EventLeader, "", first+" crashed")
		c.Kill(first)
		time.Sleep(pause)
		note(api.EventMember, first, "restarted")
		c.Start(first)
		time.Sleep(pause)

		note(api.EventMember, worker, "stalled")
		c.Freeze(worker)
		time.Sleep(5 * time.Second) // Too short to be failed for it.
		c.Resume(worker)
		time.Sleep(pause)

		note(api.EventService, worker, "fails its check: disk full")
		must(agent.FailService(t.Context(), "web", "disk full"))
		failedAt := time.Now()
		_ = agent.Lead(t.Context(), "backup", func(context.Context, uint64) error { return errors.New("no space") })
		time.Sleep(pause)

		// A host loses its power in the middle of a job, and never comes back.
		grant, err := c.Host(dead).Client.AcquireLock(t.Context(), "backup", api.AcquireRequest{Session: "s", Once: "monday", WaitMS: 1000})
		if err == nil {
			_, err = c.Host(dead).Client.RenewLock(t.Context(), "backup", api.RenewRequest{Session: "s", Token: grant.Token})
		}
		if err != nil {
			t.Fatal(err)
		}
		note(api.EventMember, dead, "unreachable")
		poweredOff := time.Now()
		c.PowerOff(dead)
		time.Sleep(pause)
		note(api.EventVoter, "", others[3])
		if _, err := c.Host(witness).Client.Drain(t.Context(), others[3], time.Hour); err != nil {
			t.Fatal(err)
		}
		time.Sleep(pause)
		before := historyOf(t, c, witness)

		// First the witness alone restarts, under the same leader. Then all lose their power.
		c.Stop(witness)
		c.Start(witness)
		c.AwaitSettled(20 * time.Second)
		time.Sleep(pause)
		up := c.Up()
		c.PowerOff(up...)
		time.Sleep(6 * time.Hour)
		c.Start(up...)
		c.AwaitSettled(20 * time.Second)
		time.Sleep(pause)

		after := historyOf(t, c, witness)
		if n := len(before.Changes); len(after.Changes) <= n || !slices.Equal(after.Changes[:n], before.Changes) {
			t.Errorf("the leaders were %+v, and are now %+v", before.Changes, after.Changes)
		}
		for _, i := range night {
			matches := slices.DeleteFunc(slices.Clone(after.Entries), func(e api.HistoryEntry) bool {
				return !i.isToldBy(e) || e.Time.Before(i.at) || e.Type == api.EventLeader && e.Token == 0
			})
			if i.words == "restarted" || i.kind == api.EventVoter { // The morning brings more of these.
				matches = slices.DeleteFunc(matches, func(e api.HistoryEntry) bool { return e.Time.Sub(i.at) > time.Hour })
			}
			if len(matches) != 1 || matches[0].Time.Sub(i.at) > 3*time.Second {
				t.Errorf("%+v is told as %+v", i, matches)
			}
		}

		m, err := c.Host(witness).Client.Member(t.Context(), dead)
		if last := m.History[len(m.History)-1]; err != nil || m.Since.Sub(poweredOff) > 3*time.Second || last.Cause != api.CauseUnreachable || !last.Time.Equal(m.Since) {
			t.Errorf("%s is %+v, %v", dead, m, err)
		}
		lock, err := c.Host(witness).Client.Lock(t.Context(), "backup")
		if err != nil || len(lock.Runs) != 2 || !lock.Failed {
			t.Fatalf("the lock is %+v, %v", lock, err)
		}
		failed, expired := lock.Runs[0], lock.Runs[1]
		if failed.Member != worker || failed.Outcome != "failed" || failed.Ended.Sub(failedAt).Abs() > time.Second ||
			expired.Member != dead || expired.Outcome != "expired" || expired.Began.Sub(poweredOff).Abs() > time.Second || expired.Ended.Sub(poweredOff).Abs() > 8*time.Second {
			t.Errorf("the runs are %+v", lock.Runs)
		}
		if t.Failed() {
			for _, e := range after.Entries {
				t.Logf("%+v", e)
			}
		}
	})
}

func TestAnAgentWithNoUsableHistoryStartsAndDatesTheLeaderTruly(t *testing.T) {
	sim.Run(t, sim.Options{Members: 3}, func(t *testing.T, c *sim.Cluster) {
		leader := c.AwaitSettled(20 * time.Second)
		name := c.Up(leader)[0]
		want := historyOf(t, c, leader).Changes
		time.Sleep(20 * time.Second)

		c.Stop(name)
		stored := c.Host(name).Stored()
		stored["history"] = []byte("\x00\xff{{{")
		c.Host(name).SetStored(stored)
		c.Start(name)
		c.AwaitSettled(20 * time.Second)
		if got := historyOf(t, c, name).Changes; len(got) != 1 || !got[0].Time.Equal(want[len(want)-1].Time) || got[0].OrEarlier {
			t.Errorf("the leaders are %+v, but were %+v", got, want)
		}
	})
}

// told returns the entries of one type, as they would be read.
func told(h api.History, kind api.EventType) (lines []string) {
	for _, e := range h.Entries {
		if e.Type == kind {
			lines = append(lines, fmt.Sprintf("%s %s%s: %s", e.Member, e.Code, e.Cause, e.Message))
		}
	}
	return lines
}

func TestAMemberThatStoppedWhileThisAgentWasDownIsNotSaidToHaveCrashed(t *testing.T) {
	for want, stopped := range map[string][]string{
		"left stopped: it said that it was stopping":                                      {"m1", "m3"}, // m2 is there to tell.
		"failed : was already down when this agent started (m1 was refused a connection)": {"m1", "m2", "m3"},
	} {
		sim.Run(t, sim.Options{Members: 3}, func(t *testing.T, c *sim.Cluster) {
			c.AwaitSettled(20 * time.Second)
			time.Sleep(10 * time.Second)
			for _, name := range stopped {
				c.Stop(name)
			}
			time.Sleep(time.Minute)
			c.Start("m1")
			time.Sleep(10 * time.Second)

			m, err := c.Host("m1").Client.Member(t.Context(), "m3")
			if err != nil {
				t.Fatal(err)
			}
			if last := m.History[len(m.History)-1]; fmt.Sprintf("%s %s: %s", last.Status, last.Cause, last.Message) != want || !last.OrEarlier {
				t.Errorf("the last word on m3 is %+v, want %q, then or earlier", last, want)
			}
		})
	}
}

func TestAMemberThatWasCutOffSaysSoAfterwards(t *testing.T) {
	sim.Run(t, sim.Options{Members: 3}, func(t *testing.T, c *sim.Cluster) {
		c.AwaitSettled(20 * time.Second)
		cut := time.Now()
		c.Isolate("m1")
		time.Sleep(20 * time.Second)
		c.Heal()
		time.Sleep(20 * time.Second)

		own := slices.DeleteFunc(historyOf(t, c, "m1").Entries, func(e api.HistoryEntry) bool { return e.Type != api.EventProblem })
		if len(own) != 2 || own[0].Code != "isolated" || own[0].Time.Sub(cut) > 5*time.Second || own[1].Code != "isolated" || own[1].Time.Sub(cut) < 20*time.Second {
			t.Errorf("m1 tells of %+v", own)
		}
		if lines := told(historyOf(t, c, "m2"), api.EventProblem); len(lines) > 0 {
			t.Errorf("m2 had no problem of its own, but tells of %q", lines)
		}
	})
}

func TestARunWithTheWrongKeyIsRemembered(t *testing.T) {
	sim.Run(t, sim.Options{Members: 3}, func(t *testing.T, c *sim.Cluster) {
		c.AwaitSettled(20 * time.Second)
		right := c.Host("m1").Config.Keys
		c.Stop("m1")
		c.Host("m1").Config.Keys = otherKey
		c.Start("m1")
		time.Sleep(15 * time.Second)
		c.Stop("m1")
		c.Host("m1").Config.Keys = right
		c.Start("m1")
		c.AwaitSettled(20 * time.Second)

		h := historyOf(t, c, "m1")
		own := slices.DeleteFunc(told(h, api.EventMember), func(line string) bool { return !strings.HasPrefix(line, "m1 ") })
		started, stopped := "m1 : started", "m1 stopped: this agent stopped"
		if !slices.Equal(own, []string{started, stopped, started, stopped, started}) {
			t.Errorf("m1's runs are told as %q", own)
		}
		if lines := told(h, api.EventProblem); !slices.Contains(lines, "m1 key-mismatch: it is over") {
			t.Errorf("m1 tells of %q", lines)
		}
		for _, name := range []string{"m1", "m2"} {
			if lines := told(historyOf(t, c, name), api.EventProblem); !strings.Contains(strings.Join(lines, "\n"), name+" key-mismatch: ") {
				t.Errorf("%s tells of %q", name, lines)
			}
		}
	})
}

func TestARefusedStartWritesNothing(t *testing.T) {
	sim.Run(t, sim.Options{Members: 2}, func(t *testing.T, c *sim.Cluster) {
		c.AwaitSettled(20 * time.Second)
		time.Sleep(10 * time.Second)
		c.Stop("m2")
		// m2's host is given a copy of the directory of m1, which is still running.
		copied := c.Host("m1").Stored()
		c.Host("m2").SetStored(copied)
		c.Host("m2").Config.Name = "m1"
		c.Start("m2")
		if err := c.AwaitExit(10*time.Second, "m2"); err == nil {
			t.Fatal("the copy was not refused")
		}
		for key, now := range c.Host("m2").Stored() {
			if len(copied["history"]) == 0 || !bytes.Equal(copied[key], now) {
				t.Errorf("%s was %s, and is now %s", key, copied[key], now)
			}
		}
	})
}
