package main

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// reportToSystemd says when the agent is ready, and feeds the watchdog only
// while the agent answers on its socket. Ready does not mean joined: the first
// hosts of a cluster must finish booting before the others are there.
func reportToSystemd(ctx context.Context, socket string, log *slog.Logger) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	notify := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			log.Warn("cannot notify systemd", "err", err)
		}
	}
	wait := func(d time.Duration) bool {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return ctx.Err() == nil
	}
	for !answers(ctx, socket) && wait(20*time.Millisecond) {
	}
	if ctx.Err() != nil {
		return
	}
	notify(daemon.SdNotifyReady)
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		log.Warn("cannot feed systemd's watchdog", "err", err)
	}
	for limit > 0 && wait(limit/4) {
		if answers(ctx, socket) {
			notify(daemon.SdNotifyWatchdog)
		}
	}
}

// answers opens a new connection each time, as a command would.
func answers(ctx context.Context, socket string) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://muster/healthz", nil)
	if err != nil {
		return false
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}
