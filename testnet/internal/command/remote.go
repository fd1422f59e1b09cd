package command

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/testnet/internal/scenario"
)

// controlCommands act on the cluster that `up` keeps running.
func controlCommands() []*cli.Command {
	onMembers := func(kind scenario.Kind, usage string) *cli.Command {
		return remote(string(kind), "MEMBER...", usage, func(args []string) request {
			return request{Step: fmt.Sprintf("%s = %s", kind, tomlList(args...))}
		})
	}
	return []*cli.Command{
		remote("partition", "GROUP GROUP...", "split the network, as in: partition m1,m2 rest", func(args []string) request {
			groups := make([]string, len(args))
			for i, group := range args {
				groups[i] = tomlList(group)
			}
			return request{Step: "partition = [" + strings.Join(groups, ", ") + "]"}
		}),
		onMembers(scenario.Isolate, "cut members off from all others"),
		remote("heal", "", "mend the network", func([]string) request { return request{Step: "heal = true"} }),
		onMembers(scenario.Kill, "send SIGKILL, as in: kill leader"),
		onMembers(scenario.Stop, "send SIGTERM"),
		onMembers(scenario.Freeze, "send SIGSTOP"),
		onMembers(scenario.Resume, "let frozen members run again"),
		onMembers(scenario.Start, "start members that are down"),
		onMembers(scenario.Restart, "kill members and start them again"),
		remote("step", "KEY=VALUE...", `play any step of a scenario, as in: step 'loss = { rate = 0.2 }' 'for = "10s"'`, func(args []string) request {
			return request{Step: strings.Join(args, "\n")}
		}),
		remote("exec", "MEMBER COMMAND...", "run a command on a member's host, as in: exec m1 muster members", func(args []string) request {
			dir, _ := os.Getwd() // Without one, the cluster's own will do.
			return request{Member: args[0], Args: args[1:], Dir: dir}
		}),
		remote("down", "", "end the cluster", func([]string) request { return request{Down: true} }),
	}
}

// remote makes a command that takes at least the arguments in argsUsage.
func remote(name, argsUsage, usage string, build func(args []string) request) *cli.Command {
	return &cli.Command{
		Name: name, ArgsUsage: argsUsage, Usage: usage, Category: "on the cluster that is up",
		Flags: []cli.Flag{controlFlag()},
		Action: func(c *cli.Context) error {
			if c.NArg() < len(strings.Fields(argsUsage)) || argsUsage == "" && c.NArg() > 0 {
				return usagef("usage: muster-testnet %s", strings.TrimSpace(name+" "+argsUsage))
			}
			return ask(c, build(c.Args().Slice()))
		},
	}
}

// tomlList turns arguments such as m1,m2 into a list of strings.
func tomlList(args ...string) string {
	names := strings.Fields(strings.ReplaceAll(strings.Join(args, " "), ",", " "))
	for i, name := range names {
		names[i] = strconv.Quote(name)
	}
	return "[" + strings.Join(names, ", ") + "]"
}
