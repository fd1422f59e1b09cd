package check

import (
	"slices"
	"testing"
	"time"
)

func TestLockCheckerFindsOverlapsAndFallingTokens(t *testing.T) {
	held := func(lock string, token uint64, from, until int64) Tenure {
		return Tenure{Lock: lock, Member: "m1", Token: token, From: time.Unix(from, 0), Until: time.Unix(until, 0)}
	}
	for name, c := range map[string]struct {
		tenures []Tenure
		want    []string
	}{
		"in turn":             {[]Tenure{held("a", 1, 0, 5), held("a", 2, 5, 9)}, nil},
		"different locks":     {[]Tenure{held("a", 2, 0, 5), held("b", 1, 1, 9)}, nil},
		"at once":             {[]Tenure{held("a", 1, 0, 5), held("a", 2, 4, 9)}, []string{LockOverlap}},
		"inside a long one":   {[]Tenure{held("a", 1, 0, 9), held("a", 2, 1, 2), held("a", 3, 3, 4)}, []string{LockOverlap, LockOverlap}},
		"a token given twice": {[]Tenure{held("a", 1, 0, 5), held("a", 1, 6, 9)}, []string{FallingToken}},
	} {
		var locks Locks
		for _, tenure := range c.tenures {
			until := tenure.Until
			tenure.Until = tenure.From
			locks.Begin(tenure)(until)
		}
		var got []string
		for _, v := range locks.Violations() {
			got = append(got, v.Checker)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: found %v, want %v", name, got, c.want)
		}
	}
}
