package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/muster/muster/api"
)

// SafeToStop asks the leader whether the quorum survives without the named
// members. A yes reserves nothing: use Drain where others may be stopping too.
func (c *Client) SafeToStop(ctx context.Context, names ...string) (api.SafeToStop, error) {
	return call[api.SafeToStop](ctx, c, http.MethodGet, "/v1/safe-to-stop?"+url.Values{"name": names}.Encode(), nil)
}

// Drain reserves a member's right to stop, until it has restarted or limit has
// passed. Zero selects 15 minutes. A refusal with status 409 may turn into a
// yes later.
func (c *Client) Drain(ctx context.Context, name string, limit time.Duration) (api.Done, error) {
	return send[api.Done](ctx, c, http.MethodPost, "/v1/drain", api.DrainRequest{Name: name, ForMS: milliseconds(limit)})
}

// ReleaseDrain ends a member's drain, if it has one.
func (c *Client) ReleaseDrain(ctx context.Context, name string) (api.Done, error) {
	return send[api.Done](ctx, c, http.MethodPost, "/v1/drain", api.DrainRequest{Name: name, Release: true})
}

// Leave makes this member give up its seat and tell the others. Its agent then exits.
func (c *Client) Leave(ctx context.Context) (api.Done, error) {
	return call[api.Done](ctx, c, http.MethodPost, "/v1/leave", nil)
}

// Remove takes a member's seat away for good. Once it is down it is no longer listed.
func (c *Client) Remove(ctx context.Context, name string) (api.Done, error) {
	return send[api.Done](ctx, c, http.MethodPost, "/v1/remove", api.RemoveRequest{Name: name})
}

// Transfer hands leadership to the named voter, or to the best one if name is empty.
func (c *Client) Transfer(ctx context.Context, name string) (api.Done, error) {
	return send[api.Done](ctx, c, http.MethodPost, "/v1/transfer", api.TransferRequest{Name: name})
}

// Policy returns the cluster's policy.
func (c *Client) Policy(ctx context.Context) (api.Policy, error) {
	return call[api.Policy](ctx, c, http.MethodGet, "/v1/policy", nil)
}

// SetPolicy changes the policy and returns all of it. The voters follow in
// their own time.
func (c *Client) SetPolicy(ctx context.Context, change api.PolicyChange) (api.Policy, error) {
	return send[api.Policy](ctx, c, http.MethodPost, "/v1/policy", change)
}

// Recover starts the cluster again without a majority of voters that is gone
// for good. If the dead can still meet, there may then be two leaders.
func (c *Client) Recover(ctx context.Context, req api.RecoverRequest) (api.Done, error) {
	return send[api.Done](ctx, c, http.MethodPost, "/v1/recover", req)
}

// milliseconds never rounds to zero, which would select a default.
func milliseconds(d time.Duration) int64 {
	if d != 0 && d.Milliseconds() == 0 {
		return 1
	}
	return d.Milliseconds()
}
