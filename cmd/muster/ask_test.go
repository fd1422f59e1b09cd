package main

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/client"
)

func TestAReadWaitsForAnElectionButNotForAFrozenAgent(t *testing.T) {
	const election = 10 * time.Second
	for frozen, want := range map[bool]time.Duration{true: queryLimit, false: election} {
		synctest.Test(t, func(t *testing.T) {
			agent, err := client.New(client.Dialer(func(context.Context) (net.Conn, error) {
				near, far := net.Pipe()
				go func() {
					defer far.Close()
					request := make([]byte, 4096)
					n, _ := far.Read(request)
					if !frozen {
						if strings.HasPrefix(string(request[:n]), "GET /v1/locks") {
							time.Sleep(election)
						}
						_, _ = io.WriteString(far, "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}")
					}
					_, _ = io.Copy(io.Discard, far)
				}()
				return near, nil
			}))
			if err != nil {
				t.Fatal(err)
			}
			defer agent.Close()
			began := time.Now()
			_, err = askLeader(t.Context(), agent, agent.Locks)
			if took := time.Since(began); took != want || (err != nil) != frozen || errors.Is(err, client.ErrUnreachable) != frozen {
				t.Errorf("frozen %v: %v after %v, want an end after %v", frozen, err, took, want)
			}
		})
	}
}

func TestAnAgentThatIsTooOldIsNotTakenForAMissingLock(t *testing.T) {
	fakeAgent(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(w, map[string]string{"/v1/locks/old": `{"error":"no route"}`, "/v1/locks/new": `{"error":"no lock","code":"not-found"}`}[r.URL.Path])
	})
	for name, want := range map[string]int{"old": exitUnreachable, "new": exitNo} {
		if code, _, stderr := muster(t, "locks "+name); code != want || strings.Contains(stderr, "too old") != (name == "old") {
			t.Errorf("%s: exit %d (%s), want %d", name, code, stderr, want)
		}
	}
}

func TestAnAgentThatIsTooOldIsNotTakenForAnUnhealthyService(t *testing.T) {
	fakeAgent(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(w, `{"error":"no route"}`)
	})
	for _, line := range []string{"services web", "service add web --port 80", "service remove web", "service pass web", "kv get a"} {
		if code, _, stderr := muster(t, line); code != exitUnreachable || !strings.Contains(stderr, "too old") {
			t.Errorf("%s: exit %d (%s), want %d", line, code, stderr, exitUnreachable)
		}
	}
}
