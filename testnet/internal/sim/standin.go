package sim

import (
	"context"
	"errors"

	"github.com/muster/muster/agent"
)

// runAgent stands in until agent.Run exists.
func runAgent(context.Context, agent.Config) error { return errors.New("agent.Run is not wired in") }
