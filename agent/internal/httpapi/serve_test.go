package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/agent/internal/feed"
	"github.com/muster/muster/agent/internal/kvstore"
	"github.com/muster/muster/agent/internal/readiness"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/pattern"
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	members = []api.Member{
		{Name: "..", Status: api.Left},
		{Name: "db/1?", Status: api.Suspect},
		{Name: "db1", Status: api.Alive, Ready: true, Tags: map[string]string{"rack": "r1"}},
		{Name: "db10", Status: api.Failed, Tags: map[string]string{"rack": "r1=,"}},
	}
)

// fake is a follower whose Init never ends.
type fake struct {
	*feed.Feed
	ServiceBackend
	SerfBackend // Nil: the requests here are refused before they reach it.
}

func newFake() fake {
	f := fake{Feed: feed.New()}
	f.publish()
	return f
}

func (f fake) publish(events ...api.Event) {
	f.Publish(func() api.Event { return api.Event{Members: members} }, events...)
}

func (fake) Members() api.Members              { return api.Members{Members: members} }
func (fake) Leader() api.Leader                { return api.Leader{Leader: new("db1"), Token: 7} }
func (fake) LeaderHistory() api.LeaderHistory  { return api.LeaderHistory{} }
func (fake) History() api.History              { return api.History{} }
func (fake) Status(context.Context) api.Status { return api.Status{} }

func (fake) Member(_ context.Context, name string) (api.MemberDetail, bool) {
	return api.MemberDetail{Member: api.Member{Name: name}}, slices.ContainsFunc(members, func(m api.Member) bool { return m.Name == name })
}

func (fake) Init(ctx context.Context) (api.Done, error) {
	<-ctx.Done()
	return api.Done{}, ctx.Err()
}

func (fake) Join(_ context.Context, addrs []string) (api.Done, error) {
	if addrs[0] == "silent" {
		return api.Done{}, errors.New("nobody answered")
	}
	return api.Done{Message: strings.Join(addrs, "+")}, nil
}

func (fake) ServicesOn(context.Context, string) []api.Service { return nil }
func (fake) ServiceCounts() []view.ServiceCount               { return nil }

func (fake) LocalServices() []api.Service {
	return []api.Service{{ID: "db", Reason: api.ReasonCheckFailed}, {ID: "web/1", Healthy: true}}
}

func (fake) StoreFigures(context.Context) kvstore.Figures { return kvstore.Figures{} }

func (fake) Hung() bool                                                      { return false }
func (fake) Counts() view.Counts                                             { return view.Counts{} }
func (fake) CaughtUp() bool                                                  { return false }
func (fake) Leave(context.Context) (api.Done, error)                         { return api.Done{}, errors.New("the only voter") }
func (fake) Drain(context.Context, api.DrainRequest) (api.Done, error)       { return api.Done{}, nil }
func (fake) Transfer(context.Context, api.TransferRequest) (api.Done, error) { return api.Done{}, nil }
func (fake) Recover(context.Context, api.RecoverRequest) (api.Done, error)   { return api.Done{}, nil }

func (fake) SafeToStop(_ context.Context, names []string) (api.SafeToStop, error) {
	return api.SafeToStop{Reason: strings.Join(names, "+")}, nil
}

func (fake) Remove(context.Context, api.RemoveRequest) (api.Done, error) {
	return api.Done{}, Invalid("no such member")
}

func (fake) SetPolicy(context.Context, api.PolicyChange) (api.Policy, error) {
	return api.Policy{}, Invalid("an odd number")
}

func newKeeper() *readiness.Keeper { return readiness.New("", func(_, _ string) {}) }

// pipes is a listener whose connections have no buffer at all.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (p *pipes) Addr() net.Addr { return &net.UnixAddr{} }
func (p *pipes) Close() error   { p.once.Do(func() { close(p.closed) }); return nil }

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case c := <-p.conns:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial(context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, errors.New("refused")
	}
}

func serveOn(t *testing.T, ln net.Listener, b Backend) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- Serve(ctx, ln, b, nil, quiet, newKeeper()) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func serve(t *testing.T, b Backend) (c *client.Client, ln *pipes, stop func()) {
	ln = &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
	c, err := client.New(client.Dialer(ln.dial))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c, ln, serveOn(t, ln, b)
}

func TestEveryAnswerIsJSONWithAFittingStatus(t *testing.T) {
	h := newHandler(newFake(), newKeeper(), quiet)
	for _, c := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"GET /healthz", "", 200, "running"},
		{"GET /readyz", "", 503, "caught up"},
		{"HEAD /v1/leader/self", "", 503, "the leader is db1"},
		{"GET /v1/leader/history", "", 200, `"changes":[]`},
		{"GET /v1/status", "", 200, `"voters":[],"problems":[]`},
		{"GET /v1/members?name=none", "", 200, `"members":[]`},
		{"GET /v1/members?status=left", "", 200, `"tags":{}`},
		{"GET /v1/members/db1", "", 200, `"evidence":[]`},
		{"GET /v1/members/db2", "", 404, "muster members"},
		{"GET /v1/members?name=(", "", 400, "regular expression"},
		{"GET /v1/members?name=" + strings.Repeat("a", pattern.MaxLength+1), "", 400, "1024 bytes"},
		{"GET /v1/members?status=dead", "", 400, "failed"},
		{"GET /v1/members?tag=rack", "", 400, "key=value"},
		{"GET /v1/members?ready=perhaps", "", 400, "true or false"},
		{"GET /v1/members?nmae=db1", "", 400, "unknown parameter"},
		{"GET /v1/members?name=%zz", "", 400, "percent-encode"},
		{"GET /v1/watch?type=members", "", 400, "one of"},
		{"GET /v2/members", "", 404, "no route"},
		{"GET /v1/init", "", 405, "use POST"},
		{"POST /v1/join", `{"addrs":["a, b"]}` + "\r\n", 200, "a+b"},
		{"POST /v1/join", `{"addrs":["silent"]}`, 409, "nobody answered"},
		{"POST /v1/join", "", 400, "at least one"},
		{"POST /v1/join", `{"addrs":["a:x"]}`, 400, "port"},
		{"POST /v1/join", `{"addr":"a"}`, 400, "addrs"},
		{"POST /v1/join", `{"addrs":["a"`, 400, "bad body"},
		{"POST /v1/join", `{"addrs":["a"]}{}`, 400, "more than one"},
		{"POST /v1/join", strings.Repeat(" ", maxBody+1), 413, "too large"},
		{"GET /v1/safe-to-stop?name=a&name=b", "", 200, `{"safe":false,"reason":"a+b","locks":[]}`},
		{"GET /v1/safe-to-stop", "", 400, "name a member"},
		{"POST /v1/drain", `{"name":"a","for_ms":9223372036854775807}`, 400, "3650 days"},
		{"GET /v1/locks/job/self", "", 503, "muster locks"},
		{"POST /v1/locks/job/acquire", `{"priority":1000001}`, 400, "from -1000000 to 1000000"},
		{"POST /v1/locks/job/acquire", `{"preempt_ms":-1}`, 400, "preempt_ms"},
		{"POST /v1/locks/job/renew", `{"service":"a b"}`, 400, "cannot name a service"},
		{"POST /v1/locks/job/acquire", `{"service":"web_api"}`, 400, "cannot name a service"},
		{"POST /v1/locks/job/notice", `{}`, 400, "cannot name a service"},
		{"POST /v1/leave", "", 409, "the only voter"},
		{"POST /v1/leave", `{"name":"another"}`, 400, "unknown field"},
		{"POST /v1/remove", `{"name":"a"}`, 422, "no such member"},
		{"POST /v1/policy", `{"voters":4}`, 400, "odd"},
		{"POST /v1/policy", `{"forget_after_ms":-1}`, 400, "forget_after_ms"},
		{"POST /v1/tags", `{"set":{"a":"b"},"delete":["a"]}`, 400, "both set and deleted"},
		{"POST /v1/event", `{"name":"a\n"}`, 400, "control characters"},
		{"POST /v1/query", `{"name":"a","tags":{"b":")|("}}`, 400, "bad filter"},
		{"GET /v1/rtt", "", 400, "name a member"},
		{"POST /v1/keys/install", `{"key":"AAAA"}`, 400, "3 bytes"},
		{"PUT /v1/ready/hold", `{"reason":"a b"}`, 400, "one word"},
		{"PUT /v1/ready/hold", "", 200, "Held"},
		{"DELETE /v1/ready/hold", "", 200, `"holds":[]`},
		{"PUT /v1/ready/leases/app", `{"ttl_ms":5}`, 400, "out of range"},
		{"PUT /v1/ready/leases/app", `{"ttl_ms":"5"}`, 400, "ttl_ms is a JSON string, but takes a number"},
		{"PUT /v1/ready/leases/app", `{"ttl_ms":1.5}`, 400, "ttl_ms is 1.5, but"},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest(method, target, strings.NewReader(c.body)))
		var refusal api.Error
		err := json.Unmarshal(w.Body.Bytes(), &refusal)
		if err != nil || w.Code != c.status || !strings.Contains(w.Body.String(), c.says) || (refusal.Error == "") != (c.status == http.StatusOK) || (refusal.Code == "") != (refusal.Error == "") || refusal.Code == api.CodeInternal {
			t.Errorf("%.60s: got %d %s, want %d with %s", c.request, w.Code, w.Body, c.status, c.says)
		}
	}
}

func TestFiltersMatchWholeValuesAndNamesSurviveThePath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _, _ := serve(t, newFake())
		for want, f := range map[string]client.Filter{
			".. db/1? db1 db10": {},
			"db1 db10":          {Name: "db1|db10"},
			"db/1? db10":        {Status: "suspect|failed"},
			"db10":              {Tags: map[string]string{"rack": "r1=,"}},
			"db1":               {Name: "db.*", Ready: true},
			"":                  {Name: "b1", Tags: map[string]string{"rack": ".*"}},
		} {
			list, err := c.FindMembers(t.Context(), f)
			var names []string
			for _, m := range list.Members {
				names = append(names, m.Name)
			}
			if got := strings.Join(names, " "); err != nil || got != want {
				t.Errorf("%+v: got %q, %v; want %q", f, got, err, want)
			}
		}
		for _, m := range members {
			if got, err := c.Member(t.Context(), m.Name); err != nil || got.Name != m.Name {
				t.Errorf("member %q: got %q, %v", m.Name, got.Name, err)
			}
		}
	})
}

func TestWatcherThatNeverReadsHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake()
		c, ln, stop := serve(t, b)
		deaf, _ := ln.dial(t.Context())
		defer deaf.Close()
		if _, err := io.WriteString(deaf, "GET /v1/watch HTTP/1.1\r\nHost: muster\r\n\r\n"); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		for range 10_000 {
			b.publish(api.Event{Type: api.EventVoter})
		}
		if l, err := c.Leader(t.Context()); err != nil || l.Token != 7 {
			t.Errorf("a query gave %+v, %v", l, err)
		}
		began := time.Now()
		if stop(); time.Since(began) > 0 {
			t.Errorf("stopping took %v", time.Since(began))
		}
	})
}

func TestWatchOutlastsEveryTimeoutAndEndsWithTheAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newFake()
		c, _, stop := serve(t, b)
		// The stream reuses this connection, and must not inherit its deadlines.
		if _, err := c.Join(t.Context(), "a"); err != nil {
			t.Fatal(err)
		}
		var got []api.EventType
		var last error
		for ev, err := range c.Watch(t.Context(), api.EventLeader) {
			switch got, last = append(got, ev.Type), err; ev.Type {
			case api.EventSnapshot:
				time.Sleep(24 * time.Hour)
				b.publish(api.Event{Type: api.EventMember}, api.Event{Type: api.EventLeader})
			case api.EventLeader:
				stop()
			}
		}
		if !slices.Equal(got, []api.EventType{api.EventSnapshot, api.EventLeader, ""}) || !errors.Is(last, client.ErrUnreachable) {
			t.Errorf("got %q and then %v", got, last)
		}
	})
}

func TestChangeCutShortByAStopIsNotARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _, stop := serve(t, newFake())
		time.AfterFunc(time.Minute, stop)
		began := time.Now()
		if _, err := c.Init(t.Context()); !errors.Is(err, client.ErrUnreachable) || time.Since(began) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestSilentConnectionIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, ln, _ := serve(t, newFake())
		conn, _ := ln.dial(t.Context())
		began := time.Now()
		if _, err := io.ReadAll(conn); err != nil || time.Since(began) != readTimeout {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
