package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/tomltree"
)

var (
	// notInFile lists the agent's flags that are no settings.
	notInFile = []string{"config", "validate"}
	// pathKeys are relative to the file, since a service has no useful working directory.
	pathKeys = []string{"data-dir", "socket", "key-file", "http-token-file", "consul-token-file", "tls-cert", "tls-key", "directory-file"}
)

// configFile holds the file's settings, as the flags that they stand for.
type configFile struct {
	path   string
	flags  map[string]cli.Flag
	values map[string][]string
	lines  map[string]int
	// services have no flag.
	services []api.ServiceDefinition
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
	root, line, err := tomltree.Parse([]byte(text))
	if err != nil {
		return nil, usagef(`%s:%d: %w; write TOML in UTF-8, each key once, with text and addresses in quotes, as in name = "db1"`, path, line, err)
	}
	for _, v := range root.Items {
		if err := f.checkSections(v, v.Key); err != nil {
			return nil, err
		}
		if v.Key == "service" {
			if err := f.setServices(v); err != nil {
				return nil, err
			}
			continue
		}
		if f.flags[v.Key] == nil {
			return nil, f.unknownKey(v)
		}
		f.lines[v.Key] = v.Line
		if err := f.set(v); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *configFile) errorf(at *tomltree.Value, format string, args ...any) error {
	return usagef("%s:%d: %w", f.path, at.Line, fmt.Errorf(format, args...))
}

// checkSections refuses every section but [tag] and those of services. name is v's whole dotted key.
func (f *configFile) checkSections(v *tomltree.Value, name string) error {
	if v.Form == tomltree.Header && (name != "tag" || v.Kind != tomltree.Table) && !slices.Contains(serviceSections, name) {
		if guess, ok := closest(name, serviceSections); ok && strings.HasPrefix(name, "service") {
			return f.errorf(v, "unknown section %.80q; did you mean %q?", name, guess)
		}
		return f.errorf(v, "unknown section %.80q; the only ones are [tag] and [[service]], and settings go above them", name)
	}
	for _, item := range v.Items {
		itemName := fmt.Sprintf("%.80s.%s", name, item.Key)
		if v.Kind == tomltree.Array {
			itemName = name
		}
		if err := f.checkSections(item, itemName); err != nil {
			return err
		}
	}
	return nil
}

// set reads a setting, or one item of a setting's list.
func (f *configFile) set(v *tomltree.Value) error {
	flag := f.flags[v.Key]
	_, repeats := flag.(*cli.StringSliceFlag)
	_, isText := flag.(*cli.StringFlag)
	switch {
	case v.Kind == tomltree.Table && v.Key == "tag":
		return f.setTags(v)
	case v.Kind == tomltree.Array && repeats:
		for _, item := range v.Items {
			if err := f.set(item); err != nil {
				return err
			}
		}
		return nil
	case v.Form == tomltree.Dotted:
		return f.errorf(v, "%s has no parts; write %[1]s = VALUE", v.Key)
	case isNested(v):
		return f.errorf(v, "%s: give one value", v.Key)
	case (isText || repeats) && v.Kind != tomltree.String: // Or check = true would run the program "true".
		return f.errorf(v, "%s: give text in quotes, as for %s", v.Key, synopsis(flag))
	}
	if err := f.add(v.Key, v.Text); err != nil {
		return f.errorf(v, "%w", err)
	}
	return nil
}

func (f *configFile) setTags(table *tomltree.Value) error {
	for _, tag := range table.Items {
		switch {
		case table.Form == tomltree.Header && f.flags[strings.ReplaceAll(tag.Key, "_", "-")] != nil:
			// As when a setting is added at the end of the file.
			return f.errorf(tag, `%s comes after [tag], which makes it a tag; move it up, or if it is one write all tags as tag.%[1]s = "..."`, tag.Key)
		case isNested(tag) || strings.Contains(tag.Key, "="):
			return f.errorf(tag, `tag %.80q: give one value, put a key with dots in quotes, and keep "=" out of it`, dottedKey(tag))
		}
		f.values["tag"] = append(f.values["tag"], tag.Key+"="+tag.Text) // A number stays as it is written.
	}
	return nil
}

func isNested(v *tomltree.Value) bool { return v.Kind == tomltree.Table || v.Kind == tomltree.Array }

// dottedKey is the key that v was first written with.
func dottedKey(v *tomltree.Value) string {
	parts := []string{v.Key}
	for v.Form == tomltree.Dotted {
		v = v.Items[0]
		parts = append(parts, v.Key)
	}
	return strings.Join(parts, ".")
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

func (f *configFile) unknownKey(v *tomltree.Value) error {
	known := slices.Sorted(maps.Keys(f.flags))
	if guess, ok := closest(strings.Trim(strings.ReplaceAll(v.Key, "_", "-"), "-"), known); ok {
		return f.errorf(v, "unknown key %.80q; did you mean %q?", v.Key, guess)
	}
	return f.errorf(v, `unknown key %.80q; the keys are the flags in "muster agent --help"`, v.Key)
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
