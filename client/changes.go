package client

import (
	"context"
	"net/http"

	"github.com/muster/muster/api"
)

// Init founds a cluster, unless the agent already belongs to one. Only root
// and the agent's user may call it.
func (c *Client) Init(ctx context.Context) (api.Done, error) {
	return call[api.Done](ctx, c, http.MethodPost, "/v1/init", nil)
}

// Join introduces the agent to the members at addrs, which are addresses or
// DNS names with optional ports. Only root and the agent's user may call it.
func (c *Client) Join(ctx context.Context, addrs ...string) (api.Done, error) {
	return send[api.Done](ctx, c, http.MethodPost, "/v1/join", api.JoinRequest{Addrs: addrs})
}
