package election

import (
	"context"

	"github.com/muster/muster/agent/internal/diskhealth"
	"github.com/muster/muster/internal/sleep"
)

// saver writes for the election loop, so that no renewal waits for the disk.
type saver struct {
	write func(changes map[string][]byte) error
	saved func()
	// next never fills, since the machine asks for one save at a time.
	next chan map[string][]byte
}

func newSaver(write func(map[string][]byte) error, saved func()) *saver {
	return &saver{write: write, saved: saved, next: make(chan map[string][]byte, 1)}
}

func (s *saver) start(changes map[string][]byte) { s.next <- changes }

// run repeats a write that fails until it works. To the machine that is a save
// that takes long: it casts no vote meanwhile, and soon stops answering.
func (s *saver) run(ctx context.Context) {
	for {
		select {
		case changes := <-s.next:
			for s.write(changes) != nil { // The disk's monitor reports the error.
				if sleep.For(ctx, diskhealth.RetryEvery) != nil {
					return
				}
			}
			s.saved()
		case <-ctx.Done():
			return
		}
	}
}
