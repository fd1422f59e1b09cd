package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/client"
)

// maxCAFile has room for a system's whole bundle.
const maxCAFile = 4 << 20

// queryFlags is clientFlags for a command that the read-only listener can answer.
func queryFlags(own ...cli.Flag) []cli.Flag {
	return append(clientFlags(own...),
		&cli.StringFlag{Name: "addr", Usage: "ask the agent whose --http listens at `URL`,\nsuch as https://db1:7947, in place of the socket"},
		&cli.StringFlag{Name: "token-file", Usage: "with --addr: `FILE` with that agent's token"},
		&cli.StringFlag{Name: "ca-file", Usage: "with --addr: trust the certificates in the PEM `FILE`,\nin place of the system's"},
	)
}

// clientFor returns the client that a command's flags ask for.
func clientFor(c *cli.Context) (*client.Client, error) {
	switch remote := c.IsSet("addr"); {
	case !remote && (c.IsSet("token-file") || c.IsSet("ca-file")):
		return nil, errors.New("--token-file and --ca-file go with --addr; the socket needs neither")
	case !remote:
		return newClient(c.String("socket"))
	case c.IsSet("socket"):
		return nil, errors.New("--addr and --socket each name an agent; give one")
	}
	opts := []client.Option{client.Addr(c.String("addr"))}
	if c.IsSet("token-file") {
		token, err := readToken(c.String("token-file"))
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w; %s", withoutPath(err), adviceOnSecret(err, "name a copy of the agent's --http-token-file"))
		}
		opts = append(opts, client.Token(token))
	}
	if c.IsSet("ca-file") {
		roots, err := readCAFile(c.String("ca-file"))
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		opts = append(opts, client.TLS(&tls.Config{RootCAs: roots}))
	}
	return client.New(opts...)
}

func readCAFile(path string) (*x509.CertPool, error) {
	text, err := readFile(path, maxCAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(tidyPEM(text)) {
		return nil, fmt.Errorf("%s has no certificate; give a PEM file with a line -----BEGIN CERTIFICATE-----", path)
	}
	return roots, nil
}

// turnedAway makes the listener's refusal of a caller a usage error. Exit status 1
// would read as the answer, so that a wrong token made "status" say unhealthy.
func turnedAway(c *cli.Context, err error) error {
	refused, ok := errors.AsType[*client.RefusedError](err)
	switch {
	case !ok || !c.IsSet("addr"):
	case refused.StatusCode == http.StatusUnauthorized:
		return usagef("the token is missing or wrong; give --token-file, with a copy of that agent's --http-token-file")
	case refused.StatusCode == http.StatusMethodNotAllowed:
		return usagef("--addr is read-only; to make this change, run the command on a member's host, without --addr")
	case refused.StatusCode == http.StatusForbidden:
		return usageError{err}
	}
	return err
}
