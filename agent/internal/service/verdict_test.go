package service

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/servicedef"
)

// play runs a check once a second, with + for a pass and - for a failure. It
// returns the status after each run: U is up, d is down and f is flapping.
func play(fall, rise int, runs string) (statuses string) {
	v := newVerdict(servicedef.Check{Interval: time.Second, Fall: fall, Rise: rise})
	for i, run := range runs {
		v.record(time.Unix(int64(1+i), 0), result{status: map[rune]api.CheckStatus{'+': api.CheckPassing, '-': api.CheckFailing}[run]})
		statuses += map[api.CheckStatus]string{api.CheckPassing: "U", api.CheckFailing: "d", api.CheckFlapping: "f"}[v.shown.Status]
	}
	return statuses
}

func TestRiseFallAndDamping(t *testing.T) {
	plus, up := strings.Repeat("+", 31), strings.Repeat("U", 31)
	for _, c := range []struct {
		promise    string
		fall, rise int
		runs, want string
	}{
		{"the first pass after a start is enough", 2, 3, "--+", "ddU"},
		{"only results in a row count", 2, 2, "+-+--+-++", "UUUUddddU"},
		{"a third quick fall is followed by a probation", 1, 1, "+-+-+-++++++", "UdUdUdfffffU"},
		{"a failure starts the probation again, unannounced", 1, 1, "+-+-+-+++-++++++", "UdUdUdfffffffffU"},
		{"a fall is never delayed, and doubles the probation", 1, 1, "+-+-+-++++++-+++++++++++", "UdUdUdfffffUdffffffffffU"},
		{"flapping that ends in failure says so", 1, 1, "+-+-+-+------", "UdUdUdffffffd"},
		{"old falls are forgotten", 1, 1, "+-+-" + plus + "-+", "UdUd" + up + "dU"},
	} {
		if got := play(c.fall, c.rise, c.runs); got != c.want {
			t.Errorf("%s:\nruns %s\ngot  %s\nwant %s", c.promise, c.runs, got, c.want)
		}
	}
}

func TestAFailureThatPrintsTheTimeIsToldOnceAMinute(t *testing.T) {
	v, told := newVerdict(servicedef.Check{Fall: 1, Rise: 1}), map[string]bool{}
	for i := range 180 {
		v.record(time.Unix(int64(1+i), 0), result{status: api.CheckFailing, output: fmt.Sprint(i)})
		told[v.shown.Output] = true
	}
	if len(told) != 1+rewordBurst+2 {
		t.Errorf("told %v", told)
	}
}
