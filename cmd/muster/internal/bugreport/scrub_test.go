package bugreport

import (
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func TestAnOutcomeKeepsOnlyMustersOwnWords(t *testing.T) {
	for outcome, want := range map[string]string{
		"exit 3":                                 "exit 3",
		"exit 139: crashed (segmentation fault)": "exit 139: crashed (segmentation fault)",
		"never started":                          "never started",
		"let go: service db is not healthy (x)":  "let go: service db is not healthy [left out]",
		"failed: postgres://me:secret@db":        "failed [left out]",
		"exit 1: wrong password secret":          "exit 1 [left out]",
		"logged in with secret":                  "[left out]",
	} {
		data, err := scrubbed(api.Lock{LastRun: &api.LockRun{Outcome: outcome}}, nil)
		if err != nil || !strings.Contains(string(data), `"outcome": "`+want+`"`) {
			t.Errorf("%q became %s (%v), want %q", outcome, data, err, want)
		}
	}
}

func TestAServicesTagsAreLeftOut(t *testing.T) {
	data, err := scrubbed(api.Services{Services: []api.Service{{Name: "web", Tags: []string{"secret"}}}}, nil)
	if err != nil || strings.Contains(string(data), "secret") || !strings.Contains(string(data), `"web"`) {
		t.Errorf("got %s, %v", data, err)
	}
}
