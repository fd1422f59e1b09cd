package directory

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/api"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheFileFollowsTheClusterAndIsOnlyEverReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "cluster.json")
		f, err := Open(path)
		must(t, err)
		var token atomic.Uint64
		var log strings.Builder
		var running sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		running.Go(func() {
			f.Run(ctx, func() api.Directory {
				return api.Directory{Self: "a", Leader: new("a"), Token: token.Load(), Voters: []string{"a"}, Members: []api.DirectoryEntry{{Role: api.RoleLeader}}}
			}, slog.New(slog.NewTextHandler(&log, nil)))
		})
		change := func(to uint64) {
			token.Store(to)
			f.Changed()
			time.Sleep(time.Minute)
		}
		read := func(path string) (d api.Directory) {
			data, err := os.ReadFile(path)
			must(t, err)
			must(t, json.Unmarshal(data, &d))
			return d
		}

		change(7)
		first := filepath.Join(t.TempDir(), "first")
		must(t, os.Link(path, first))
		change(7)
		before, _ := os.Stat(first)
		if after, _ := os.Stat(path); !os.SameFile(before, after) {
			t.Error("rewritten with nothing changed")
		}
		change(8)
		if old, now := read(first).Token, read(path).Token; old != 7 || now != 8 {
			t.Errorf("a reader of the old file sees token %d, and one of the new %d", old, now)
		}

		must(t, os.RemoveAll(dir))
		change(9)
		must(t, os.Mkdir(dir, 0o700))
		time.Sleep(time.Minute)
		if got := read(path).Token; got != 9 {
			t.Errorf("token %d after the folder came back", got)
		}

		stop()
		running.Wait()
		if last := read(path); last.Leader != nil || last.Members[0].Role == api.RoleLeader {
			t.Error("a stopped agent's file says that it leads")
		}
		if n := strings.Count(log.String(), "cannot write"); n != 1 {
			t.Errorf("the failure was logged %d times", n)
		}
		_, err = Open(path)
		must(t, err)
		if left, _ := os.ReadDir(dir); len(left) != 1 {
			t.Errorf("left behind: %v", left)
		}
	})
}

func TestOpenDestroysNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("app.json", []byte(`{"port": 80}`), 0o600))
	must(t, os.Symlink("app.json", "link"))
	for path, want := range map[string]string{"app.json": "would be lost", "link": "not a plain file", ".": "not a plain file", "missing/file": "no such file"} {
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
