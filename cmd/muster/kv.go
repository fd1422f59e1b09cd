package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/kv"
)

func kvCommand() *cli.Command {
	return &cli.Command{
		Name:      "kv",
		Usage:     "Read, write and watch the cluster's store of keys",
		ArgsUsage: "get|list|put|delete|watch|export|import [KEY] [VALUE]",
		Description: `  get KEY           print the bare value
  list [PREFIX]     list the keys that start with PREFIX
  put KEY [VALUE]   set a key; without VALUE or with -, to standard input
  delete KEY        remove a key, or with --prefix all that start with KEY
  watch [PREFIX]    print those keys and then each change, as JSON lines
  export [PREFIX]   print them in the format of "consul kv export"
  import [FILE]     write the keys of such a file, or of standard input

A key is any text of up to 2 KiB, and a value any bytes, up to 512 KiB. The exit
status is 1 for a missing key or a failed condition, 3 if the store cannot be
reached and nothing was changed, and 4 if a write may or may not have been applied.

Examples:
  muster kv put config/mode active
  muster kv put offset -- -5
  printf %s - | muster kv put dash
  muster kv put --if-revision 0 owner db1
  muster run batch -- muster kv put --fenced batch/last 17
  muster kv export > store.json`,
		Flags: clientFlags(
			&cli.StringFlag{Name: "if-revision", Usage: "put or delete only if the key is at revision `N`;\n0 means only if there is no such key"},
			&cli.BoolFlag{Name: "fenced", Usage: "write only while $MUSTER_TOKEN holds $MUSTER_LOCK,\nwhich \"muster run\" sets"},
			&cli.BoolFlag{Name: "prefix", Usage: "delete every key that starts with KEY"},
			&cli.BoolFlag{Name: "all", Usage: "delete every key of the store"},
			&cli.BoolFlag{Name: "dry-run", Usage: "with import: check the file, and write nothing"},
		),
		Action: withAgent(func(c *cli.Context, agent *client.Client) error {
			return storeExit(kvActions[c.Args().First()].do(c, agent, c.Args().Get(1)))
		}),
	}
}

type kvAction struct {
	// do is given the key, prefix or file, if there is one.
	do func(c *cli.Context, agent *client.Client, subject string) error
	// arguments are written as in ArgsUsage.
	arguments string
	flags     []string
}

var kvActions = map[string]kvAction{
	"get":    {getKey, "KEY", nil},
	"list":   {listEntries, "[PREFIX]", nil},
	"put":    {putKey, "KEY [VALUE]", []string{"if-revision", "fenced"}},
	"delete": {deleteKey, "KEY", []string{"if-revision", "fenced", "prefix", "all"}},
	"watch":  {watchPrefix, "[PREFIX]", nil},
	"export": {exportEntries, "[PREFIX]", nil},
	"import": {importEntries, "[FILE]", []string{"fenced", "dry-run"}},
}

// checkKVArguments takes the place of checkArguments, since a value or a prefix may be empty.
func checkKVArguments(line commandLine, args []string) error {
	const choices = "give get, list, put, delete, watch, export or import"
	if len(args) == 0 {
		return usagef("kv needs an action; %s", choices)
	}
	name, args := args[0], args[1:]
	action, known := kvActions[name]
	if !known {
		return usagef("kv cannot %.80q; %s", name, choices)
	}
	for _, flag := range []string{"if-revision", "fenced", "prefix", "all", "dry-run"} {
		if _, given := line.given[flag]; given && !slices.Contains(action.flags, flag) {
			return usagef("--%s does not go with kv %s; leave it out", flag, name)
		}
	}
	if line.isOn("all") {
		action.arguments = ""
		name += " --all"
	}
	usage, most := strings.TrimSpace("usage: muster kv "+name+" "+action.arguments), len(strings.Fields(action.arguments))
	switch needsKey := strings.HasPrefix(action.arguments, "KEY"); {
	case len(args) > most: // It is not quoted, since it may be part of a value.
		return usagef("too many arguments, so quote any that has spaces; %s", usage)
	case needsKey && line.isOn("prefix") && (len(args) == 0 || args[0] == ""):
		return usagef("the prefix is missing or empty; to delete every key, use --all")
	case needsKey && (len(args) == 0 || args[0] == ""):
		return usagef("the key is missing or empty; %s", usage)
	case name == "import" && slices.Contains(args, ""):
		return usagef("the file's name is empty; %s", usage)
	}
	return nil
}

// storeExit keeps exit status 1 for a real "no". A script must not take a store
// that has no leader for one that lacks the key.
func storeExit(err error) error {
	refused, isRefusal := errors.AsType[*client.RefusedError](err)
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown):
		return exitStatus{code: exitUnknown, err: err}
	case isRefusal && refused.StatusCode == http.StatusServiceUnavailable:
		return exitStatus{code: exitUnreachable, err: err}
	}
	return explainOldAgent(err, "have a store")
}

func getKey(c *cli.Context, agent *client.Client, key string) error {
	entry, err := askLeader(c.Context, agent, func(ctx context.Context) (api.Entry, error) { return agent.Get(ctx, key) })
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		return writeJSON(c.App.Writer, entry)
	case isTerminal(c.App.Writer):
		entry.Value = []byte(forTerminal(string(entry.Value)))
	}
	_, err = c.App.Writer.Write(entry.Value)
	return err
}

// forTerminal keeps a value's lines and tabs, and spells out any other control character.
func forTerminal(value string) string {
	return replaceUnprintable(strings.TrimSuffix(value, "\n"), func(r rune) string {
		if r == '\n' || r == '\t' {
			return string(r)
		}
		return escape(string(r))
	}) + "\n"
}

func readPrefix(c *cli.Context, agent *client.Client, prefix string) (api.Entries, error) {
	return askLeader(c.Context, agent, func(ctx context.Context) (api.Entries, error) { return agent.List(ctx, prefix) })
}

func listEntries(c *cli.Context, agent *client.Client, prefix string) error {
	list, err := readPrefix(c, agent, prefix)
	if err != nil {
		return err
	}
	return show(c, list, func(out *page, list api.Entries, _ time.Time) {
		rows := []row{heading("KEY", "REVISION", "VALUE")}
		for _, e := range list.Entries {
			rows = append(rows, row{plain(e.Key), plainf("%d", e.Revision), plain(startOf(e.Value))})
		}
		out.table("", rows)
	})
}

func startOf(value []byte) string {
	start := fmt.Sprintf("%.60s", value)
	if len(start) < len(value) {
		return fmt.Sprintf("%s... (%d bytes)", start, len(value))
	}
	return start
}

func putKey(c *cli.Context, agent *client.Client, key string) error {
	opts, err := conditions(c)
	if err != nil {
		return err
	}
	value := []byte(c.Args().Get(2))
	if c.NArg() < 3 || string(value) == "-" {
		// One byte too many is enough for the agent to refuse it.
		if value, err = readInput(c, os.Stdin, kv.MaxValueBytes+1); err != nil {
			return fmt.Errorf("nothing was written, because the value cannot be read: %w", err)
		}
	}
	done, err := ask(c.Context, changeLimit, func(ctx context.Context) (api.Written, error) { return agent.Put(ctx, key, value, opts...) })
	if err != nil {
		return err
	}
	return show(c, done, func(out *page, done api.Written, _ time.Time) {
		out.line(plainf("wrote %s to %s at revision %d", countOf(len(value), "byte"), key, done.Revision))
	})
}

// readInput tells a person why nothing seems to happen.
func readInput(c *cli.Context, f *os.File, limit int64) ([]byte, error) {
	if isTerminal(f) {
		note(c.App.ErrWriter, "reading standard input; end it with Ctrl-D")
	}
	return io.ReadAll(io.LimitReader(f, limit))
}

func deleteKey(c *cli.Context, agent *client.Client, key string) error {
	opts, err := conditions(c)
	if err != nil {
		return err
	}
	remove := agent.Delete
	if c.Bool("prefix") || c.Bool("all") {
		remove = agent.DeletePrefix
	}
	done, err := ask(c.Context, changeLimit, func(ctx context.Context) (api.Written, error) { return remove(ctx, key, opts...) })
	if err != nil {
		return err
	}
	return show(c, done, func(out *page, done api.Written, _ time.Time) { out.line(plain("deleted " + countKeys(done.Deleted))) })
}

func countKeys(n int) string { return countOf(n, "key") }

func conditions(c *cli.Context) (opts []client.WriteOption, err error) {
	if c.IsSet("if-revision") {
		revision, err := strconv.ParseUint(c.String("if-revision"), 10, 64)
		if err != nil {
			return nil, usagef(`--if-revision %.80q: give the number that "muster kv get --json" shows, or 0`, c.String("if-revision"))
		}
		opts = append(opts, client.IfRevision(revision))
	}
	if c.Bool("fenced") {
		lock := os.Getenv("MUSTER_LOCK")
		token, err := strconv.ParseUint(os.Getenv("MUSTER_TOKEN"), 10, 64)
		if lock == "" || err != nil || token == 0 {
			return nil, usagef(`--fenced needs a lock in MUSTER_LOCK and its token in MUSTER_TOKEN; run this under "muster run NAME --", and not --leader`)
		}
		opts = append(opts, client.Fenced(lock, token))
	}
	return opts, nil
}

func watchPrefix(c *cli.Context, agent *client.Client, prefix string) error {
	ctx, stop := whileRead(c)
	defer stop()
	// An agent that goes later is waited for. One that is not there now is more likely a mistake.
	if _, err := ask(ctx, queryLimit, agent.Leader); err != nil {
		return unlessInterrupted(ctx, err)
	}
	var last error
	for changes, err := range agent.WatchPrefix(ctx, prefix) {
		if last = err; isPassing(err) {
			note(c.App.ErrWriter, "the watch goes on once the store answers again: %v", err)
		}
		for _, change := range changes {
			if err := writeJSON(c.App.Writer, change); err != nil {
				return err
			}
		}
	}
	return unlessInterrupted(ctx, last)
}

// isPassing picks the errors after which WatchPrefix carries on.
func isPassing(err error) bool {
	refused, isRefusal := errors.AsType[*client.RefusedError](err)
	return errors.Is(err, client.ErrUnreachable) || isRefusal && refused.StatusCode == http.StatusServiceUnavailable
}
