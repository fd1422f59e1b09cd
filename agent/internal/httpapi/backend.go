package httpapi

import (
	"context"

	"github.com/muster/muster/api"
)

// Backend is the agent, as the HTTP API sees it. An error from a change is a
// refusal, worded for the operator.
type Backend interface {
	Members() api.Members
	Member(ctx context.Context, name string) (api.MemberDetail, bool)
	Leader() api.Leader
	LeaderHistory() api.LeaderHistory
	Status(ctx context.Context) api.Status
	// Watch calls send with a snapshot and then each event, until ctx ends or
	// send fails. A slow send holds up nobody else.
	Watch(ctx context.Context, send func(api.Event) error) error

	Init(ctx context.Context) (api.Done, error)
	Join(ctx context.Context, addrs []string) (api.Done, error)
}
