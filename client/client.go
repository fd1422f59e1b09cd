// Package client talks to the muster agent on this host, or with [Addr] queries another.
//
// A call waits for as long as its context allows. It fails with an error that
// matches [ErrUnreachable] when the agent gave no answer, and with a
// [*RefusedError] when the answer was no. Only root and the agent's user may
// change the cluster; whoever can open the socket may query, lock, set
// readiness and use the store.
//
// If the connection breaks, only reads and the calls for locks and readiness are
// sent again. Any other call is sent once, and its error then matches
// [ErrOutcomeUnknown].
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/muster/muster/internal/sockpath"
)

const (
	// maxErrorBody bounds what is read of a refusal.
	maxErrorBody = 64 << 10
	// maxIdleConns is for a program with many locks or writers, which would otherwise dial for most calls.
	maxIdleConns = 256
	// largeBody is the size beyond which a body may not fit in a socket's buffer.
	largeBody = 4 << 10
)

// Client is safe for concurrent use. It connects when it is first used, and
// again after the agent restarts.
type Client struct {
	dial      func(context.Context) (net.Conn, error)
	sockets   []string // Empty with a Dialer or an Addr.
	remote    remote
	transport *http.Transport
	// oneShot carries the requests that must not be sent twice, each on a new
	// connection. net/http resends only on a kept one, where it cannot tell an
	// agent that restarted earlier from one that read the request and died.
	oneShot *http.Transport
	closed  context.Context
	close   context.CancelFunc
}

// Option changes how New finds the agent.
type Option struct{ apply func(*Client) error }

// Socket names the agent's Unix socket.
func Socket(path string) Option {
	return Option{func(c *Client) error {
		if path == "" {
			return errors.New("the socket path is empty")
		}
		c.sockets, c.dial, c.remote.hostPort = []string{path}, c.dialSocket, ""
		return nil
	}}
}

// Dialer makes the client open its connections with dial.
func Dialer(dial func(ctx context.Context) (net.Conn, error)) Option {
	return Option{func(c *Client) error {
		if dial == nil {
			return errors.New("the dialer is nil")
		}
		c.sockets, c.dial, c.remote.hostPort = nil, dial, ""
		return nil
	}}
}

// New returns a client. With no options it uses the socket named by
// MUSTER_SOCKET, or else the first of the default paths that answers.
func New(opts ...Option) (*Client, error) {
	c := &Client{sockets: sockpath.Candidates()}
	c.dial = c.dialSocket
	if path := os.Getenv("MUSTER_SOCKET"); path != "" {
		c.sockets = []string{path}
	}
	for _, opt := range opts {
		if err := opt.apply(c); err != nil {
			return nil, err
		}
	}
	if err := c.remote.settle(); err != nil {
		return nil, err
	}
	if len(c.sockets) == 1 && (strings.HasPrefix(c.sockets[0], "http://") || strings.HasPrefix(c.sockets[0], "https://")) {
		return nil, errors.New("a socket is a path on this host, and not a URL; to query another host's agent, give the URL to --addr (in Go, client.Addr)")
	}
	c.closed, c.close = context.WithCancel(context.Background())
	c.transport = &http.Transport{
		DialContext:           func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx) },
		DisableCompression:    true,
		MaxIdleConnsPerHost:   maxIdleConns,
		ExpectContinueTimeout: time.Minute,
	}
	c.oneShot = &http.Transport{DialContext: c.transport.DialContext, DisableCompression: true, DisableKeepAlives: true}
	return c, nil
}

// Close ends every call and stream in progress, and makes later ones fail
// with [net.ErrClosed].
func (c *Client) Close() error {
	c.close()
	c.transport.CloseIdleConnections()
	return nil
}

func (c *Client) dialSocket(ctx context.Context) (net.Conn, error) {
	var worst error
	for _, path := range c.sockets {
		err := sockpath.CheckDir(path)
		if err == nil {
			var conn net.Conn
			if conn, err = new(net.Dialer).DialContext(ctx, "unix", path); err == nil {
				return conn, nil
			}
		}
		// A socket that is there and fails says more than one that is missing.
		if worst == nil || errors.Is(worst, os.ErrNotExist) {
			worst = &socketError{path: path, tried: c.sockets, err: err}
		}
	}
	return nil, worst
}

// bind returns a context that also ends when the client is closed.
func (c *Client) bind(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.closed, cancel)
	return ctx, func() { stop(); cancel() }
}

// open sends a request and returns the body of a successful answer.
func (c *Client) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	if c.closed.Err() != nil {
		return nil, net.ErrClosed
	}
	req, err := http.NewRequestWithContext(context.WithValue(ctx, callKey{}, ctx), method, "http://"+cmp.Or(c.remote.hostPort, "muster")+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.remote.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.remote.token)
	}
	if !writesStore(method, path) {
		req.Header.Set("Content-Type", "application/json")
	}
	if len(body) > largeBody && writesStore(method, path) {
		// An agent that is at a limit refuses and hangs up. If the value were still
		// being sent, the broken pipe could hide that answer behind an unknown outcome.
		req.Header.Set("Expect", "100-continue")
	}
	resp, err := c.roundTrip(req)
	if err != nil {
		return nil, err
	}
	switch {
	case resp.StatusCode != http.StatusOK:
		defer resp.Body.Close()
		return nil, c.refusal(ctx, method, path, resp)
	case c.remote.hostPort != "":
		return &bounded{ReadCloser: resp.Body}, nil
	}
	return resp.Body, nil
}

func call[Answer any](ctx context.Context, c *Client, method, path string, body []byte) (Answer, error) {
	ctx, release := c.bind(ctx)
	defer release()
	var answer, none Answer
	r, err := c.open(ctx, method, path, body)
	if err != nil {
		return none, err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	if err != nil {
		return none, afterSending(method, path, c.noAnswer(ctx, err))
	}
	return answer, nil
}

func send[Answer, Request any](ctx context.Context, c *Client, method, path string, req Request) (Answer, error) {
	body, err := json.Marshal(req)
	if err != nil {
		var none Answer
		return none, err
	}
	return call[Answer](ctx, c, method, path, body)
}
