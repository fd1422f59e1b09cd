package gossip

import (
	"bytes"
	"context"
	"log/slog"
)

const unreadable = "neither muster nor Serf can read it"

// junkLines are memberlist's words for input that it could not read. Its log is
// the only place where it says so.
var junkLines = []string{
	"unacceptable label",
	"label header",
	"invalid checksum",
	"not supported",
	"missing message type",
	"Failed to decode",
	"Failed to decompress",
	"invalid msgType",
	"Decrypt packet failed",
	"could decrypt",
	"is not encrypted",
	"is encrypted",
	"cannot decode label",
	"larger than limit",
	"too small to decrypt",
}

// swimLog takes the log of Serf and memberlist. What they report as errors is
// routine when a peer is down, and the detector says it better, so all of it is
// debug output.
type swimLog struct{ n *Node }

func (l swimLog) Write(line []byte) (int, error) {
	text := bytes.TrimSpace(line)
	if what, from, ok := bytes.Cut(text, []byte(" from=")); ok {
		for _, phrase := range junkLines {
			if bytes.Contains(what, []byte(phrase)) {
				l.n.junk.add(string(from), unreadable)
				return len(line), nil
			}
		}
	}
	if l.n.log.Enabled(context.Background(), slog.LevelDebug) {
		l.n.log.Debug("serf", "line", string(text))
	}
	return len(line), nil
}
