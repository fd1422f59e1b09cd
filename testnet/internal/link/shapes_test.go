package link

import (
	"slices"
	"strings"
	"testing"
)

func TestPartitionCutsOnlyMembersThatShareNoGroup(t *testing.T) {
	rules := Partition([]string{"a", "b", "hub"}, []string{"c", "hub"})
	all := []string{"a", "b", "c", "hub", "outsider"}
	var cut []string
	for _, from := range all {
		for _, to := range all {
			if slices.ContainsFunc(rules, func(r Rule) bool { return r.Hits(from, to, UDP) }) {
				cut = append(cut, from+">"+to)
			}
		}
	}
	if got, want := strings.Join(cut, " "), "a>c b>c c>a c>b"; got != want {
		t.Fatalf("cut %s, want %s", got, want)
	}
}
