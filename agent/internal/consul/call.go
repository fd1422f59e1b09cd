package consul

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/agent/internal/fair"
	"github.com/muster/muster/internal/kv"
)

const (
	// These two are Consul's.
	defaultWait = 5 * time.Minute
	maxWait     = 10 * time.Minute

	// maxJSONBytes is for any body but a value, and maxBodiesBytes for all bodies together.
	maxJSONBytes   = 64 << 10
	maxBodiesBytes = 40 << 20
	// A body up to smallBody is not counted, so that a flood of large ones keeps no lock from being taken.
	smallBody = 4 << 10
	// writeTimeout is how long a client has to read an answer.
	writeTimeout = 30 * time.Second
)

// commonParams are taken by every route, since clients add them to every request. stale,
// max_stale and cached allow an older answer, and so are obeyed by giving the current one.
var commonParams = []string{"token", "dc", "pretty", "index", "wait", "stale", "max_stale", "consistent", "cached"}

// call is one request and its answer.
type call struct {
	w     http.ResponseWriter
	r     *http.Request
	query url.Values
	// arg is the end of the path: a key, an ID or a name.
	arg string
	// A blocking query waits so long for the answer to change from that at index. Any other has no wait.
	index uint64
	wait  time.Duration

	bodies    *semaphore.Weighted
	bodyBytes int64
}

// parseOptions refuses every parameter that it does not know. Later releases of Consul add
// some, and to ignore one could answer another question than was asked.
func (c *call) parseOptions(known []string, datacenter string) (err error) {
	for _, name := range slices.Sorted(maps.Keys(c.query)) {
		if !slices.Contains(known, name) && !slices.Contains(commonParams, name) && !asksNothing(name, c.query[name]) {
			return badRequest("muster does not support the parameter %.40q on this route; leave it out", name)
		}
	}
	for header, param := range map[string]string{"X-Consul-Namespace": "ns", "X-Consul-Partition": "partition"} {
		if !asksNothing(param, c.r.Header.Values(header)) {
			return badRequest("muster does not support the header %s; leave it out", header)
		}
	}
	if dc := c.query.Get("dc"); dc != "" && !strings.EqualFold(dc, datacenter) {
		return failure("No path to datacenter %.80q: this one is %q, and muster does not support federation", dc, datacenter)
	}
	if c.r.Method != http.MethodGet {
		return nil
	}
	if c.query.Has("stale") && c.query.Has("consistent") {
		return badRequest("Cannot specify ?stale with ?consistent, conflicting semantics.")
	}
	return c.parseBlocking()
}

// asksNothing spots the spellings of "no filter" and "the only namespace".
func asksNothing(name string, values []string) bool {
	tenancy := name == "ns" || name == "partition"
	return (tenancy || name == "filter" || name == "near" || name == "peer") &&
		!slices.ContainsFunc(values, func(v string) bool { return v != "" && (!tenancy || v != "default") })
}

func (c *call) parseBlocking() (err error) {
	if text := c.query.Get("wait"); text != "" {
		if c.wait, err = time.ParseDuration(text); err != nil {
			return badRequest("Invalid wait time %.40q: give one such as 30s", text)
		}
	}
	if text := c.query.Get("index"); text != "" {
		if c.index, err = strconv.ParseUint(text, 10, 64); err != nil {
			return badRequest("Invalid index %.40q: give the X-Consul-Index of an earlier answer", text)
		}
	}
	switch {
	case c.index == 0:
		c.wait = 0
	case c.wait <= 0:
		c.wait = defaultWait
	}
	c.wait = min(c.wait, maxWait)
	return nil
}

// body reads all of it. The room that it takes is given back by releaseBody.
func (c *call) body(limit int64) ([]byte, error) {
	tooLarge := refusef(http.StatusRequestEntityTooLarge, "Request body too large, max size: %d bytes", limit)
	size := c.r.ContentLength
	if size > limit {
		return nil, tooLarge
	} else if size < 0 {
		size = limit
	}
	if size > smallBody {
		if !c.bodies.TryAcquire(size) {
			return nil, refusef(http.StatusTooManyRequests, "this agent is at its limit of %d MiB of requests under way; try again", maxBodiesBytes>>20)
		}
		c.bodyBytes = size
	}
	data, err := io.ReadAll(io.LimitReader(c.r.Body, limit+1))
	if err != nil {
		return nil, badRequest("the body was cut short, so nothing has changed; send it again")
	} else if int64(len(data)) > limit {
		return nil, tooLarge
	}
	return bytes.Clone(data), nil // The store keeps a value, and would keep the spare capacity too.
}

func (c *call) releaseBody() {
	if c.bodyBytes > 0 {
		c.bodies.Release(c.bodyBytes)
	}
}

// setIndex sets the headers without which Consul's clients refuse an answer to a read.
func (c *call) setIndex(index uint64, knownLeader bool) {
	h := c.w.Header()
	h.Set("X-Consul-Index", strconv.FormatUint(index, 10))
	h.Set("X-Consul-KnownLeader", strconv.FormatBool(knownLeader))
	h.Set("X-Consul-LastContact", "0")
}

// begin starts an answer. A write that fails from here on means that the client has gone.
func (c *call) begin(status int, contentType string) {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(writeTimeout)) // Every listener's connections have deadlines.
	c.w.Header().Set("Content-Type", contentType)
	c.w.WriteHeader(status)
}

func (c *call) sendJSON(data []byte) error {
	if c.query.Has("pretty") {
		var indented bytes.Buffer
		_ = json.Indent(&indented, data, "", "    ") // It is our own JSON.
		data = append(indented.Bytes(), '\n')
	}
	c.begin(http.StatusOK, "application/json")
	_, _ = c.w.Write(data)
	return nil
}

func encode[T any](value T) []byte {
	data, _ := json.Marshal(value) // The answers hold only text, numbers and bytes.
	return data
}

func answer[T any](c *call, value T) error { return c.sendJSON(encode(value)) }

// answerEach sends a list one item at a time, so that a large one is never whole in memory.
func answerEach[T any](c *call, items iter.Seq[T]) error {
	c.begin(http.StatusOK, "application/json")
	pretty := c.query.Has("pretty")
	before, between, end := "[", ",", "]"
	if pretty {
		before, between, end = "[\n    ", ",\n    ", "\n]\n"
	}
	out := fair.NewWriter(c.w)
	for item := range items {
		data := encode(item)
		if pretty {
			data, _ = json.MarshalIndent(item, "    ", "    ")
		}
		_, _ = io.WriteString(c.w, before)
		if _, err := out.Write(data); err != nil {
			return nil //nolint:nilerr // The client has gone.
		}
		before = between
	}
	if before != between {
		end = "[]"
	}
	_, _ = io.WriteString(c.w, end)
	return nil
}

// refusal is an error with its status. Where Consul has words for one, the text starts
// with them, since clients match those.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

func refusef(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refusef(http.StatusBadRequest, format, args...)
}

// failure is a 500, which Consul also gives for many a bad request.
func failure(format string, args ...any) error {
	return refusef(http.StatusInternalServerError, format, args...)
}

// refuse gives 500 to whatever may pass, such as an election: Consul's clients try again after that, and not after 503.
func (c *call) refuse(err error) {
	status, text := http.StatusInternalServerError, err.Error()
	if r, ok := errors.AsType[*refusal](err); ok {
		status = r.status
	}
	switch codeOf(err) {
	case kv.Invalid:
		status = http.StatusBadRequest
	case kv.TooLarge:
		status = http.StatusRequestEntityTooLarge
	case kv.Full:
		status = http.StatusInsufficientStorage
	case kv.Busy:
		status = http.StatusTooManyRequests
	case kv.NoLeader:
		text = "No cluster leader: " + text
	default:
	}
	c.begin(status, "text/plain; charset=utf-8")
	_, _ = io.WriteString(c.w, text)
}

func codeOf(err error) kv.Code {
	if e, ok := errors.AsType[*kv.Error](err); ok {
		return e.Code
	}
	return ""
}
