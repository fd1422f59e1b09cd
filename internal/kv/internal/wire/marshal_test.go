package wire

import (
	"strings"
	"testing"
)

// Messages, entries and queues are bounded by the sum of their writes' sizes.
func TestSizeCountsAllOfAWritesText(t *testing.T) {
	text := strings.Repeat("1", 512)
	w := &Write{Key: text, Value: []byte(text), Lock: text, SessionId: text, Session: &Session{Name: text, Node: text, TtlText: text}}
	if encoded := len(Marshal(w)); w.Size() < encoded {
		t.Errorf("Size is %d, and the write takes %d bytes", w.Size(), encoded)
	}
}
