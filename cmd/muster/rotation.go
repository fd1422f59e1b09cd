package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func keysCommand() *cli.Command {
	return &cli.Command{
		Name:  "keys",
		Usage: "List or rotate the cluster's gossip keys",
		// No more precise, or a key given as an argument would be quoted in the refusal.
		ArgsUsage: "[ACTION]...",
		Description: `ACTION is list (the default), install, use or remove. The last three read one key
from a FILE named after them, or from standard input, and never from the command
line, which other users can see. Each is safe to repeat.

Agents store the result, and keep to it for as long as their key file stays the
same. Give them the new key file once the rotation is done.

Examples:
  (umask 077; muster keygen > new.key)
  muster keys install new.key
  muster keys use new.key
  muster keys remove old.key
  muster keys list`,
		Flags: clientFlags(
			&cli.StringFlag{Name: "fingerprint", Usage: "use or remove the key that the list shows as `HEX`"},
		),
		Action: withAgent(manageKeys),
	}
}

func manageKeys(c *cli.Context, agent *client.Client) error {
	action, req := cmp.Or(c.Args().First(), "list"), api.KeyRequest{Fingerprint: c.String("fingerprint")}
	call := map[string]func(context.Context, api.KeyRequest) (api.Done, error){
		"install": agent.InstallKey, "use": agent.UseKey, "remove": agent.RemoveKey,
	}[action]
	switch {
	case action == "list" && c.NArg() <= 1 && req.Fingerprint == "":
		return listKeys(c, agent)
	case call == nil || c.NArg() > 2 || c.NArg() == 2 && req.Fingerprint != "":
		return usagef("usage: muster keys list, muster keys install|use|remove [FILE], or muster keys use|remove --fingerprint HEX")
	case req.Fingerprint == "":
		var err error
		if req.Key, err = readOneKey(c.Args().Get(1)); err != nil {
			return err
		}
	}
	return change(c, func(ctx context.Context) (api.Done, error) { return call(ctx, req) })
}

// readOneKey never quotes the path, which may be a key given by mistake.
func readOneKey(path string) ([]byte, error) {
	var text string
	var err error
	if path == "" || path == "-" {
		text, err = readAtMost(os.Stdin, maxSmallFile)
	} else {
		text, err = readSmallFile(path)
	}
	var keys [][]byte
	if err == nil {
		keys, err = parseKeys(text)
	}
	if err == nil && len(keys) > 1 {
		err = fmt.Errorf("it holds %d keys", len(keys))
	}
	if err != nil {
		return nil, usagef("cannot read the key file: %w; name a file with one key in it, or pipe the key in", withoutPath(err))
	}
	return keys[0], nil
}

func listKeys(c *cli.Context, agent *client.Client) error {
	list, err := ask(c.Context, changeLimit, agent.Keys)
	if err != nil {
		return err
	}
	return showVerdict(c, list, func(out *page, list api.Keys, _ time.Time) {
		rows := []row{heading("FINGERPRINT", "INSTALLED", "IN USE")}
		for _, k := range list.Keys {
			rows = append(rows, row{plain(k.Fingerprint), plainf("%d/%d", k.Installed, list.Members), plainf("%d/%d", k.InUse, list.Members)})
		}
		out.table("", rows)
		if len(list.Silent) > 0 {
			out.line(span{yellow, "No answer from " + listOf(list.Silent)})
		}
	}, len(list.Silent) == 0)
}
