package main

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

const sampleConfig = `# A comment.
name = "db1"
join = ["db1,db2", "db3"]
expect = 3
no-vote = false
lease = "1s"
key-file = "muster.key"
handler = ['user:a,user:b=echo "$SERF_EVENT"']

[tag]
rack = "r1, left"
release = 1.10
`

var badConfigs = map[string]string{
	"name = 'a'\n\nkey_file = 'k'":               `m.toml:3: unknown key "key_file"; did you mean "key-file"?`,
	"tags.rack = 'a'":                            `m.toml:1: unknown key "tags"; did you mean "tag"?`,
	"config = 'other.toml'":                      `m.toml:1: unknown key "config"`,
	"\n[agent]\nname = 'a'":                      `m.toml:2: unknown section "agent"`,
	"[[service]]\nname = 'a'\n[[service.check]]": `m.toml:3: unknown section "service.check"; did you mean "service.checks"?`,
	"dns = 127.0.0.1":                            "with text and addresses in quotes",
	"lease = '1d'":                               "days are not a unit, so write 24h for each",
	"[[tag]]\na = 'b'":                           `m.toml:1: unknown section "tag"`,
	"[tag]\nrack = 'a'\njoin = 'db1'":            "m.toml:3: join comes after [tag]",
	"name = 'a'\nname = 'b'":                     "m.toml:2: ",
	"name = db1":                                 "m.toml:1: ",
	"name: db1":                                  "m.toml:1: ",
	"\xff\xfen\x00a\x00":                         "write TOML in UTF-8",
	"lease = 800":                                `m.toml:1: lease "800": give a time with a unit`,
	"expect = 3.5":                               "give a whole number",
	"insecure = 'no'":                            "give true or false",
	"check = true":                               "check: give text in quotes",
	"name = ['a', 'b']":                          "name: give one value",
	"name.first = 'a'":                           "name has no parts",
	"data-dir = ''":                              "give a value, or leave it out",
	"data-dir = '~/muster'":                      "are not expanded",
	"tag.a.b = 'c'":                              "put a key with dots in quotes",
	"tag = {'a=b' = 'c'}":                        `keep "=" out of it`,
	"[service]\nname = 'a'":                      "m.toml:1: service: start each service with [[service]]",
	"[[service]]\nport = 80":                     "m.toml:1: service name: give the service a name",
	"[[service]]\nname = 'a'\nport = 70000":      "m.toml:3: service port: 70000 is out of range",
	"[[service]]\nname = 'a'\nttl = 10":          "m.toml:3: service ttl: 10 will not do",
	"[[service]]\nname = 'a'\nttl = '1ms'":       "m.toml:3: service ttl: 1 ms is out of range",
	"[[service]]\nname = 'a'\nhttp = ''":         "m.toml:3: service http: give text",
	"[[service]]\nname = 'a'\ntags = 'v2'":       "m.toml:3: service tags: give a list",
	"[[service]]\nname = 'a'\nintervall = '1s'":  `m.toml:3: a service has no key "intervall"; did you mean "interval"?`,
	"[[service]]\nname = 'a'\nexpect = 3":        "m.toml:3: expect comes after [[service]]",
	"[[service]]\n[[service.checks]]\nfall = 0":  "m.toml:3: service fall: 0 will not do",
	"[[service]]\n[service.check]\nfall = 1":     `m.toml:2: unknown section "service.check"`,

	"[[service]]\nname = 'a'\nport = 1\n[[service]]\nname = 'a'\nport = 2":                  "m.toml:4: service id: two services have the ID",
	"[[service]]\nname = 'a'\nport = 1\n[[service.checks]]\n[[service.checks]]\nhttp = 'x'": "m.toml:6: service http:",

	"join = [{address = 'db1'}]": "join: give one value",
}

func TestConfigReadsTheSameHoweverItIsSaved(t *testing.T) {
	want := map[string][]string{
		"name": {"db1"}, "join": {"db1,db2", "db3"}, "expect": {"3"}, "no-vote": {"false"}, "lease": {"1s"}, "key-file": {"/etc/muster.key"},
		"handler": {`user:a,user:b=echo "$SERF_EVENT"`}, "tag": {"rack=r1, left", "release=1.10"},
	}
	above, _, _ := strings.Cut(sampleConfig, "[tag]")
	for _, text := range []string{
		sampleConfig, "\ufeff" + sampleConfig, strings.ReplaceAll(sampleConfig, "\n", " \r\n\r\n\t"), strings.TrimSpace(sampleConfig),
		above + `tag = ["rack=r1, left", "release=1.10"]`,
		above + `tag = {rack = "r1, left", release = "1.10"}`,
		above + "tag.rack = 'r1, left'\ntag.release = 1.10",
	} {
		if f, err := parseConfig("/etc/muster.toml", text); err != nil {
			t.Errorf("%q: %v", text, err)
		} else if !maps.EqualFunc(f.values, want, slices.Equal) {
			t.Errorf("%q reads as %q", text, f.values)
		}
	}
}

func TestServicesReadTheSameHoweverTheyAreSaved(t *testing.T) {
	const sample = `[[service]]
name = "web"
port = 8080
tags = ["v2", 1.10]
http = "/healthz"
interval = "0.5s"
[service.meta]
release = 1.10

[[service]]
name = "db"
[[service.checks]]
command = "pg_isready"
fall = 3
[[service.checks]]
ttl = "10s"
`
	want := []api.ServiceDefinition{
		{Name: "web", Port: 8080, Tags: []string{"v2", "1.10"}, Meta: map[string]string{"release": "1.10"}, Check: api.Check{HTTP: "/healthz", IntervalMS: 500}},
		{Name: "db", Checks: []api.Check{{Command: "pg_isready", Fall: 3}, {TTLMS: 10000}}},
	}
	for _, text := range []string{sample, "\ufeff" + sample, strings.ReplaceAll(sample, "\n", " \r\n\r\n\t"), strings.ReplaceAll(sample, `"web"`, `" web "`)} {
		if f, err := parseConfig("m.toml", text); err != nil {
			t.Errorf("%q: %v", text, err)
		} else if !reflect.DeepEqual(f.services, want) {
			t.Errorf("%q reads as %+v", text, f.services)
		}
	}
}

func TestBadConfigNamesItsLineAndTheWayOut(t *testing.T) {
	for text, want := range badConfigs {
		if _, err := parseConfig("m.toml", text); exitCode(err) != exitUsage || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestPackagedConfigShowsEverySetting(t *testing.T) {
	text, err := os.ReadFile("../../packaging/muster.toml")
	if err != nil {
		t.Fatal(err)
	}
	// Its examples are the lines with no space after the #.
	f, err := parseConfig("muster.toml", strings.ReplaceAll(strings.ReplaceAll(string(text), "\n# ", "\n## "), "\n#", "\n"))
	if err != nil {
		t.Fatal(err)
	}
	for name := range f.flags {
		if f.lines[name] == 0 {
			t.Errorf("it does not show %s", name)
		}
	}
}

func TestValidatingTouchesNothing(t *testing.T) {
	dir := t.TempDir()
	for _, ask := range [][]string{{"--validate"}, {"--check"}, {"--check", "--zone", "a"}, {"--check", "true", "--check"}} {
		var out bytes.Buffer
		args := append([]string{"agent", "--bind", "127.0.0.1", "--data-dir", filepath.Join(dir, "data"), "--socket", filepath.Join(dir, "s")}, ask...)
		code := run(context.Background(), args, &out, &out)
		if made, _ := os.ReadDir(dir); code != exitYes || !strings.Contains(out.String(), "is valid") || len(made) > 0 {
			t.Errorf("%v: exit %d, %q, and made %v", ask, code, out.String(), made)
		}
	}
}
