package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"
	"syscall"
)

const (
	defaultHTTPPort = "7947"
	// maxRemoteAnswer bounds one answer, or one line of a watch. Anything may listen at an address.
	maxRemoteAnswer = 64 << 20
)

var errTooLarge = fmt.Errorf("its answer is over %d MiB", maxRemoteAnswer>>20)

// Addr makes the client ask another host's agent, at its read-only listener. The
// address is a host with an optional port, after an optional http:// or https://.
// With neither, TLS is used only if the option [TLS] is given.
//
// That listener answers queries, and refuses changes, locks and the store.
func Addr(address string) Option {
	return Option{func(c *Client) (err error) {
		c.remote.scheme, c.remote.hostPort, err = parseAddr(address)
		c.sockets, c.dial = nil, c.remote.dial
		return err
	}}
}

// Token is the one in the agent's --http-token-file. It goes with [Addr].
func Token(token string) Option {
	return Option{func(c *Client) error {
		if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return errors.New("the token must be one word of ASCII characters")
		}
		c.remote.token = token
		return nil
	}}
}

// TLS goes with [Addr], to trust other authorities than the system's, for example.
func TLS(config *tls.Config) Option {
	return Option{func(c *Client) error {
		if config == nil {
			return errors.New("the TLS configuration is nil")
		}
		c.remote.tls = config.Clone()
		return nil
	}}
}

// remote is the way to a read-only listener. It is zero for a socket.
type remote struct {
	scheme, hostPort, token string
	tls                     *tls.Config
}

// parseAddr never quotes the address, which could have a password in it.
func parseAddr(address string) (scheme, hostPort string, err error) {
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	switch {
	case err == nil && u.User != nil:
		return "", "", errors.New("the address has a user or password in it; give the token apart")
	case err == nil && u.Hostname() != "" && strings.Trim(u.Path, "/")+u.RawQuery == "" && (u.Scheme == "" || u.Scheme == "http" || u.Scheme == "https"):
		port := cmp.Or(u.Port(), defaultHTTPPort)
		bareIPv6 := strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(u.Host, "[")
		if n, err := strconv.ParseUint(port, 10, 16); err == nil && n > 0 && !bareIPv6 {
			return u.Scheme, net.JoinHostPort(u.Hostname(), port), nil
		}
	}
	return "", "", errors.New("the address must be like db1, https://db1:7947 or [2001:db8::1]:7947, with no path")
}

// settle checks the options together, since they may come in any order.
func (r *remote) settle() error {
	switch {
	case r.hostPort == "" && (r.token != "" || r.tls != nil):
		return errors.New("a token and TLS go with an address, and the socket needs neither")
	case r.scheme == "http" && r.tls != nil:
		return errors.New("an http:// address would send the token in the clear, whatever authority is trusted; use https://")
	case r.scheme == "https" && r.tls == nil:
		r.tls = &tls.Config{}
	}
	return nil
}

// callKey keeps a call's context among the values that net/http passes to a dial.
type callKey struct{}

// dial ends with the call that asked for it. net/http would let it go on for a later
// call, but a frozen agent never finishes a handshake, so each call that timed out
// would leave a connection open.
func (r *remote) dial(ctx context.Context) (net.Conn, error) {
	if call, ok := ctx.Value(callKey{}).(context.Context); ok {
		ctx = call
	}
	if r.tls != nil {
		return (&tls.Dialer{Config: r.tls}).DialContext(ctx, "tcp", r.hostPort)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", r.hostPort)
}

// bounded is the body of an answer from an address.
type bounded struct {
	io.ReadCloser
	read int
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.read += n; b.read > maxRemoteAnswer {
		return 0, errTooLarge
	}
	return n, err
}

// explain words the mistakes that are common at a first try. It returns "" for any other error.
func (r *remote) explain(err error) string {
	switch {
	case r.hostPort == "":
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Sprintf("nothing listens at %s; check that its agent runs, with that address in --http", r.hostPort)
	case errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Sprintf("%s does not speak TLS; use http://, or give its agent --tls-cert and --tls-key", r.hostPort)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Sprintf("cannot trust %s: %v; use a name that its certificate has, and give its authority with --ca-file", r.hostPort, err)
	}
	return ""
}

// portAdvice follows an answer that makes no sense, since an agent has other ports too.
func (r *remote) portAdvice() string {
	if r.hostPort == "" {
		return ""
	}
	return "; the port must be that of its --http (" + defaultHTTPPort + " by default), and not the one for gossip or --consul"
}
