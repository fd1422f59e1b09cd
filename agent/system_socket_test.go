package agent

import (
	"net"
	"path/filepath"
	"sync"
	"testing"
)

func TestOneOfManyAgentsTakesOverAStaleSocket(t *testing.T) {
	inTempDir(t)
	for range 100 {
		var group sync.WaitGroup
		won := make(chan net.Listener, 8)
		for range cap(won) {
			group.Go(func() {
				if ln, err := listenOnSocket("s", keepGroup); err == nil {
					won <- ln
				}
			})
		}
		group.Wait()
		close(won)
		if len(won) != 1 {
			t.Errorf("%d agents listen on one path", len(won))
		}
		for ln := range won {
			ln.(*net.UnixListener).SetUnlinkOnClose(false) // As after SIGKILL.
			ln.Close()
		}
	}
	if left, _ := filepath.Glob("*"); len(left) != 1 {
		t.Errorf("left %v, want only the socket", left)
	}
}
