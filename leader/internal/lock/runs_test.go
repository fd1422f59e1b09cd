package lock

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/leader/internal/wire"
)

func TestABusyLockDoesNotCostAQuietOneItsRuns(t *testing.T) {
	table := &wire.LockTable{}
	for i := range 30 {
		run(table, "nightly", fmt.Sprint(i))
	}
	for range 10_000 {
		run(table, "busy", "")
	}
	runs := earlier(Find(table, "nightly"))
	if len(runs) != MaxRuns-1 || runs[0].Grant.Once != "10" || runs[MaxRuns-2].Grant.Once != "28" {
		t.Errorf("the runs before the last are %v", runs)
	}
}

func TestTheLargestTableFitsASnapshot(t *testing.T) {
	table, text := &wire.LockTable{}, strings.Repeat("x", MaxText)
	apply := func(c *wire.LockChange) {
		Apply(table, &wire.LockChanges{TokenBase: 1 << 52, Changes: []*wire.LockChange{c}}, table.Index+1)
	}
	for i := range MaxLocks {
		name := fmt.Sprintf("%0*d", MaxText, i)
		for range 6 {
			apply(&wire.LockChange{
				Name: name, End: &wire.LockEnd{Token: Find(table, name).GetGrant().GetToken(), Outcome: text, EndedUnixMs: math.MaxInt64},
				Grant: &wire.LockGrant{
					Session: HashSession(""), Member: 1, MemberName: text, RetryOf: text, TtlNs: int64(MaxTTL), SpentNs: int64(MaxTTL),
					BeganUnixMs: math.MaxInt64, OverdueNs: math.MaxInt64, Options: &wire.LockOptions{Priority: 1e6, PreemptNs: new(int64(MaxTTL)), Yield: true},
				},
			})
		}
		Find(table, name).Once = make([]uint64, MaxOnce)
	}
	total := 0
	for _, l := range table.Locks {
		if total += len(l.Earlier); len(earlier(l)) != MaxEarlier/MaxLocks {
			t.Fatalf("a lock has %d earlier runs, which is not its share", len(l.Earlier))
		}
	}
	if size := proto.Size(table); total != MaxEarlier || size > 5<<20 {
		t.Errorf("%d earlier runs, in a table of %d bytes", total, size)
	}
}

// jobs is a leader's server on a log that commits at once.
type jobs struct {
	*Server
	// old applies the same log as a member of the first release does.
	table, old *wire.LockTable
	answers    map[uint64]*wire.LockResult
}

type allWell struct{}

func (allWell) Alive(uint64) bool   { return true }
func (allWell) Unfit(uint64) string { return "" }

var noon = time.Unix(43200, 0)

func newJobs(table *wire.LockTable) *jobs {
	return &jobs{NewServer(noon, table, time.Second, allWell{}), table, proto.CloneOf(table), map[uint64]*wire.LockResult{}}
}

// applyAsTheRelease knows no retries and no earlier runs, and carries their fields along.
func applyAsTheRelease(t *wire.LockTable, changes []*wire.LockChange, index uint64) {
	before := proto.CloneOf(Find(t, "job"))
	Apply(t, &wire.LockChanges{Changes: changes}, index)
	Find(t, "job").Earlier, Find(t, "job").EarlierThan = before.GetEarlier(), before.GetEarlierThan()
}

func (j *jobs) call(session uint64, c *wire.LockCall) {
	c.Id, c.Name, c.Session, c.TtlNs = session, "job", HashSession(fmt.Sprint(session)), int64(MaxTTL)
	j.Handle(noon, Caller{}, c)
	for j.Decide(noon, func(changes []*wire.LockChange) uint64 {
		index := j.table.Index + 1
		Apply(j.table, &wire.LockChanges{Changes: changes}, index)
		applyAsTheRelease(j.old, changes, index)
		return index
	}) {
		j.Committed(noon, j.table.Index)
	}
	for _, r := range j.Results() {
		j.answers[r.Result.Id] = r.Result
	}
}

func (j *jobs) acquire(session uint64, key string, retry bool) {
	j.call(session, &wire.LockCall{Op: wire.LockCall_OP_ACQUIRE, Once: key, Retry: retry})
}

func (j *jobs) release(session uint64, outcome string) {
	j.call(session, &wire.LockCall{Op: wire.LockCall_OP_RELEASE, End: &wire.LockEnd{Outcome: outcome, Unstarted: outcome == "never started"}})
}

func (j *jobs) expect(t *testing.T, session uint64, want wire.LockResult_State) {
	t.Helper()
	if got := j.answers[session]; got.GetState() != want {
		t.Fatalf("session %d was told %v, want %v", session, got, want)
	}
	// If these two differed, a change of leader could give the lock to a second holder.
	if now, old := Find(j.table, "job"), Find(j.old, "job"); !proto.Equal(now.Grant, old.Grant) || fmt.Sprint(now.Once) != fmt.Sprint(old.Once) {
		t.Fatalf("the lock is %v, but on a member of the first release %v", now, old)
	}
}

const (
	held, waiting    = wire.LockResult_STATE_HELD, wire.LockResult_STATE_WAITING
	skipped, invalid = wire.LockResult_STATE_SKIPPED, wire.LockResult_STATE_INVALID
)

func TestRetriesTakeTurnsUntilOneSucceeds(t *testing.T) {
	j := newJobs(&wire.LockTable{})
	j.acquire(1, "monday", false)
	for session := range uint64(4) {
		j.acquire(2+session, "monday", true)
		j.expect(t, 2+session, waiting)
	}
	j.release(1, "exit 1")
	j.expect(t, 2, held)
	j.expect(t, 3, waiting)

	j.acquire(9, "monday", false)
	j.expect(t, 9, skipped)
	j.release(2, "never started")
	j.expect(t, 3, held)
	j.acquire(10, "monday", false) // A retry that never started gives no key back.
	j.expect(t, 10, skipped)

	j.release(3, "exit 0")
	j.expect(t, 4, skipped)
	j.expect(t, 5, skipped)
}

func TestARetryKeepsTheOverdueOfTheRunBefore(t *testing.T) {
	j := newJobs(&wire.LockTable{})
	j.call(1, &wire.LockCall{Op: wire.LockCall_OP_ACQUIRE, Once: "monday", OverdueNs: int64(26 * time.Hour)})
	for i, step := range []struct {
		key        string
		asks, gets time.Duration
	}{{"monday", 0, 26 * time.Hour}, {"monday", time.Hour, time.Hour}, {"a day that was missed", 0, time.Hour}} {
		session := uint64(2 + i)
		j.call(session, &wire.LockCall{Op: wire.LockCall_OP_ACQUIRE, Once: step.key, Retry: true, OverdueNs: int64(step.asks)})
		j.release(session-1, "exit 1")
		if got := time.Duration(Find(j.table, "job").Grant.GetOverdueNs()); got != step.gets {
			t.Errorf("retry %d asked for %v and has %v, want %v", i+1, step.asks, got, step.gets)
		}
	}
}

func TestAShortListingGoesBackToTheLastFirstTry(t *testing.T) {
	j := newJobs(&wire.LockTable{})
	for i, step := range []struct{ key, outcome, want string }{
		{"monday", "exit 1", ""},
		{"tuesday", "exit 1", ""},
		{"monday", "exit 0", "tuesday"},
		{"wednesday", "never started", "tuesday monday"},
		{"wednesday", "exit 0", ""},
	} {
		j.acquire(uint64(1+i), step.key, true)
		j.release(uint64(1+i), step.outcome)
		var keys []string
		for _, r := range j.List(noon, "")[0].Earlier {
			keys = append(keys, KeyOf(r.Grant))
		}
		if got := strings.Join(keys, " "); got != step.want {
			t.Errorf("after run %d the earlier runs are %q, want %q", i+1, got, step.want)
		}
	}
}

func TestARetryIsRefusedIfASuccessMayHaveBeenForgotten(t *testing.T) {
	j := newJobs(&wire.LockTable{})
	do := func(session uint64, key, outcome string) {
		j.acquire(session, key, true)
		j.expect(t, session, held)
		j.release(session, outcome)
	}
	do(1, "monday", "exit 1")
	do(2, "tuesday", "exit 0")
	// A voter goes back to the first release. It keeps Monday's failure, and misses the retry.
	j.old = proto.CloneOf(j.table)
	do(3, "monday", "exit 0")
	do(4, "wednesday", "exit 0")

	j = newJobs(j.old) // It is upgraded, and leads.
	j.acquire(5, "monday", true)
	j.expect(t, 5, invalid)
}

func TestARetryNeverGoesToALeaderOfTheFirstRelease(t *testing.T) {
	k := NewClient(time.Second, rand.New(rand.NewPCG(1, 2)))
	k.Call(noon, 1, &wire.LockCall{Op: wire.LockCall_OP_ACQUIRE, Once: "monday", Retry: true}, time.Minute, time.Minute, false)
	if sent := k.Due(noon, Leader{Term: 1, KnowsRetries: true}); len(sent) != 1 {
		t.Fatalf("a leader that knows retries was sent %v", sent)
	}
	sent, outcomes := k.Due(noon, Leader{Term: 2, Name: "db2"}), k.Outcomes()
	if len(sent) > 0 || len(outcomes) != 1 || outcomes[0].Result.State != invalid || !strings.Contains(outcomes[0].Result.Reason, "db2 is too old") {
		t.Errorf("sent %v, with the outcomes %v", sent, outcomes)
	}
}
