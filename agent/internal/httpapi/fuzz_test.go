package httpapi

import (
	"slices"
	"testing"

	"github.com/muster/muster/api"
)

func FuzzParseQuery(f *testing.F) {
	for _, query := range []string{"name=db.*&ready=true", "tag=rack%3Dr1", "status=alive|left", "name=(", "name=a)|(b", "type=member,+leader", "%zz", "tag=%3D"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		types, _ := parseTypes(query)
		if slices.ContainsFunc(types, func(kind api.EventType) bool { return !slices.Contains(eventTypes, kind) }) {
			t.Fatalf("took the types %q", types)
		}
		filter, err := parseFilter(query)
		if kept := filter.apply(members); err == nil && len(filter.apply(kept)) != len(kept) {
			t.Fatalf("the filter drops some of what it kept: %v", kept)
		}
	})
}
