package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// store is a file that stands in for a database that all hosts share. In SQL:
//
//	UPDATE tickets SET token = $1, last = greatest(last, $2) WHERE token <= $1 RETURNING last
type store string

type record struct{ Token, Last uint64 }

// raise records that number has been used, and returns the highest so far. It
// refuses a token lower than one it has seen.
func (s store) raise(token, number uint64) (last uint64, err error) {
	f, err := os.OpenFile(string(s), os.O_RDWR|os.O_CREATE|os.O_SYNC, 0o600)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	// The check and the write must be one step.
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		return 0, err
	}
	var r record
	if err := binary.Read(f, binary.BigEndian, &r); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if token < r.Token {
		return 0, fmt.Errorf("token %d is fenced off by %d", token, r.Token)
	}
	r = record{token, max(r.Last, number)}
	return r.Last, binary.Write(io.NewOffsetWriter(f, 0), binary.BigEndian, r)
}
