package httpapi

import (
	"encoding/base64"
	"encoding/json"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/agent/internal/fair"
	"github.com/muster/muster/internal/kv"
)

const (
	// pieceBytes is a multiple of three, so that pieces of base64 can be joined.
	pieceBytes = 6 << 10
	// An answer keeps its copy of the store in memory. So its reader is cut off when
	// it takes nothing for stallTimeout, or has not taken all within sendTimeout.
	stallTimeout = 5 * time.Second
	sendTimeout  = 2 * time.Minute
)

// entryWriter writes the JSON of api.Entry a piece at a time. encoding/json would
// build the whole answer first, which for a full store is 22 MiB for each client.
type entryWriter struct {
	w     *fair.Writer
	rc    *http.ResponseController
	buf   []byte
	began time.Time
}

func newEntryWriter(w http.ResponseWriter) *entryWriter {
	setHeaders(w, "application/json")
	return &entryWriter{w: fair.NewWriter(w), rc: http.NewResponseController(w), buf: make([]byte, 0, 256), began: time.Now()}
}

func sendEntry(w http.ResponseWriter, entry kv.Entry) {
	out := newEntryWriter(w)
	out.entry(entry)
	out.text("\n")
	out.flush()
}

func sendEntries(w http.ResponseWriter, found *kv.Copy) {
	out := newEntryWriter(w)
	out.number(`{"revision":`, found.Revision)
	out.finishList(found.Entries())
}

// sendChanges sends nothing, and reports so, if the copy does not remember that far back.
func sendChanges(w http.ResponseWriter, found *kv.Copy, after uint64) bool {
	entries, deleted, known := found.Changes(after)
	if !known {
		return false
	}
	out := newEntryWriter(w)
	out.number(`{"revision":`, found.Revision)
	out.text(`,"partial":true`)
	if len(deleted) > 0 {
		keys, _ := json.Marshal(deleted) // Any string can be encoded.
		out.text(`,"deleted":` + string(keys))
	}
	out.finishList(slices.Values(entries))
	return true
}

func (e *entryWriter) finishList(entries iter.Seq[kv.Entry]) {
	e.text(`,"entries":[`)
	comma := ""
	for entry := range entries {
		e.text(comma)
		e.entry(entry)
		comma = ","
	}
	e.text("]}\n")
	e.flush()
}

func (e *entryWriter) entry(entry kv.Entry) {
	key, _ := json.Marshal(entry.Key) // Any string can be encoded.
	e.text(`{"key":`)
	e.buf = append(e.buf, key...)
	e.text(`,"value":"`)
	for rest := entry.Value; len(rest) > 0; {
		n := min(len(rest), pieceBytes)
		e.buf, rest = base64.StdEncoding.AppendEncode(e.buf, rest[:n]), rest[n:]
		e.flushIfFull()
	}
	e.text(`"`)
	e.number(`,"revision":`, entry.Revision)
	if entry.Flags != 0 {
		e.number(`,"flags":`, entry.Flags)
	}
	e.text("}")
	e.flushIfFull()
}

func (e *entryWriter) text(s string) { e.buf = append(e.buf, s...) }

func (e *entryWriter) number(label string, n uint64) {
	e.buf = strconv.AppendUint(append(e.buf, label...), n, 10)
}

func (e *entryWriter) flushIfFull() {
	if len(e.buf) >= pieceBytes {
		e.flush()
	}
}

func (e *entryWriter) flush() {
	now := time.Now()
	_ = e.rc.SetWriteDeadline(now.Add(min(stallTimeout, sendTimeout-now.Sub(e.began))))
	if _, err := e.w.Write(e.buf); err != nil {
		panic(http.ErrAbortHandler) // An answer that was cut off must not look complete.
	}
	e.buf = e.buf[:0]
}
