package httpapi

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

// dialAs connects from a thread with another effective user. The thread stays
// locked, so it ends with its goroutine.
func dialAs(uid int, path string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		const keep = ^uintptr(0)
		if _, _, errno := syscall.RawSyscall(syscall.SYS_SETRESUID, keep, uintptr(uid), keep); errno != 0 {
			err = errno
			return
		}
		conn, err = net.Dial("unix", path)
	}()
	<-done
	return conn, err
}

func TestOtherUsersMayQueryAndHoldButNotChangeTheCluster(t *testing.T) {
	t.Chdir(t.TempDir())
	ln, err := net.Listen("unix", "s")
	if err = errors.Join(err, os.Chmod(".", 0o755), os.Chmod("s", 0o666)); err != nil {
		t.Fatal(err)
	}
	serveOn(t, ln, newFake())
	as := func(uid int) *client.Client {
		c, _ := client.New(client.Dialer(func(context.Context) (net.Conn, error) { return dialAs(uid, "s") }))
		t.Cleanup(func() { c.Close() })
		return c
	}
	if _, err := as(os.Geteuid()).Join(t.Context(), "db1"); err != nil {
		t.Errorf("the agent's user: %v", err)
	}
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	other := as(65534)
	if _, err := other.SetHold(t.Context(), api.Hold{}); err != nil {
		t.Errorf("a hold: %v", err)
	}
	if _, err := other.Members(t.Context()); err != nil {
		t.Errorf("a query: %v", err)
	}
	_, policyErr := other.SetPolicy(t.Context(), api.PolicyChange{})
	only := func(_ api.Done, err error) error { return err }
	ctx := t.Context()
	for _, err := range []error{
		only(other.Join(ctx, "db1")), only(other.Init(ctx)), only(other.Drain(ctx, "db1", 0)), only(other.Leave(ctx)),
		only(other.Remove(ctx, "db1")), only(other.Transfer(ctx, "")), only(other.Recover(ctx, api.RecoverRequest{})), policyErr,
	} {
		if refused := new(client.RefusedError); !errors.As(err, &refused) || refused.StatusCode != http.StatusForbidden {
			t.Errorf("a change: %v", err)
		}
	}
}
