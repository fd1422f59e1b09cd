package runner

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/report"
	"github.com/muster/muster/testnet/internal/scenario"
	"github.com/muster/muster/testnet/internal/sim"
)

// doomedHost loses its agent at a step that should only pause it.
type doomedHost struct{ host }

func (h doomedHost) freeze() error { return h.kill() }

// stuckHost has an agent that will not stop.
type stuckHost struct{ host }

func (stuckHost) stop() error { return sim.ErrStuck }

// sleepyHost stays frozen when it should wake.
type sleepyHost struct{ host }

func (sleepyHost) resume() error { return nil }

// drowsyHost wakes seven seconds after it should.
type drowsyHost struct{ host }

func (h drowsyHost) resume() error {
	time.AfterFunc(7*time.Second, func() { _ = h.host.resume() })
	return nil
}

// laggingHost has programs that take twice as long as their agent to reach a deadline.
type laggingHost struct{ host }

func (laggingHost) leaseClock() leaseClock { return laggingClock{} }

type laggingClock struct{ runnerClock }

func (laggingClock) TrueTime(reading time.Time) time.Time { return reading.Add(time.Until(reading)) }

// stubbornHost has programs that work whatever the steps say.
type stubbornHost struct{ host }

func (h stubbornHost) setProgram(n int, _ scenario.Program) (uint16, error) {
	return h.host.setProgram(n, scenario.Working)
}

// hastyHost has programs for which every deadline has passed already.
type hastyHost struct{ host }

func (hastyHost) leaseClock() leaseClock { return hastyClock{} }

type hastyClock struct{ runnerClock }

func (hastyClock) TrueTime(time.Time) time.Time { return time.Now() }

func TestCheckersSeeBrokenHosts(t *testing.T) {
	for name, tc := range map[string]struct {
		file string
		m1   func(host) host
		want string
	}{
		"an agent exits unasked": {
			`step = [{ freeze = "m1", for = "1s" }]`,
			func(h host) host { return doomedHost{h} }, check.AgentExit},
		"an agent will not stop": {
			`step = [{ stop = "m1" }]`,
			func(h host) host { return stuckHost{h} }, check.AgentExit},
		"a voter that should be healthy does not lead": {
			`step = [{ freeze = "m1", for = "1s" }, { after = "6s", kill = "m1" }]`,
			func(h host) host { return sleepyHost{h} }, check.Leaderless},
		"a leader comes late, but before the next step": {
			`step = [{ freeze = "m1", for = "1s" }, { after = "10s" }]`,
			func(h host) host { return drowsyHost{h} }, check.Leaderless},
		"a leader comes late, but as soon as it is expected": {
			`step = [{ freeze = "m1", for = "1s" }, { expect = { leader = "m1", within = "10s" } }]`,
			func(h host) host { return drowsyHost{h} }, check.Leaderless},
		"the lock holders' clock is slower than the leader's": {`locks = 16
			step = [{ after = "15s" }]`,
			func(h host) host { return laggingHost{h} }, check.LockOverlap},
		"the address outlasts its lock": {`members = 3
			vip = { priority.m1 = 1, preempt = "0s" }
			step = [{ expect = { vip = "m1", within = "5s" } }, { isolate = "m1", for = "4s" }]`,
			func(h host) host { return laggingHost{h} }, check.AddressOverlap},
		"the address never comes up": {`recover-within = "5s"
			vip = {}`,
			func(h host) host { return hastyHost{h} }, check.AddressPlace},
		"a broken service is listed as healthy": {`recover-within = "5s"
			step = [{ add-service.name = "web" }, { break-service.name = "web" }]`,
			func(h host) host { return stubbornHost{h} }, check.ServiceViews},
	} {
		t.Run(name, func(t *testing.T) {
			file := tc.file
			for key, value := range map[string]string{"members": "1", "recover-within": `"0s"`} {
				if !strings.Contains(file, key) {
					file = key + " = " + value + "\n" + file
				}
			}
			s, err := scenario.Parse(name, []byte(file))
			if err != nil {
				t.Fatal(err)
			}
			synctest.Test(t, func(t *testing.T) {
				c, err := Open(s, Options{Network: scenario.Memory, Seed: 1})
				if err != nil {
					t.Fatal(err)
				}
				c.members["m1"].host = tc.m1(c.members["m1"].host)
				played := c.play(t.Context())
				result, err := c.Close()
				if !slices.ContainsFunc(result.Violations, func(v Violation) bool { return v.Checker == tc.want }) {
					t.Errorf("found %v (%v, %v), want %s", result.Violations, played, err, tc.want)
				}
			})
		})
	}
}

func TestVoterThatRestartsAloneIsNoMajority(t *testing.T) {
	result := playInMemory(t, `members = 3
		step = [{ isolate = "m1" }, { kill = "all" }, { after = "1s", start = "m1" }, { after = "5200ms", start = "all" }]`)
	if len(result.Violations) > 0 {
		t.Errorf("found %v", result.Violations)
	}
}

func TestRecoveredVoterHasTheWholeTimeToLead(t *testing.T) {
	result := playInMemory(t, `members = 3
		recover-within = "0s"
		step = [{ expect = { voters = 3, within = "20s" } }, { kill = ["m1", "m2"] },
			{ after = "12s", recover = ["m1", "m2"], answer = "any", expect = { leader = "m3", within = "10s" } }]`)
	if len(result.Violations) > 0 {
		t.Errorf("found %v", result.Violations)
	}
}

func TestASetClockDoesNotMakeAVoterLookReadyForLong(t *testing.T) {
	result := playInMemory(t, `members = 1
		step = [{ step-clock = { of = "m1", back = "24h" } }, { not-ready = "m1" }, { after = "10s", ready = "m1" },
			{ after = "1ms", heal = true }]`)
	if len(result.Violations) > 0 {
		t.Errorf("found %v", result.Violations)
	}
}

// playInMemory runs a scenario that must be playable.
func playInMemory(t *testing.T, file string) (result Result) {
	t.Helper()
	s, err := scenario.Parse(t.Name(), []byte(file))
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		if result, err = Run(t.Context(), s, Options{Network: scenario.Memory, Seed: 1}); err != nil {
			t.Fatal(err)
		}
	})
	return result
}

func TestNobodysViewMeetsNoExpectation(t *testing.T) {
	for expect, met := range map[string]bool{
		`no-leader = true`:                        true,
		`no-leader = true, problem = "no-quorum"`: false,
		`no-leader = true, converged = true`:      false,
		`alive = "m1", seen-by = "m1"`:            false,
	} {
		result := playInMemory(t, `members = 1
			recover-within = "0s"
			step = [{ kill = "m1", expect = { `+expect+` } }]`)
		if met != (len(result.Violations) == 0) {
			t.Errorf("%s, with every member down: found %v", expect, result.Violations)
		}
	}
}

func TestOnlyWipingMostVotersExcusesLostWrites(t *testing.T) {
	for wipe, want := range map[string]bool{`"m3"`: false, `["m1", "m2"]`: true} {
		result := playInMemory(t, `members = 3
			recover-within = "0s"
			store = {}
			step = [{ expect = { voters = 3, within = "20s" } }, { kill = ["m1", "m2"] }, { wipe = `+wipe+` }]`)
		excused := slices.ContainsFunc(result.Report.Events, func(e report.Event) bool { return strings.Contains(e.Text, "may lose writes") })
		if excused != want {
			t.Errorf("wipe = %s, with m1 and m2 down: excused is %t", wipe, excused)
		}
	}
}

func TestReportTellsAFailureInOrderAndInPlainWords(t *testing.T) {
	for expect, want := range map[string]string{
		`healthy = true`:      `says that the cluster is not healthy, and has these problems: .*voter-down \(voter m. crashed`,
		`voters = 2`:          `says that the voters are m1, m2 and m3$`,
		`problem = "removed"`: `has these problems: .*voter-down \(`,
	} {
		s, err := scenario.Parse("hope", []byte(`members = 3
			step = [{ expect = { voters = 3, within = "20s" } }, { kill = "leader", expect = { leader = "all", within = "5s" } }, { expect = { `+expect+` } }]`))
		if err != nil {
			t.Fatal(err)
		}
		synctest.Test(t, func(t *testing.T) {
			result, err := Run(t.Context(), s, Options{Network: scenario.Memory, Seed: 1})
			if err != nil {
				t.Fatal(err)
			}
			events := result.Report.Events
			slices.SortStableFunc(events, func(a, b report.Event) int { return cmp.Compare(a.At, b.At) })
			var kinds []string
			for _, e := range events {
				if e.Text != "" || e.Kind == report.Lease {
					kinds = append(kinds, string(e.Kind))
				}
				if e.Kind == report.Violation && (e.Summary != check.Summary(check.Expectation) || !regexp.MustCompile(want).MatchString(e.Text)) {
					t.Errorf("%s: the violation is %q, %q", expect, e.Summary, e.Text)
				}
			}
			if got := strings.Join(kinds, " "); got != "lease note note fault lease note violation" {
				t.Errorf("%s: the story is: %s", expect, got)
			}
		})
	}
}

func TestSilentProgramIsSaidToHavePrintedNothing(t *testing.T) {
	if got := lastWords(new(tail).lines()); got != "and printed nothing" {
		t.Errorf("got %q", got)
	}
}
