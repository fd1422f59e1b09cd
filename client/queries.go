package client

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"

	"github.com/muster/muster/api"
)

// Filter selects members. Each string is a regular expression that must match
// the whole value. The zero Filter selects all.
type Filter struct {
	Name   string
	Status string
	// Tags maps keys to expressions for their values. A missing tag counts as empty.
	Tags map[string]string
	// Ready leaves out the members that are not ready.
	Ready bool
}

// Members lists every member, from the agent's own view.
func (c *Client) Members(ctx context.Context) (api.Members, error) {
	return c.FindMembers(ctx, Filter{})
}

// FindMembers lists the members that match every part of f.
func (c *Client) FindMembers(ctx context.Context, f Filter) (api.Members, error) {
	q := url.Values{}
	if f.Name != "" {
		q.Set("name", f.Name)
	}
	if f.Status != "" {
		q.Set("status", f.Status)
	}
	for key, pattern := range f.Tags {
		q.Add("tag", key+"="+pattern)
	}
	if f.Ready {
		q.Set("ready", "true")
	}
	return call[api.Members](ctx, c, http.MethodGet, "/v1/members?"+q.Encode(), nil)
}

// Member returns one member with the evidence for its status. An unknown name
// is refused with status 404.
func (c *Client) Member(ctx context.Context, name string) (api.MemberDetail, error) {
	return call[api.MemberDetail](ctx, c, http.MethodGet, "/v1/members/"+segment(name), nil)
}

// Leader says who leads. Having no leader is an answer, not an error.
func (c *Client) Leader(ctx context.Context) (api.Leader, error) {
	return call[api.Leader](ctx, c, http.MethodGet, "/v1/leader", nil)
}

// LeaderHistory returns the last changes of leader that the agent saw.
func (c *Client) LeaderHistory(ctx context.Context) (api.LeaderHistory, error) {
	return call[api.LeaderHistory](ctx, c, http.MethodGet, "/v1/leader/history", nil)
}

// History returns what the agent has seen happen to the leader, the voters, the members
// and their services, also before its last restart.
func (c *Client) History(ctx context.Context) (api.History, error) {
	return call[api.History](ctx, c, http.MethodGet, "/v1/history", nil)
}

// Status says how the voters are and what needs attention.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return call[api.Status](ctx, c, http.MethodGet, "/v1/status", nil)
}

// Metrics returns the agent's metrics, in Prometheus's text format.
func (c *Client) Metrics(ctx context.Context) ([]byte, error) {
	ctx, release := c.bind(ctx)
	defer release()
	r, err := c.open(ctx, http.MethodGet, "/metrics", nil)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	text, err := io.ReadAll(r)
	if err != nil {
		return nil, c.noAnswer(ctx, err)
	}
	return text, nil
}

// Watch yields a snapshot and then each change, or only the changes of the
// given types. A reader that falls behind gets a new snapshot.
//
// The sequence is one stream. Unless the loop is left early, its last pair is
// an error that says why it ended. [Client.Follow] carries on after a restart.
func (c *Client) Watch(ctx context.Context, types ...api.EventType) iter.Seq2[api.Event, error] {
	q := url.Values{}
	for _, t := range types {
		q.Add("type", string(t))
	}
	return func(yield func(api.Event, error) bool) {
		ctx, release := c.bind(ctx)
		defer release()
		r, err := c.open(ctx, http.MethodGet, "/v1/watch?"+q.Encode(), nil)
		if err != nil {
			yield(api.Event{}, err)
			return
		}
		defer r.Close()
		for dec := json.NewDecoder(r); ; {
			var ev api.Event
			if err := dec.Decode(&ev); err != nil {
				yield(api.Event{}, c.noAnswer(ctx, err))
				return
			}
			if b, ok := r.(*bounded); ok {
				b.read = 0 // The limit is on a line, since a stream has no end.
			}
			if !yield(ev, nil) {
				return
			}
		}
	}
}

// segment escapes dots too, so that the name ".." stays a name.
func segment(name string) string {
	return strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
}
