package serf_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/testnet/internal/link"
	"github.com/muster/muster/testnet/internal/sim"
)

// listen collects an agent's user events, from as soon as it answers until the
// returned function is called.
func listen(ctx context.Context, agent *client.Client) (heard func() []string) {
	ctx, cancel := context.WithCancel(ctx)
	var events []string
	var watching sync.WaitGroup
	watching.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			for e := range agent.Watch(ctx, api.EventUser) {
				if e.User != nil {
					events = append(events, e.User.Name+" "+string(e.User.Payload))
				}
			}
		}
	})
	return func() []string {
		cancel()
		watching.Wait()
		return events
	}
}

func TestTagsReachTheMemberListAndQueryFilters(t *testing.T) {
	settled(t, 4, func(t *testing.T, c *sim.Cluster, _ string) {
		ctx, m2 := t.Context(), c.Host("m2").Client
		must(c.Host("m3").Client.SetTags(ctx, api.TagsChange{Set: map[string]string{"role": "webcache"}}))
		must(m2.SetTags(ctx, api.TagsChange{Set: map[string]string{"role": "db", "canary": "yes"}}))
		must(m2.SetTags(ctx, api.TagsChange{Set: map[string]string{"role": "web"}, Delete: []string{"canary"}}))
		refused(t, errorOf(m2.SetTags(ctx, api.TagsChange{Set: map[string]string{"big": strings.Repeat("x", 500)}})), http.StatusBadRequest, "shorten")
		refused(t, errorOf(m2.SetTags(ctx, api.TagsChange{Set: map[string]string{"muster": "1 1 1"}})), http.StatusBadRequest, "muster's own")
		time.Sleep(100 * time.Millisecond)
		for _, name := range c.All() {
			if tags := c.Member(name, "m2").Tags; !maps.Equal(tags, map[string]string{"role": "web"}) {
				t.Errorf("%s lists m2 with %v", name, tags)
			}
		}

		m1 := c.Host("m1").Client
		for want, req := range map[string]api.QueryRequest{
			"m1 m2 m3 m4": {}, "m2": {Tags: map[string]string{"role": "web"}}, "m1 m4": {Members: []string{"m4", "m1"}},
		} {
			req.Name = "ping"
			if got := strings.Join(must(m1.Query(ctx, req)).Acks, " "); got != want {
				t.Errorf("%+v reached %q, want %q", req, got, want)
			}
		}
		untagged := must(m1.FindMembers(ctx, client.Filter{Tags: map[string]string{"role": "|web"}}))
		if len(untagged.Members) != 3 {
			t.Errorf("a missing tag does not match as an empty one: %+v", untagged.Members)
		}
	})
}

func TestEachMemberHearsEachEventOnce(t *testing.T) {
	settled(t, 3, func(t *testing.T, c *sim.Cluster, _ string) {
		var heard []func() []string
		for _, name := range c.All() {
			heard = append(heard, listen(t.Context(), c.Host(name).Client))
		}
		time.Sleep(time.Second)
		var want []string
		for i := 0; ; i++ {
			payload := fmt.Sprint(i)
			if _, err := c.Host("m1").Client.SendEvent(t.Context(), api.EventRequest{Name: "deploy", Payload: []byte(payload)}); err != nil {
				refused(t, err, http.StatusConflict, "a second")
				break
			}
			want = append(want, "deploy "+payload)
		}
		time.Sleep(70 * time.Second) // Exchanges of state repeat them.
		slices.Sort(want)
		for i, events := range heard {
			if got := slices.Sorted(slices.Values(events())); len(got) == 0 || !slices.Equal(got, want) {
				t.Errorf("m%d heard %q, want %q", i+1, got, want)
			}
		}
	})
}

func TestARestartedMemberHearsNoOldEventAndIsHeardAtOnce(t *testing.T) {
	settled(t, 4, func(t *testing.T, c *sim.Cluster, _ string) {
		for range 100 { // More than Serf's buffer, so that a clock that starts again is too old.
			must(c.Host("m1").Client.SendEvent(t.Context(), api.EventRequest{Name: "old"}))
			time.Sleep(250 * time.Millisecond)
		}
		time.Sleep(10 * time.Second)
		// Slow links let the watch begin ahead of any replay.
		c.Damage(link.Rule{From: c.All(), To: c.All(), Delay: 10 * time.Millisecond})
		c.Start("m4")
		restarted, other := listen(t.Context(), c.Host("m4").Client), listen(t.Context(), c.Host("m2").Client)
		c.AwaitViews(5 * time.Second)
		must(c.Host("m4").Client.SendEvent(t.Context(), api.EventRequest{Name: "new", Payload: []byte("1")}))
		time.Sleep(70 * time.Second)
		for name, got := range map[string][]string{"m4": restarted(), "m2": other()} {
			if !slices.Equal(got, []string{"new 1"}) {
				t.Errorf("%s heard %q", name, got)
			}
		}
	})
}

func TestBadMessagesAreRefused(t *testing.T) {
	settled(t, 1, func(t *testing.T, c *sim.Cluster, _ string) {
		ctx, agent := t.Context(), c.Host("m1").Client
		must(agent.SendEvent(ctx, api.EventRequest{Name: "e", Payload: make([]byte, 469)}))
		for text, err := range map[string]error{
			"470 fit":            errorOf(agent.SendEvent(ctx, api.EventRequest{Name: "e", Payload: make([]byte, 500)})),
			"control characters": errorOf(agent.SendEvent(ctx, api.EventRequest{Name: "a\x00b"})),
			"limit of 1024":      errorOf(agent.Query(ctx, api.QueryRequest{Name: "q", Payload: make([]byte, 1000)})),
			"bad filter":         errorOf(agent.Query(ctx, api.QueryRequest{Name: "q", Tags: map[string]string{"role": "a)|(b"}})),
			"out of range":       errorOf(agent.Query(ctx, api.QueryRequest{Name: "q", TimeoutMS: 1 << 60})),
		} {
			refused(t, err, http.StatusBadRequest, text)
		}
		refused(t, errorOf(agent.Query(ctx, api.QueryRequest{Name: "q", Members: []string{"m9"}})), http.StatusUnprocessableEntity, "m9")
	})
}

func TestRTTFollowsTheNetwork(t *testing.T) {
	settled(t, 3, func(t *testing.T, c *sim.Cluster, _ string) {
		c.Damage(link.BothWays(link.Rule{From: []string{"m3"}, To: []string{"m1", "m2"}, Delay: 20 * time.Millisecond})...)
		time.Sleep(3 * time.Minute)
		agent := c.Host("m1").Client
		near, far := must(agent.RTT(t.Context(), "", "m2")), must(agent.RTT(t.Context(), "m2", "m3"))
		if near.From != "m1" || near.RTTMS > 10 || far.RTTMS < 30 || far.RTTMS > 50 {
			t.Errorf("estimates of %+v and %+v, for round trips of 0.4 and 40.4 ms", near, far)
		}
	})
}
