package service

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/servicedef"
)

const (
	// A check that falls flapFalls times, each soon after it rose, is flapping.
	flapFalls = 3
	// It must then pass for a whole probation before it counts as passing. The first
	// probation is minProbation or probationRuns intervals, whichever is longer, and
	// each further fall doubles it, up to maxDoublings times.
	minProbation  = 5 * time.Second
	probationRuns = 5
	maxDoublings  = 4
	// A check that stays up for settledAfter times its first probation has its earlier
	// falls forgotten.
	settledAfter = 6
	// A new output with the same status is told rewordBurst times at once, and then
	// once in rewordEvery. Otherwise a check that prints the time would tell the
	// whole cluster at each run.
	rewordBurst = 3
	rewordEvery = time.Minute
)

// result is one run of a check, or one report to it.
type result struct {
	status  api.CheckStatus // Passing, warning or failing.
	output  string
	refused bool // Nothing listens on the port.
}

// verdict turns a check's results into what the cluster is told. Bad news is
// never held back: damping only delays the return to passing.
type verdict struct {
	check   servicedef.Check
	shown   api.CheckResult
	rewords *rate.Limiter

	// The last inARow results were all passes, or all failures, from streakFrom on.
	passing    bool
	inARow     int
	streakFrom time.Time

	// roseAt is zero until the check has passed. falls counts the recent ones.
	roseAt time.Time
	falls  int
}

func newVerdict(c servicedef.Check) verdict {
	waiting := "it has not been checked yet"
	if c.Kind == api.CheckTTL {
		waiting = "it has not reported yet"
	}
	return verdict{check: c, shown: api.CheckResult{Kind: c.Kind, Status: api.CheckPending, Output: waiting}, rewords: rate.NewLimiter(rate.Every(rewordEvery), rewordBurst)}
}

func (v *verdict) up() bool {
	return v.shown.Status == api.CheckPassing || v.shown.Status == api.CheckWarning
}

func (v *verdict) firstProbation() time.Duration {
	return max(minProbation, probationRuns*v.check.Interval)
}

func (v *verdict) record(now time.Time, r result) {
	if passing := r.status != api.CheckFailing; passing != v.passing || v.inARow == 0 {
		v.passing, v.inARow, v.streakFrom = passing, 0, now
	}
	v.inARow++
	if v.passing {
		v.recordPass(now, r)
	} else {
		v.recordFailure(now, r)
	}
}

func (v *verdict) recordPass(now time.Time, r result) {
	if !v.up() {
		if !v.roseAt.IsZero() && v.inARow < v.check.Rise {
			return
		}
		// Consul's clients count on a report taking effect at once.
		if v.falls >= flapFalls && (v.check.Kind != api.CheckTTL || v.check.ConsulID == "") {
			if probation := v.firstProbation() << min(v.falls-flapFalls, maxDoublings); now.Sub(v.streakFrom) < probation {
				v.show(now, api.CheckFlapping, fmt.Sprintf("its check keeps failing and passing, and must now pass for %v", probation))
				return
			}
		}
		v.roseAt = now
	}
	if r.status == api.CheckPassing {
		r.output = ""
	}
	v.show(now, r.status, r.output)
}

func (v *verdict) recordFailure(now time.Time, r result) {
	switch {
	case v.up() && v.inARow < v.check.Fall:
		return
	case v.up() && now.Sub(v.roseAt) >= settledAfter*v.firstProbation():
		v.falls = 1
	case v.up():
		v.falls++
	case v.shown.Status == api.CheckFlapping && now.Sub(v.streakFrom) < v.firstProbation():
		return // Either way it is not healthy, so the cluster need not hear of each turn.
	}
	v.show(now, api.CheckFailing, r.output)
}

func (v *verdict) show(now time.Time, status api.CheckStatus, output string) {
	if status != v.shown.Status || output != v.shown.Output && v.rewords.AllowN(now, 1) {
		v.shown.Status, v.shown.Output = status, output
	}
}
