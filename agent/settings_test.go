package agent

import (
	"encoding/base64"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/host"
)

func TestOnlyAnAgentAloneOnLoopbackIsATrial(t *testing.T) {
	state := filepath.Join(t.TempDir(), "state")
	t.Setenv("STATE_DIRECTORY", state+":/other")
	for _, c := range []struct {
		cfg           Config
		trial         bool
		bind, dataDir string
	}{
		{Config{}, true, "127.0.0.1:7946", ""},
		{Config{Bind: "[::1]:8000"}, true, "[::1]:8000", ""},
		{Config{Bind: "localhost", Expect: 1}, false, "127.0.0.1:7946", state},
		{Config{Bind: ":8000", Insecure: true}, false, "0.0.0.0:8000", state},
		{Config{Advertise: "eth0", Insecure: true}, false, "0.0.0.0:7946", state},
		{Config{Join: []string{"db1"}, Insecure: true}, false, "0.0.0.0:7946", state},
		{Config{Bind: "127.0.0.1", DataDir: "here"}, false, "127.0.0.1:7946", "here"},
		{Config{Bind: "127.0.0.1", host: &host.Host{}}, false, "127.0.0.1:7946", ""},
	} {
		s, err := resolve(c.cfg)
		if err != nil || s.trial != c.trial || s.bind.String() != c.bind || s.DataDir != c.dataDir || c.trial && s.Expect != 1 {
			t.Errorf("%+v\ngave %+v, %v", c.cfg, s, err)
		}
	}
}

func TestZeroSettingsSelectTheDefaults(t *testing.T) {
	s, err := resolve(Config{})
	if err != nil || s.FailAfter != 1500*time.Millisecond || s.StallAfter != 10*time.Second || s.Lease != 800*time.Millisecond ||
		s.priority != 1 || s.Logger == nil || s.Socket == "" || s.Name != "" {
		t.Errorf("got %+v, %v", s, err)
	}
	s, err = resolve(Config{FailAfter: time.Minute, Priority: new(0)})
	if err != nil || s.StallAfter != time.Minute || s.priority != 0 {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestGossipKeyIsRefusedAsTheToken(t *testing.T) {
	keys := [][]byte{[]byte("0123456789abcdef"), []byte("fedcba9876543210")}
	for _, key := range keys {
		token := base64.StdEncoding.EncodeToString(key)
		_, err := resolve(Config{Keys: keys, HTTP: "127.0.0.1", HTTPToken: token})
		if !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), "--http-token-file") || strings.Contains(err.Error(), token) {
			t.Errorf("got %v, want a refusal that keeps the key to itself", err)
		}
	}
}

func TestWrongSettingNamesItsFlag(t *testing.T) {
	key := make([]byte, 32)
	for flag, configs := range map[string][]Config{
		"--name":        {{Name: "a b"}, {Name: "a\x1b[2J"}, {Name: "a,b"}, {Name: ".."}, {Name: "-a"}, {Name: "\xff"}, {Name: strings.Repeat("n", 129)}},
		"--bind":        {{Bind: "db1"}, {Bind: "7946"}, {Bind: "127.0.0.1:0"}, {Bind: "224.0.0.1"}},
		"--advertise":   {{Advertise: "0.0.0.0"}, {Advertise: "10.0.0.1/24"}},
		"--join":        {{Join: []string{"db1 db2"}}},
		"--expect":      {{Bind: "127.0.0.1", Expect: -1}},
		"--key-file":    {{Expect: 3}, {Keys: [][]byte{key, key[:20]}}, {Keys: [][]byte{key}, Insecure: true}},
		"--cluster":     {{Cluster: strings.Repeat("c", 65)}, {Cluster: "prod\r"}},
		"--zone":        {{Zone: "eu west"}},
		"--tag":         {{Tags: map[string]string{"muster": "x"}}, {Tags: map[string]string{"": "x"}}, {Tags: map[string]string{"k": "a\x00"}}, {Tags: map[string]string{"k": strings.Repeat("v", 440)}}},
		"--priority":    {{Priority: new(-1)}, {Priority: new(256)}},
		"--no-vote":     {{NoVote: true}},
		"--lease":       {{Lease: time.Millisecond}, {Lease: -time.Second}, {Lease: 11 * time.Second}},
		"--fail-after":  {{FailAfter: 24 * time.Hour}},
		"--stall-after": {{StallAfter: time.Second}},
		"--socket":      {{Socket: strings.Repeat("s", 200)}, {Socket: "@muster"}},
	} {
		for _, cfg := range configs {
			_, err := resolve(cfg)
			if !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), flag) || strings.ContainsAny(err.Error(), "\r\n\x1b") {
				t.Errorf("%+v\ngave %v, want one line about %s", cfg, err, flag)
			}
		}
	}
	if _, err := resolve(Config{Name: strings.Repeat("é", 64), Tags: map[string]string{"k": strings.Repeat("v", 439)}}); err != nil {
		t.Errorf("settings at their limits: %v", err)
	}
}
