package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/muster/muster/api"
)

// Tags returns the tags of the agent's own member.
func (c *Client) Tags(ctx context.Context) (api.Tags, error) {
	return call[api.Tags](ctx, c, http.MethodGet, "/v1/tags", nil)
}

// SetTags changes those tags, until the agent restarts or reloads its
// configuration. Only root and the agent's user may call it.
func (c *Client) SetTags(ctx context.Context, change api.TagsChange) (api.Tags, error) {
	return send[api.Tags](ctx, c, http.MethodPost, "/v1/tags", change)
}

// SendEvent sends a user event to every live member. Nothing confirms that it
// arrived. Only root and the agent's user may call it.
func (c *Client) SendEvent(ctx context.Context, req api.EventRequest) (api.Done, error) {
	return send[api.Done](ctx, c, http.MethodPost, "/v1/event", req)
}

// Query asks the members' handlers, and returns when all have responded or its
// timeout ends. Only root and the agent's user may call it.
func (c *Client) Query(ctx context.Context, req api.QueryRequest) (api.QueryResult, error) {
	return send[api.QueryResult](ctx, c, http.MethodPost, "/v1/query", req)
}

// RTT estimates the round trip between two members. An empty from is the
// agent's own.
func (c *Client) RTT(ctx context.Context, from, to string) (api.RTT, error) {
	return call[api.RTT](ctx, c, http.MethodGet, "/v1/rtt?"+url.Values{"from": {from}, "to": {to}}.Encode(), nil)
}

// Keys counts the gossip keys of the live members, by fingerprint. Only root
// and the agent's user may call it, or the three methods that change the keys.
func (c *Client) Keys(ctx context.Context) (api.Keys, error) {
	return call[api.Keys](ctx, c, http.MethodGet, "/v1/keys", nil)
}

// InstallKey returns once every live member has stored a key and can read with it.
func (c *Client) InstallKey(ctx context.Context, req api.KeyRequest) (api.Done, error) {
	return send[api.Done](ctx, c, http.MethodPost, "/v1/keys/install", req)
}

// UseKey makes every live member send with a key. It is refused unless all have it.
func (c *Client) UseKey(ctx context.Context, req api.KeyRequest) (api.Done, error) {
	return send[api.Done](ctx, c, http.MethodPost, "/v1/keys/use", req)
}

// RemoveKey takes a key from every live member. It is refused while any sends with it.
func (c *Client) RemoveKey(ctx context.Context, req api.KeyRequest) (api.Done, error) {
	return send[api.Done](ctx, c, http.MethodPost, "/v1/keys/remove", req)
}
