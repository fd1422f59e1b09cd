package runner

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/muster/muster/testnet/internal/procnet"
)

func TestARealAgentMustStopWithoutAnError(t *testing.T) {
	network, err := procnet.New(procnet.Loopback, "m1")
	if err != nil {
		t.Fatal(err)
	}
	defer network.Close()
	for status, fails := range map[string]bool{"0": false, "2": true} {
		h := &realHost{Host: network.Host("m1")}
		said, says := io.Pipe()
		script := "trap 'exit " + status + "' TERM; echo up; while :; do sleep 0.01; done"
		agent, err := h.Start(procnet.Command{Args: []string{"sh", "-c", script}, Stdout: says})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := bufio.NewReader(said).ReadString('\n'); err != nil {
			t.Fatal(err)
		}
		h.running = []*procnet.Process{agent}
		if err := h.stop(); (err != nil) != fails || fails && !strings.Contains(err.Error(), "status 2") {
			t.Errorf("stopping an agent that exits with %s: got %v", status, err)
		}
		if err := h.stop(); err != nil {
			t.Errorf("stopping an agent that is down: got %v", err)
		}
	}
}
