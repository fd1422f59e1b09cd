package main

import (
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

func TestATokenGoesOnlyToAListenerThatIsTrusted(t *testing.T) {
	srv := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer word" {
			_, _ = io.WriteString(w, `{"leader":"db1"}`)
		}
	}))
	srv.Config.ErrorLog = log.New(io.Discard, "", 0)
	srv.StartTLS()
	defer srv.Close()
	t.Chdir(t.TempDir())
	ca := "\ufeff  " + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: srv.Certificate().Raw})), "\n", "\r\n  ") // As pasted from YAML.
	if err := errors.Join(os.WriteFile("ca", []byte(ca), 0o600), os.WriteFile("token", []byte("\ufeff word\r\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	for flags, says := range map[string]string{
		"https://HOST --ca-file ca": "db1",
		"HOST --ca-file ca":         "db1",
		"https://HOST":              "give its authority with --ca-file",
		"HOST":                      "use https://",
		"http://HOST --ca-file ca":  "in the clear",
		"https://me:word@HOST":      "give the token apart",
	} {
		code, stdout, stderr := muster(t, "leader --token-file token --addr "+strings.Replace(flags, "HOST", srv.Listener.Addr().String(), 1))
		if !strings.Contains(stdout+stderr, says) || (code == exitYes) != (says == "db1") {
			t.Errorf("%s: exit %d, %q, %q", flags, code, stdout, stderr)
		}
	}
}

func TestMembersShowsVersionsWhileTheyDiffer(t *testing.T) {
	for id, want := range map[string]bool{"of the first release": true, "": false} {
		out := new(page)
		describeMembers(out, api.Members{Members: []api.Member{{ID: "1", Status: api.Alive, Version: "v1.1.0"}, {ID: id, Status: api.Alive}}}, time.Now())
		if text := out.text.String(); strings.Contains(text, "v1.1.0") != want {
			t.Errorf("beside a member with the ID %q:\n%s", id, text)
		}
	}
}
