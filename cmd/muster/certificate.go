package main

import (
	"crypto/tls"
	"strings"
	"sync/atomic"
)

// certificate is that of --tls-cert and --tls-key. New connections get the last that was loaded.
type certificate struct {
	certPath, keyPath string
	current           atomic.Pointer[tls.Certificate]
}

// openCertificate returns nil if neither path is given.
func openCertificate(certPath, keyPath string) (*certificate, error) {
	switch {
	case certPath == "" && keyPath == "":
		return nil, nil
	case certPath == "":
		return nil, usagef("--tls-key needs its certificate; give --tls-cert too")
	case keyPath == "":
		return nil, usagef("--tls-cert needs its private key; give --tls-key too")
	case strings.Contains(certPath+keyPath, "-----BEGIN"): // An error about the missing file would put the key in the log.
		return nil, usagef("--tls-cert and --tls-key take the names of files, and not what is in them")
	}
	c := &certificate{certPath: certPath, keyPath: keyPath}
	return c, c.load()
}

// load keeps the last certificate if it fails, as when only one of the files has been replaced yet.
func (c *certificate) load() error {
	certPEM, err := readPEM("--tls-cert", c.certPath)
	if err != nil {
		return err
	}
	keyPEM, err := readPEM("--tls-key", c.keyPath)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return usagef("--tls-cert %s with --tls-key %s: %w; give a certificate and its own key, in PEM, with no passphrase", c.certPath, c.keyPath, err)
	}
	c.current.Store(&pair)
	return nil
}

func readPEM(flag, path string) ([]byte, error) {
	text, err := readSmallFile(path)
	if err != nil {
		return nil, usagef("%s: %w; give a PEM file that this user may read", flag, err)
	}
	return tidyPEM(text), nil
}

func (c *certificate) config() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil },
	}
}
