package main

import (
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

// Any parser that replaces arrange must read these lines the same way.
func TestCommandLinesKeepTheirMeaning(t *testing.T) {
	for line, want := range map[string]string{
		"--socket s why a --json":         "why --socket=s --json=true -- a",
		"why -json - -socket=s":           "why --json=true --socket=s -- -",
		"why -- -a":                       "why -- -a",
		"why a b --help --wrong":          "help why",
		"agent --check":                   "agent --validate=true --",
		"agent --check --zone=a":          "agent --validate=true --zone=a --",
		"agent --check true --zone -a":    "agent --check=true --zone=-a --",
		"agent --zone --no-vote":          "--zone needs a value, as in --zone ZONE",
		"undrain db1":                     `unknown command "undrain"; to end a drain, run "muster drain --release NAME"`,
		"--addr db1 --token abc members":  "there is no --token, since other users can see a command's arguments; give --token-file",
		"service list":                    `to list the services, run "muster services"; usage: muster service [flags] add|remove|pass|warn|fail NAME`,
		"agent --zoen a":                  "agent has no flag --zoen; did you mean --zone?",
		"run a --ttl 5s -- ls -l -- b":    "run --ttl=5s -- a ls -l -- b",
		"run --leader -- a b":             "run --leader=true -- a b",
		"run -- a b":                      "name a lock, or give --leader; usage: muster run [flags] NAME -- COMMAND...",
		"run a ls -l":                     `no command after "--"; usage: muster run [flags] NAME -- COMMAND...`,
		"run --leader --leader=0 a -- ls": "run --leader=true --leader=0 -- a ls",
		"members --name a --name b":       "--name is given twice; join the patterns with |, as in 'a|b'",
	} {
		args, err := arrange([]*cli.Command{agentCommand(), membersCommand(), whyCommand(), runCommand(), serviceCommand()}, strings.Fields(line))
		got := strings.Join(args, " ")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestTagThatIsNotUTF8IsRefused(t *testing.T) {
	for _, pair := range []string{"city=K\xf6ln", "\xff=1"} {
		if tags, err := parseTags("--set", []string{pair}); exitCode(err) != exitUsage {
			t.Errorf("%q gave %q, %v; want wrong usage", pair, tags, err)
		}
	}
}
