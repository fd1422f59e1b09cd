package procnet

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// FindProgram looks for a program beside the running one, and then on PATH.
// A name with a slash is a path.
func FindProgram(name string) (string, error) {
	if filepath.Base(name) != name {
		return exec.LookPath(name)
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither in %s nor on PATH", name, filepath.Dir(self))
}

// Key is the network's own gossip key, in the form that muster and Serf read.
func (n *Network) Key() string { return n.key }

func (n *Network) keyFile() string { return filepath.Join(n.dir, "muster.key") }

func (n *Network) makeKey() error {
	key := make([]byte, 32)
	rand.Read(key)
	n.key = base64.StdEncoding.EncodeToString(key)
	return os.WriteFile(n.keyFile(), []byte(n.key+"\n"), 0o600)
}

// Socket is where the host's muster agent serves its API. It can be reached
// from outside the host, whatever the rules.
func (h *Host) Socket() string { return filepath.Join(h.dir, "muster.sock") }

// DataDir is where the host's muster agent keeps its state.
func (h *Host) DataDir() string { return filepath.Join(h.dir, "data") }

// AgentArgs is the command line of a muster agent at the host's present
// address, with the network's key, followed by the given flags.
func (h *Host) AgentArgs(muster string, flags ...string) []string {
	return append([]string{
		muster, "agent", "--name", h.name, "--bind", h.Addr().String(),
		"--data-dir", h.DataDir(), "--socket", h.Socket(), "--key-file", h.net.keyFile(),
	}, flags...)
}
