package main

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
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
	"name = 'a'\n\nkey_file = 'k'":    `m.toml:3: unknown key "key_file"; did you mean "key-file"?`,
	"tags.rack = 'a'":                 `m.toml:1: unknown key "tags"; did you mean "tag"?`,
	"config = 'other.toml'":           `m.toml:1: unknown key "config"`,
	"\n[agent]\nname = 'a'":           `m.toml:2: unknown section "agent"`,
	"[[tag]]\na = 'b'":                `m.toml:1: unknown section "tag"`,
	"[tag]\nrack = 'a'\njoin = 'db1'": "m.toml:3: join comes after [tag]",
	"name = 'a'\nname = 'b'":          "m.toml:2: ",
	"name = db1":                      "m.toml:1: ",
	"name: db1":                       "m.toml:1: ",
	"\xff\xfen\x00a\x00":              "write TOML in UTF-8",
	"lease = 800":                     `m.toml:1: lease "800": give a time with a unit`,
	"expect = 3.5":                    "give a whole number",
	"insecure = 'no'":                 "give true or false",
	"check = true":                    "check: give text in quotes",
	"name = ['a', 'b']":               "name: give one value",
	"name.first = 'a'":                "name has no parts",
	"data-dir = ''":                   "give a value, or leave it out",
	"data-dir = '~/muster'":           "are not expanded",
	"tag.a.b = 'c'":                   "put a key with dots in quotes",
	"tag = {'a=b' = 'c'}":             `keep "=" out of it`,
	"join = [{address = 'db1'}]":      "join: give one value",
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
