package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"
)

func manualCommand() *cli.Command {
	return &cli.Command{
		Name:        "manual",
		Usage:       "Print the man page",
		Description: "Examples:\n  muster manual | man -l -",
		Action: func(c *cli.Context) error {
			_, err := io.WriteString(c.App.Writer, manPage(c.App.Commands))
			return err
		},
	}
}

// manPage does not use urfave/cli's, which reflows the examples.
func manPage(commands []*cli.Command) string {
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "~", `\(ti`, "\n.", "\n\\&.").Replace
	var b strings.Builder
	b.WriteString(".TH MUSTER 1\n.SH NAME\nmuster \\- tell every host of a cluster who is alive and who leads\n")
	fmt.Fprintf(&b, ".SH SYNOPSIS\n.B muster\nCOMMAND [flags] [arguments]\n.SH DESCRIPTION\n.nf\n%s.fi\n.SH COMMANDS\n", escape(overview))
	for _, cmd := range commands {
		fmt.Fprintf(&b, ".SS muster %s\n%s.\n.PP\n.nf\n%s\n.fi\n", escape(strings.TrimSpace(cmd.Name+" "+cmd.ArgsUsage)), escape(cmd.Usage), escape(cmd.Description))
		for _, flag := range cmd.Flags {
			fmt.Fprintf(&b, ".TP\n.B %s\n%s\n", escape(synopsis(flag)), escape(flagUsage(flag)))
		}
	}
	b.WriteString(".SH FILES\n.TP\n.I /etc/muster/muster.toml\nThe configuration of the packaged service.\n.TP\n.I /usr/share/doc/muster\nThe full manual.\n")
	return b.String()
}

// flagUsage is a flag's usage as one line.
func flagUsage(flag cli.Flag) string {
	return strings.NewReplacer("`", "", "\n", " ").Replace(flag.(cli.DocGenerationFlag).GetUsage())
}
