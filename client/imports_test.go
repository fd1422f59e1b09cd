package client_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestImportingTheClientPullsInNoServerCode(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list printed %q: %v", out, err)
	}
	for module := range strings.FieldsSeq(string(out)) {
		if module != "github.com/muster/muster" && module != "golang.org/x/sys" {
			t.Errorf("the client depends on %s", module)
		}
	}
}
