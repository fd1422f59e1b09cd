package main

import (
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
)

func TestAPausedHolderCannotRepeatANumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := store(filepath.Join(t.TempDir(), "tickets.db"))
		takeOver := func(token, want uint64) *server {
			s := &server{store: shared}
			go func() {
				if err := s.hold(t.Context(), token); err != nil {
					t.Error(err)
				}
			}()
			synctest.Wait()
			if ticket, err := s.Next(t.Context(), nil); ticket.GetNumber() != want {
				t.Fatalf("got %v, %v; want number %d", ticket, err, want)
			}
			return s
		}
		paused := takeOver(7, 1)
		takeOver(8, 2)
		if ticket, err := paused.Next(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "fenced off") {
			t.Errorf("the former holder answered %v, %v", ticket, err)
		}
	})
}
