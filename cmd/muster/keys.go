package main

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

const newKeyBytes = 32

func keygenCommand() *cli.Command {
	return &cli.Command{
		Name:  "keygen",
		Usage: "Print a new gossip key",
		Description: `Every member needs the same key. Whoever has it can join, so keep it private.

Examples:
  (umask 077; muster keygen > muster.key)`,
		Action: func(c *cli.Context) error {
			key := make([]byte, newKeyBytes)
			rand.Read(key)
			_, err := fmt.Fprintln(c.App.Writer, base64.StdEncoding.EncodeToString(key))
			return err
		},
	}
}

func readKeyFile(path string) ([][]byte, error) {
	text, err := readSmallFile(path)
	var keys [][]byte
	if err == nil {
		keys, err = parseKeys(text)
	}
	if err != nil {
		return nil, usagef("--key-file %s: %w; %s", path, withoutPath(err),
			adviceOnSecret(err, `copy the cluster's key file there, or make a new cluster's with "muster keygen"`))
	}
	return keys, nil
}

// parseKeys reads keys in base64, one to a line or as Serf's JSON keyring.
// Its errors never quote the text, which is secret.
func parseKeys(text string) ([][]byte, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	encoded := strings.Fields(text)
	if strings.HasPrefix(text, "[") && json.Unmarshal([]byte(text), &encoded) != nil {
		return nil, errors.New("it starts like a keyring, and is not a JSON list of strings")
	}
	if len(encoded) == 0 {
		return nil, errors.New("it holds no key")
	}
	keys := make([][]byte, len(encoded))
	for i, e := range encoded {
		key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(e))
		if err != nil {
			return nil, fmt.Errorf("key %d is not base64", i+1)
		}
		keys[i] = key
	}
	return keys, nil
}
