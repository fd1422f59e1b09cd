package main

import (
	"encoding/json"

	"github.com/muster/muster/internal/lockclient"
)

// will is what the watcher needs to release the lock of a run or vip that was killed.
type will struct {
	Socket string
	Claim  lockclient.Claim
}

func executeWill(text []byte) {
	var w will
	if json.Unmarshal(text, &w) != nil {
		return // There is none with --leader.
	}
	if agent, err := newClient(w.Socket); err == nil {
		defer agent.Close()
		_ = w.Claim.Release(agent, "killed") // Failing that, it expires.
	}
}
