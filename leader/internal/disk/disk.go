// Package disk encodes stored values with a checksum. A damaged vote or log
// entry often still decodes, and must not be believed.
package disk

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"google.golang.org/protobuf/proto"
)

// Encode returns the stored form of a message.
func Encode(m proto.Message) []byte {
	b := Marshal(m)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// Decode reads the value under key into m.
func Decode(stored map[string][]byte, key string, m proto.Message) error {
	b, ok := stored[key]
	if !ok {
		return fmt.Errorf("%q is missing", key)
	}
	n := len(b) - crc32.Size
	if n <= 0 || binary.BigEndian.Uint32(b[n:]) != crc32.ChecksumIEEE(b[:n]) {
		return fmt.Errorf("%q fails its checksum", key)
	}
	if err := proto.Unmarshal(b[:n], m); err != nil {
		return fmt.Errorf("%q: %w", key, err)
	}
	return nil
}

// Marshal encodes the same message to the same bytes, so that runs replay.
// Text is made valid UTF-8 where it enters, which leaves no way to fail.
func Marshal(m proto.Message) []byte {
	b, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		panic(fmt.Sprintf("leader: encode %T: %v", m, err))
	}
	return b
}
