package main

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func FuzzParseConfig(f *testing.F) {
	f.Add(sampleConfig)
	for text := range badConfigs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parseConfig("m.toml", text)
		if err != nil {
			if exitCode(err) != exitUsage {
				t.Fatalf("not a usage error: %v", err)
			}
			return
		}
		for name, values := range file.values {
			if _, repeats := file.flags[name].(*cli.StringSliceFlag); len(values) > 1 && !repeats {
				t.Fatalf("%s has the values %q, and all but one would be lost", name, values)
			}
		}
		if _, err := file.under(cli.NewContext(&cli.App{}, nil, nil)); err != nil {
			t.Fatalf("its flag refuses a value that the file took: %v", err)
		}
	})
}

func FuzzParseKeys(f *testing.F) {
	const key = "MDEyMzQ1Njc4OWFiY2RlZg=="
	for _, text := range []string{key, "\ufeff" + key + "\r\n\r\n" + key, `["` + key + `"]`, `[null]`, "[1", key + "!", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		keys, err := parseKeys(text)
		if err != nil {
			if strings.Contains(err.Error(), key[:8]) {
				t.Fatalf("the error quotes the key: %v", err)
			}
			return
		}
		var lines string
		for _, key := range keys {
			lines += `,"` + base64.StdEncoding.EncodeToString(key) + `"`
		}
		if again, err := parseKeys("[" + lines[1:] + "]"); err != nil || !slices.EqualFunc(keys, again, slices.Equal) {
			t.Fatalf("%x reads back as %x, %v", keys, again, err)
		}
	})
}

func FuzzParseTags(f *testing.F) {
	f.Add("a=b", "a=c")
	f.Add("a=b=c", "d=")
	f.Add("=", "a")
	f.Fuzz(func(t *testing.T, first, second string) {
		tags, err := parseTags("--tag", []string{first, second})
		for _, pair := range []string{first, second} {
			if key, _, _ := strings.Cut(pair, "="); err == nil && key+"="+tags[key] != pair {
				t.Fatalf("%q is lost from %q", pair, tags)
			}
		}
	})
}

func FuzzArrange(f *testing.F) {
	for _, line := range []string{"agent --check", "agent --tag a=b --lease=1s", "--socket s why a --json", "drain -- -a", "run a -- b", "-", "--socket"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		commands := []*cli.Command{agentCommand(), whyCommand(), drainCommand(), runCommand(), helpCommand()}
		if _, err := arrange(commands, strings.Split(line, " ")); err != nil && exitCode(err) != exitUsage {
			t.Fatalf("not a usage error: %v", err)
		}
	})
}
