package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/urfave/cli/v2"
)

var (
	// notInFile lists the agent's flags that are no settings.
	notInFile = []string{"config", "validate"}
	// pathKeys are relative to the file, since a service has no useful working directory.
	pathKeys = []string{"data-dir", "socket", "key-file", "http-token-file", "directory-file"}
)

// configFile holds the file's settings, as the flags that they stand for.
type configFile struct {
	path   string
	flags  map[string]cli.Flag
	values map[string][]string
	lines  map[string]int
}

// readConfig returns no settings for an empty path.
func readConfig(path string) (*configFile, error) {
	var text string
	if path != "" {
		var err error
		if text, err = readSmallFile(path); err != nil {
			return nil, usagef("--config: %w; give a TOML file that this user may read", err)
		}
	}
	return parseConfig(path, text)
}

func parseConfig(path, text string) (*configFile, error) {
	f := &configFile{path: path, flags: map[string]cli.Flag{}, values: map[string][]string{}, lines: map[string]int{}}
	for _, flag := range agentFlags() {
		if name := flag.Names()[0]; !slices.Contains(notInFile, name) {
			f.flags[name] = flag
		}
	}
	document := bytes.TrimPrefix([]byte(text), []byte("\ufeff"))
	// The decoder finds bad syntax and repeated keys. The parser knows each key's line.
	if err := toml.Unmarshal(document, &struct{}{}); err != nil {
		place := path
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := at.Position()
			place = fmt.Sprintf("%s:%d", path, line)
		}
		return nil, usagef(`%s: %w; write TOML in UTF-8, each key once, as in name = "db1"`, place, err)
	}
	var parser unstable.Parser
	var table []string
	for parser.Reset(document); parser.NextExpression(); {
		node := parser.Expression()
		key, first := keyOf(node)
		line := parser.Shape(first).Start.Line
		var err error
		switch {
		case node.Kind != unstable.KeyValue:
			if table = key; node.Kind != unstable.Table || !slices.Equal(key, []string{"tag"}) {
				err = fmt.Errorf("unknown section %.80q; the only one is [tag], and settings go above it", strings.Join(key, "."))
			}
		case table != nil && f.flags[strings.ReplaceAll(key[0], "_", "-")] != nil:
			// As when a setting is added at the end of the file.
			err = fmt.Errorf(`%s comes after [tag], which makes it a tag; move it up, or if it is one write all tags as tag.%[1]s = "..."`, key[0])
		default:
			err = f.set(slices.Concat(table, key), node.Value(), line)
		}
		if err != nil {
			return nil, usagef("%s:%d: %w", path, line, err)
		}
	}
	return f, parser.Error()
}

// keyOf returns the parts of a dotted key, and where it starts.
func keyOf(node *unstable.Node) (parts []string, first unstable.Range) {
	for it := node.Key(); it.Next(); {
		if parts == nil {
			first = it.Node().Raw
		}
		parts = append(parts, string(it.Node().Data))
	}
	return parts, first
}

func (f *configFile) set(key []string, value *unstable.Node, line int) error {
	name := key[0]
	flag := f.flags[name]
	if flag == nil {
		return f.unknownKey(name)
	}
	if f.lines[name] == 0 {
		f.lines[name] = line
	}
	_, repeats := flag.(*cli.StringSliceFlag)
	nested := value.Kind == unstable.Array || value.Kind == unstable.InlineTable
	switch {
	case name == "tag" && len(key) == 2 && !nested && !strings.Contains(key[1], "="):
		return f.add(name, key[1]+"="+string(value.Data)) // A number stays as it is written.
	case name == "tag" && len(key) > 1:
		return fmt.Errorf(`tag %.80q: give one value, put a key with dots in quotes, and keep "=" out of it`, strings.Join(key[1:], "."))
	case len(key) > 1:
		return fmt.Errorf("%s has no parts; write %[1]s = VALUE", name)
	case name == "tag" && value.Kind == unstable.InlineTable, repeats && value.Kind == unstable.Array:
		return f.setEach(name, value, line)
	case nested:
		return fmt.Errorf("%s: give one value", name)
	}
	switch flag.(type) {
	case *cli.StringFlag, *cli.StringSliceFlag:
		if value.Kind != unstable.String { // Or check = true would run the program "true".
			return fmt.Errorf("%s: give text in quotes, as for %s", name, synopsis(flag))
		}
	}
	return f.add(name, string(value.Data))
}

func (f *configFile) setEach(name string, list *unstable.Node, line int) error {
	for it := list.Children(); it.Next(); {
		key, value := []string{name}, it.Node()
		if value.Kind == unstable.KeyValue {
			inner, _ := keyOf(value)
			key, value = append(key, inner...), value.Value()
		}
		if err := f.set(key, value, line); err != nil {
			return err
		}
	}
	return nil
}

func (f *configFile) add(name, value string) error {
	if err := checkValue(f.flags[name], name, value); err != nil {
		return err
	}
	if slices.Contains(pathKeys, name) {
		if strings.ContainsAny(value[:1], "~$") || value != strings.TrimSpace(value) {
			return fmt.Errorf("%s %.80q: write the path out, with no spaces around it; ~ and $ are not expanded", name, value)
		}
		if !filepath.IsAbs(value) {
			value = filepath.Join(filepath.Dir(f.path), value)
		}
	}
	f.values[name] = append(f.values[name], value)
	return nil
}

func (f *configFile) unknownKey(key string) error {
	known := slices.Sorted(maps.Keys(f.flags))
	if guess, ok := closest(strings.Trim(strings.ReplaceAll(key, "_", "-"), "-"), known); ok {
		return fmt.Errorf("unknown key %.80q; did you mean %q?", key, guess)
	}
	return fmt.Errorf(`unknown key %.80q; the keys are the flags in "muster agent --help"`, key)
}

// under returns c with the file's settings for the flags that c does not set.
// The file forgets the others.
func (f *configFile) under(c *cli.Context) (*cli.Context, error) {
	set := flag.NewFlagSet(f.path, flag.ContinueOnError)
	for name, values := range f.values {
		if c.IsSet(name) {
			delete(f.values, name)
			continue
		}
		if list, ok := f.flags[name].(*cli.StringSliceFlag); ok {
			// Only an App can tell its lists not to split at commas.
			set.Var(cli.NewStringSlice(values...), list.Name, "")
			continue
		}
		if err := errors.Join(f.flags[name].Apply(set), set.Set(name, values[0])); err != nil {
			return nil, err
		}
	}
	return cli.NewContext(c.App, set, c), nil
}

// locate adds the file's line to an error about a flag that the file set.
func (f *configFile) locate(err error) error {
	if named := regexp.MustCompile(`--([a-z-]+)`).FindStringSubmatch(err.Error()); named != nil && f.values[named[1]] != nil {
		return fmt.Errorf("%s:%d: %w", f.path, f.lines[named[1]], err)
	}
	return err
}
