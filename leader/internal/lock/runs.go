package lock

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/outcome"
	"github.com/muster/muster/leader/internal/wire"
)

const (
	// MaxRuns is how many runs of one lock are remembered, the last included.
	MaxRuns = 20
	// MaxEarlier bounds the runs before the last, over all locks. Twenty for each of
	// MaxLocks would outgrow a snapshot, which is encoded whole on the election's loop.
	MaxEarlier = 2 * MaxLocks
)

// KeyOf returns the once-key that a grant runs under, whether as a first try or not.
func KeyOf(g *wire.LockGrant) string { return cmp.Or(g.GetOnce(), g.GetRetryOf()) }

// earlier returns a lock's runs before the last, or none if some are missing from
// them. A failure before such a hole may have been made good within it, and must
// not be retried again.
func earlier(l *wire.Lock) []*wire.LockRun {
	if l.GetEarlierThan() != l.GetLast().GetGrant().GetToken() {
		return nil
	}
	return l.GetEarlier()
}

// finish ends a lock's grant, and keeps it as the last run.
func finish(t *wire.LockTable, l *wire.Lock, end *wire.LockEnd) {
	had := len(l.Earlier)
	if l.Earlier = earlier(l); l.Last != nil {
		l.Earlier = append(slices.Delete(l.Earlier, 0, max(0, len(l.Earlier)+2-MaxRuns)), publicRun(l.Last))
		l.EarlierThan = l.Grant.Token
	}
	l.Grant, l.Last = nil, &wire.LockRun{Grant: l.Grant, End: end}
	if len(l.Earlier) > had {
		trimEarlier(t)
	}
}

// trimEarlier takes from the lock that has the most, so that a busy lock does not
// cost a nightly job its history.
func trimEarlier(t *wire.LockTable) {
	total, longest := 0, t.Locks[0]
	for _, l := range t.Locks {
		if total += len(l.Earlier); len(l.Earlier) > len(longest.Earlier) {
			longest = l
		}
	}
	if total > MaxEarlier {
		longest.Earlier = slices.Delete(longest.Earlier, 0, 1)
	}
}

// publicRun copies what any member may be told about a run.
func publicRun(r *wire.LockRun) *wire.LockRun {
	g := r.GetGrant()
	return &wire.LockRun{End: r.End, Grant: &wire.LockGrant{
		MemberName: g.GetMemberName(), Token: g.GetToken(), Once: g.GetOnce(), RetryOf: g.GetRetryOf(), BeganUnixMs: g.GetBeganUnixMs(), OverdueNs: g.GetOverdueNs(),
	}}
}

// lastOfKey returns the latest run for a key that did start, or nil. ending is the end of
// the present grant, if that has been decided.
func lastOfKey(l *wire.Lock, ending *wire.LockEnd, key string) *wire.LockRun {
	runs := append(slices.Clip(earlier(l)), l.GetLast(), &wire.LockRun{Grant: l.GetGrant(), End: ending})
	for _, r := range slices.Backward(runs) {
		if r.GetEnd() != nil && !r.End.Unstarted && KeyOf(r.Grant) == key {
			return r
		}
	}
	return nil
}

// whyNoRetry says why a key that is used up may not run again. The reason is empty if
// it may, or if it is running now, since that run has yet to say how it went.
func whyNoRetry(l *wire.Lock, ending *wire.LockEnd, key string) (wire.LockResult_State, string) {
	if ending == nil && KeyOf(l.GetGrant()) == key {
		return 0, ""
	}
	switch run := lastOfKey(l, ending, key); {
	case run == nil:
		return wire.LockResult_STATE_INVALID, "this key has run, but how that ended is no longer known, so it is not retried: to run it anyway, give a new key"
	case !outcome.Failed(run.End.Outcome, true):
		return wire.LockResult_STATE_SKIPPED, fmt.Sprintf("the last run for this key did not fail (%s)", run.End.Outcome)
	}
	return 0, ""
}
