package wire

import (
	"fmt"

	"google.golang.org/protobuf/proto"
)

// Marshal cannot fail, because text is checked to be UTF-8 where it enters.
func Marshal(m proto.Message) []byte {
	b, err := proto.Marshal(m)
	if err != nil {
		panic(fmt.Sprintf("kv: encode %T: %v", m, err))
	}
	return b
}

// Size is roughly what a write takes in a message, or in memory.
func (w *Write) Size() int {
	return 64 + len(w.Key) + len(w.Value) + len(w.Lock) + len(w.SessionId) + w.Session.TextBytes()
}

// TextBytes is the size of a session's text. It is zero for nil.
func (s *Session) TextBytes() int { return len(s.GetName()) + len(s.GetNode()) + len(s.GetTtlText()) }
