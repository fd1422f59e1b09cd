package client_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client"
)

func TestACallThatEndsLeavesNoHandshakeBehind(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	c, err := client.New(client.Addr("https://" + ln.Addr().String()))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { _, _ = c.Status(ctx) }()
	frozen, err := ln.Accept() // It never answers the handshake.
	if err != nil {
		t.Fatal(err)
	}
	defer frozen.Close()
	cancel()
	_ = frozen.SetReadDeadline(time.Now().Add(10 * time.Second))
	if _, err := io.Copy(io.Discard, frozen); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection outlived its call")
	}
}

func TestAnEndlessAnswerFromAnAddressIsCutOff(t *testing.T) {
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for chunk, n := make([]byte, 1<<20), 0; n < 80; n++ {
			_, _ = w.Write(chunk)
		}
	}))
	defer srv.Close()
	c, err := client.New(client.Addr(srv.URL))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, err := c.Metrics(t.Context()); !errors.Is(err, client.ErrUnreachable) || !strings.Contains(err.Error(), "over 64 MiB") {
		t.Errorf("got %v", err)
	}
}
