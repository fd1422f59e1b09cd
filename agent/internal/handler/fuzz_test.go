package handler

import (
	"slices"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, spec := range []string{"./run", "member-join, user:deploy=a=b,c", "*=X=1 ./run", "X=1 ./run", "=", "query:=x", "leader-lost:a=x"} {
		f.Add(spec)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		h, err := parse(spec)
		if err != nil {
			return
		}
		if h.command == "" || !strings.HasSuffix(strings.TrimSpace(spec), h.command) {
			t.Fatalf("the command is %q", h.command)
		}
		if !slices.ContainsFunc(allKinds, func(k kind) bool { return h.wants(event{kind: k, name: h.filters[0].name}) }) {
			t.Fatalf("no event would run %+v", h)
		}
	})
}
