// Command muster runs an agent, and asks one who is alive and who leads.
package main

import (
	"context"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/cmd/muster/internal/supervise"
	"github.com/muster/muster/cmd/muster/internal/vip"
)

func main() {
	if !supervise.Helper(os.Args[1:], executeWill) && !vip.Helper(os.Args[1:], executeWill) {
		os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	app := &cli.App{
		Name: "muster",
		Commands: []*cli.Command{
			abortOnCrash(agentCommand()), keygenCommand(), initCommand(), joinCommand(),
			membersCommand(), whyCommand(), leaderCommand(), statusCommand(), watchCommand(),
			servicesCommand(), serviceCommand(), kvCommand(),
			runCommand(), vipCommand(), locksCommand(),
			readyCommand(), safeToStopCommand(), drainCommand(), transferCommand(),
			policyCommand(), leaveCommand(), removeCommand(), recoverCommand(),
			tagsCommand(), eventCommand(), queryCommand(), rttCommand(), keysCommand(),
			debugCommand(), completionCommand(), manualCommand(), versionCommand(), helpCommand(),
		},
		HideHelp:                  true,
		DisableSliceFlagSeparator: true, // Tags and filters may hold commas.
		Writer:                    stdout,
		ErrWriter:                 stderr,
		ExitErrHandler:            func(*cli.Context, error) {}, // Only main exits.
	}
	for _, cmd := range app.Commands {
		cmd.HideHelp = true
	}
	args, err := arrange(app.Commands, args)
	if err == nil {
		err = app.RunContext(ctx, append([]string{app.Name}, args...))
	}
	status := statusOf(err)
	if status.err != nil {
		note(stderr, "%v", status.err)
	}
	return status.code
}
