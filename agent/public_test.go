package agent

import (
	"net/netip"
	"testing"
)

func TestOnlyAListenerThatOthersCanUseIsAdvertised(t *testing.T) {
	const token = "a-token-for-this-test"
	for _, c := range []struct{ http, token, member, want string }{
		{"", "", "10.0.0.1:7946", ""},
		{"0.0.0.0", token, "10.0.0.1:7946", "10.0.0.1:7947"},
		{"[::]:80", token, "[fd00::1]:7946", "[fd00::1]:80"},
		{"10.9.0.1:80", token, "10.0.0.1:7946", "10.9.0.1:80"},
		{"0.0.0.0", "", "10.0.0.1:7946", ""},
		{"localhost", token, "10.0.0.1:7946", ""},
		{"localhost", "", "127.0.0.1:7946", "127.0.0.1:7947"},
	} {
		s, err := resolve(Config{HTTP: c.http, HTTPToken: c.token})
		if got := advertisedHTTP(s, netip.MustParseAddrPort(c.member)); got != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
