package gossip

import (
	"encoding/binary"
	"errors"
	"io"
)

const (
	// maxGreeting is all that a stranger can make this member read.
	maxGreeting = 2 << 10
	// maxFrame bounds one message, such as a raft snapshot.
	maxFrame = 8 << 20
)

var errFrameSize = errors.New("frame over the size limit")

func appendFrame(b, frame []byte) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(frame))), frame...)
}

func readFrame(r io.Reader, limit uint32) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > limit {
		return nil, errFrameSize
	}
	// Memory follows the bytes that come, not the size that is claimed.
	frame, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err == nil && len(frame) < int(size) {
		err = io.ErrUnexpectedEOF
	}
	return frame, err
}
