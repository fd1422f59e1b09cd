package agent

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/agent/internal/readiness"
)

// scriptedDisk ends each save with the next error that it is sent.
type scriptedDisk chan error

func (scriptedDisk) Load() (map[string][]byte, error) { return nil, nil }
func (d scriptedDisk) Save(map[string][]byte) error   { return <-d }

func TestMemberIsNotReadyWhileItsDiskHangsOrFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, reasons := make(scriptedDisk), make(chan string, 10)
		a := &agent{storage: &storage{disk: disk, turn: make(chan struct{}, 1)}, readiness: readiness.New("", func(reason, _ string) { reasons <- reason })}
		go func() { _ = a.watchDisk(t.Context()) }()
		settlesOn := func(want string) {
			t.Helper()
			time.Sleep(time.Minute)
			if n := len(reasons); n != 1 {
				t.Fatalf("%d changes, want one to %q", n, want)
			} else if got := <-reasons; got != want {
				t.Fatalf("the reason is %q, want %q", got, want)
			}
		}
		settlesOn("")

		go func() { _ = a.storage.rewriteIdentity() }()
		settlesOn("DiskStuck")
		disk <- errors.New("no space left")
		settlesOn("DiskFailed")
		go func() { _ = a.storage.rewriteIdentity() }()
		disk <- nil
		settlesOn("")
	})
}
