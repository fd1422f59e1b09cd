package sim

import (
	"context"
	"net"
)

// DialAPI opens a bare connection to the agent's API, for what no client would send.
func (m *Member) DialAPI(ctx context.Context) (net.Conn, error) { return m.dialAPI(ctx) }
