package service

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/servicedef"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func probeOnce(t *testing.T, h host.Host, port int, given api.Check, ownOnly bool) result {
	t.Helper()
	if given.TimeoutMS == 0 {
		given.TimeoutMS = 30000
	}
	s, err := servicedef.Parse(api.ServiceDefinition{Name: "a", Port: port, Check: given}, servicedef.File)
	if err != nil {
		t.Fatal(err)
	}
	return prober{h, loopback}.probe(t.Context(), s.Checks[0], ownOnly)
}

func TestChecksOfRealServersAndCommands(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/ok", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/hang", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.HandleFunc("/flood", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, "busy\x1b\xff\n")
		}
	})
	mux.Handle("/moved", http.RedirectHandler("/ok", http.StatusFound))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	plain, secure, closed := httptest.NewServer(mux), httptest.NewUnstartedServer(mux), httptest.NewServer(mux)
	defer plain.Close()
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	closed.Close()
	port := plain.Listener.Addr().(*net.TCPAddr).Port
	mux.Handle("/away", http.RedirectHandler(fmt.Sprintf("http://localhost:%d/ok", port), http.StatusFound))

	system := host.Host{Network: host.SystemNetwork{}, Programs: host.SystemPrograms{}}
	for given, want := range map[api.Check]string{
		{}:                                     "passing connected",
		{TCP: closed.Listener.Addr().String()}: "failing connection refused",
		{HTTP: "/ok"}:                          "passing status 200",
		{HTTP: "/moved"}:                       "passing status 200",
		{HTTP: "/missing"}:                     "failing status 404",
		{HTTP: "/away"}:                        `failing redirected to another host, "localhost"`,
		{HTTP: "/loop"}:                        "failing redirected more than",
		{HTTP: "/hang", TimeoutMS: 50}:         "failing timed out after 50ms",
		{HTTP: "/flood"}:                       fmt.Sprintf("failing status 503 (127.0.0.1:%d): busy busy", port),
		{HTTP: secure.URL + "/ok"}:             "failing tls: failed to verify certificate",
		{HTTP: secure.URL + "/ok", TLSSkipVerify: true}: "passing status 200",
		{Command: "echo fine"}:                          "passing fine",
		{Command: "echo no >&2; exit 3"}:                "failing exit status 3: no",
		{Command: "sleep 60", TimeoutMS: 50}:            "failing timed out after 50ms",
		{Command: "yes", TimeoutMS: 50}:                 "failing timed out after 50ms",
	} {
		r := probeOnce(t, system, port, given, false)
		got := string(r.status) + " " + strings.Join(strings.Fields(r.output), " ")
		if !strings.HasPrefix(got, want) || len(r.output) > maxOutput || r.refused != strings.Contains(want, "refused") {
			t.Errorf("%+v: got %+v, want %s", given, r, want)
		}
	}
}

func TestACheckLeavesNoChildren(t *testing.T) {
	pidFile := filepath.Join(t.TempDir(), "pid")
	r := probeOnce(t, host.Host{Programs: host.SystemPrograms{}}, 0, api.Check{Command: "sleep 600 & echo $! >" + pidFile}, false)
	pid, err := os.ReadFile(pidFile)
	if r.status != api.CheckPassing || err != nil {
		t.Fatal(r, err)
	}
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		// A zombie has ended too, and has no command line.
		if line, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/cmdline"); len(line) == 0 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%q still runs", line)
		}
	}
}

// A child in a session of its own is not killed, and keeps the check's output open.
func TestAChildThatEscapesCannotHangItsCheck(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip("did not run: setsid is not on PATH")
	}
	dir := t.TempDir()
	// The child ends only when the folder goes, which is after the check has returned.
	command := fmt.Sprintf(`cd %q; setsid sh -c 'touch escaped; while [ -e escaped ]; do sleep 0.1; done' & until [ -e escaped ]; do sleep 0.01; done`, dir)
	if r := probeOnce(t, host.Host{Programs: host.SystemPrograms{}}, 0, api.Check{Command: command}, false); r.status != api.CheckPassing {
		t.Errorf("got %+v", r)
	}
}

// elsewhere is a host on which every name leads to another. It opens no socket.
type elsewhere struct {
	host.Network
	host.Programs
	host.Interfaces
	dialled []netip.AddrPort
}

var linkLocal = netip.MustParseAddr("fe80::1")

func (*elsewhere) Assigned(ip netip.Addr) (bool, error) { return ip.WithZone("") == linkLocal, nil }

func (*elsewhere) Addrs() ([]host.LocalAddr, error) {
	return []host.LocalAddr{{Interface: "docker0", Addr: linkLocal}}, nil
}

func (*elsewhere) LookupHost(context.Context, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
}

func (e *elsewhere) Connect(_ context.Context, addr netip.AddrPort) (net.Conn, error) {
	e.dialled = append(e.dialled, addr)
	return nil, io.EOF
}

func TestOnlyTheFileMayCheckAnotherHost(t *testing.T) {
	for _, given := range []api.Check{{TCP: "db.example:80"}, {HTTP: "http://db.example/"}, {TCP: "192.0.2.1:80"}} {
		for _, fromAPI := range []bool{true, false} {
			e := new(elsewhere)
			r := probeOnce(t, host.Host{Network: e, Programs: e, Interfaces: e}, 0, given, fromAPI)
			if (len(e.dialled) == 0) != fromAPI || strings.Contains(r.output, "not an address of this host") != fromAPI {
				t.Errorf("%+v, from the API %v: dialled %v, and said %q", given, fromAPI, e.dialled, r.output)
			}
		}
	}
}

func TestALinkLocalAddressIsOwnOnlyOnItsLink(t *testing.T) {
	for target, own := range map[string]bool{"[fe80::1%docker0]:80": true, "[fe80::1%eth0]:80": false, "[fe80::1%2]:80": false} {
		e := new(elsewhere)
		probeOnce(t, host.Host{Network: e, Programs: e, Interfaces: e}, 0, api.Check{TCP: target}, true)
		if (len(e.dialled) > 0) != own {
			t.Errorf("%s: dialled %v", target, e.dialled)
		}
	}
}
