package bench

import (
	"context"
	"fmt"
	"strings"

	"github.com/muster/muster/client"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/procnet"
)

// job is one trial of one system.
type job struct {
	trial
	system string
	count  int // Of runs.
	bench  *bench

	*cluster.Cluster
	cells []*cell
	// meanSent is the kilobytes a second that an idle member sent.
	meanSent float64
	// elapsed is the machine's processor time during the job's runs.
	elapsed ticks
	err     error
}

// command runs a program on a member's host, where muster finds that member's agent.
func (j *job) command(ctx context.Context, member int, args ...string) error {
	var out strings.Builder
	h := j.Hosts[member]
	p, err := h.Start(procnet.Command{Args: args, Env: []string{"MUSTER_SOCKET=" + h.Socket()}, Stdout: &out, Stderr: &out})
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-p.Done():
	}
	if code := p.Wait(); code != 0 {
		return fmt.Errorf("%q exited with status %d: %q", args[1:], code, &out)
	}
	return nil
}

// clients connects to every member.
func (j *job) clients() (agents []*client.Client, closeAll func(), err error) {
	closeAll = func() {
		for _, agent := range agents {
			agent.Close()
		}
	}
	for _, h := range j.Hosts {
		agent, err := client.New(client.Socket(h.Socket()))
		if err != nil {
			closeAll()
			return nil, nil, err
		}
		agents = append(agents, agent)
	}
	return agents, closeAll, nil
}
