package client_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// connect returns a client of a socket in a new working directory.
func connect(t *testing.T) *client.Client {
	t.Chdir(t.TempDir())
	t.Setenv("MUSTER_SOCKET", "agent.sock")
	c, err := client.New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func listen(t *testing.T) *net.UnixListener {
	ln, err := net.ListenUnix("unix", &net.UnixAddr{Name: "agent.sock"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ln.Close() })
	return ln
}

func serve(t *testing.T, h http.HandlerFunc) *http.Server {
	srv, ln := &http.Server{Handler: h}, listen(t)
	go func() { _ = srv.Serve(ln) }()
	t.Cleanup(func() { srv.Close() })
	return srv
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestNoAnswerIsUnreachableAndSaysWhy(t *testing.T) {
	for says, setUp := range map[string]func(*testing.T){
		"no agent at agent.sock": func(*testing.T) {},
		"no agent is listening":  func(t *testing.T) { ln := listen(t); ln.SetUnlinkOnClose(false); ln.Close() },
		"closed the connection":  func(t *testing.T) { serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }) },
		"is not an agent's":      func(t *testing.T) { serve(t, reply(http.StatusNotFound, "page not found")) },
		"cannot talk to":         func(t *testing.T) { serve(t, reply(http.StatusOK, "<html>")) },
	} {
		t.Run(says, func(t *testing.T) {
			c := connect(t)
			setUp(t)
			if _, err := c.Members(t.Context()); !errors.Is(err, client.ErrUnreachable) || !strings.Contains(err.Error(), says) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestDeadlineIsUnreachableAndCancellingIsNot(t *testing.T) {
	c := connect(t)
	listen(t) // Like a frozen agent, whose kernel still accepts.
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := c.Status(ctx); !errors.Is(err, client.ErrUnreachable) || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a deadline gave %v", err)
	}
	ctx, cancel = context.WithCancel(t.Context())
	cancel()
	if _, err := c.Status(ctx); errors.Is(err, client.ErrUnreachable) || !errors.Is(err, context.Canceled) {
		t.Errorf("cancelling gave %v", err)
	}
}

func TestRefusalCarriesTheAgentsWords(t *testing.T) {
	c := connect(t)
	serve(t, reply(http.StatusConflict, `{"error":"not now"}`))
	_, err := c.Init(t.Context())
	var refused *client.RefusedError
	if !errors.As(err, &refused) || *refused != (client.RefusedError{StatusCode: http.StatusConflict, Message: "not now"}) || errors.Is(err, client.ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}

func TestClientOutlastsARestartToANewerAgent(t *testing.T) {
	c := connect(t)
	for _, body := range []string{`{"message":"ok"}`, `{"message":"ok","added":[1]}`} {
		srv := serve(t, reply(http.StatusOK, body))
		if done, err := c.Join(t.Context(), "db1"); err != nil || done.Message != "ok" {
			t.Errorf("got %v, %v", done, err)
		}
		srv.Close()
	}
}

func TestCloseEndsAWatch(t *testing.T) {
	c := connect(t)
	serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"type":"snapshot"}`+"\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	var errs []error
	for _, err := range c.Watch(t.Context()) {
		errs = append(errs, err)
		c.Close()
	}
	if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], net.ErrClosed) {
		t.Errorf("got %v", errs)
	}
}

func TestLeadRefusesANamelessLockWithoutAnAgent(t *testing.T) {
	err := connect(t).Lead(t.Context(), "", nil)
	if refused, ok := errors.AsType[*client.RefusedError](err); !ok || refused.StatusCode != http.StatusBadRequest {
		t.Errorf("got %v", err)
	}
}

func TestANameThatNoPathCanCarryIsRefusedAndNotUnreachable(t *testing.T) {
	c := connect(t)
	for _, name := range []string{"", "/"} {
		_, one := c.Lock(t.Context(), name)
		_, self := c.LockSelf(t.Context(), name)
		for _, err := range []error{one, self} {
			if refused, ok := errors.AsType[*client.RefusedError](err); !ok || refused.Code != api.CodeInvalid {
				t.Errorf("%q: got %v", name, err)
			}
		}
	}
}
