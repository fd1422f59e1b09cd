// Package testnet is the muster-testnet program, which runs clusters on
// networks that break on purpose. docs/testnet.md is its manual.
package testnet

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/muster/muster/testnet/internal/command"
)

// Main runs the program with the process's arguments, and exits.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends the program at once.
	os.Exit(command.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}
