package runner

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/testnet/internal/procnet"
	"github.com/muster/muster/testnet/internal/scenario"
)

// Exec starts a command on the host of one member, named directly or by role.
func (c *Cluster) Exec(who string, command procnet.Command) (*procnet.Process, error) {
	pick := &picker{cluster: c}
	names := pick.one(scenario.Who{who})
	if pick.err != nil {
		return nil, pick.err
	}
	if len(names) != 1 || c.members[names[0]] == nil {
		return nil, fmt.Errorf("%q is not one member; use leader, follower or one of %s", who, strings.Join(c.names, ", "))
	}
	h, ok := c.members[names[0]].host.(*realHost)
	if !ok {
		return nil, errors.New("the memory network cannot run programs")
	}
	// Through the shell, so that the program is looked up on the PATH that the command gets.
	command.Args = append([]string{"sh", "-c", `exec "$@"`, "sh"}, command.Args...)
	return h.run(command)
}
