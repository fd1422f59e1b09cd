package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"
)

// arrange rewrites a command line as COMMAND FLAGS -- ARGUMENTS, because
// urfave/cli stops reading flags at the first argument. On the way it adds the
// agent's flags from the environment, and words every mistake in one line.
func arrange(commands []*cli.Command, args []string) ([]string, error) {
	name, args, err := cutCommand(args)
	if err != nil {
		return nil, err
	}
	cmd, err := findCommand(commands, name)
	if err != nil {
		return nil, err
	}
	var flags, rest, literal []string
	given := map[string]bool{}
	if cmd.Name == "run" && !slices.Contains(args, "--") && !slices.Contains(args, "--help") && !slices.Contains(args, "-h") {
		return nil, checkRunArguments(false, nil, nil)
	}
	for i := 0; i < len(args); i++ {
		if args[i] == "--" {
			literal = args[i+1:]
			break
		}
		if !isFlag(args[i]) {
			rest = append(rest, args[i])
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if name == "help" || name == "h" {
			return []string{"help", cmd.Name}, nil
		}
		if cmd.Name == "agent" && name == "check" && !hasValue && (i+1 == len(args) || isFlag(args[i+1])) {
			name = "validate"
		}
		flag, err := findFlag(cmd, name)
		if err != nil {
			return nil, err
		}
		switch _, isSwitch := flag.(*cli.BoolFlag); {
		case hasValue:
		case isSwitch:
			value = "true"
		case i+1 == len(args) || strings.HasPrefix(args[i+1], "--"):
			return nil, usagef("--%s needs a value, as in %s", name, synopsis(flag))
		default:
			i++
			value = args[i]
		}
		if err := checkValue(flag, "--"+name, value); err != nil {
			return nil, err
		}
		// Elsewhere the last value wins. A filter given twice reads as "either".
		if given[name] && cmd.Name == "members" && (name == "name" || name == "status") {
			return nil, usagef("--%s is given twice; join the patterns with |, as in 'a|b'", name)
		}
		given[name] = true
		flags = append(flags, "--"+name+"="+value)
	}
	if cmd.Name == "run" {
		err = checkRunArguments(switchedOn(flags, "leader"), rest, literal)
	} else {
		err = checkArguments(cmd, slices.Concat(rest, literal))
	}
	if err != nil {
		return nil, err
	}
	if cmd.Name == "agent" {
		more, err := flagsFromEnv(cmd, given)
		if err != nil {
			return nil, err
		}
		flags = append(flags, more...)
	}
	return slices.Concat([]string{cmd.Name}, flags, []string{"--"}, rest, literal), nil
}

// switchedOn reads a switch from flags that are each --NAME=VALUE.
func switchedOn(flags []string, name string) (on bool) {
	for _, flag := range flags {
		if value, ok := strings.CutPrefix(flag, "--"+name+"="); ok {
			on, _ = strconv.ParseBool(value) // checkValue has seen it.
		}
	}
	return on
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// cutCommand takes out the command's name, which --socket and --json may precede.
func cutCommand(args []string) (name string, rest []string, err error) {
	for i := 0; i < len(args); i++ {
		if !isFlag(args[i]) {
			return args[i], slices.Concat(args[:i], args[i+1:]), nil
		}
		switch name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "="); name {
		case "h", "help":
			return "help", args[i+1:], nil
		case "v", "version":
			return "version", args[i+1:], nil
		case "json":
		case "socket":
			if !hasValue {
				i++
			}
		default:
			return "", nil, usagef(`name a command before %.80q; "muster --help" lists them`, args[i])
		}
	}
	if len(args) > 0 {
		return "", nil, usagef(`no command given; "muster --help" lists them`)
	}
	return "help", nil, nil
}

func findCommand(commands []*cli.Command, name string) (*cli.Command, error) {
	var names []string
	for _, cmd := range commands {
		if cmd.Name == name {
			return cmd, nil
		}
		names = append(names, cmd.Name)
	}
	if guess, ok := closest(name, names); ok {
		return nil, usagef("unknown command %.80q; did you mean %q?", name, guess)
	}
	return nil, usagef(`unknown command %.80q; "muster --help" lists them`, name)
}

func findFlag(cmd *cli.Command, name string) (cli.Flag, error) {
	var names []string
	for _, flag := range cmd.Flags {
		if flag.Names()[0] == name {
			return flag, nil
		}
		names = append(names, flag.Names()[0])
	}
	if guess, ok := closest(name, names); ok {
		return nil, usagef("%s has no flag --%.80s; did you mean --%s?", cmd.Name, name, guess)
	}
	return nil, usagef(`%s has no flag --%.80s; "muster %[1]s --help" lists them`, cmd.Name, name)
}

// closest finds the name that typed is likely a slip for.
func closest(typed string, names []string) (guess string, ok bool) {
	const likely = 0.8 // On a scale from 0 to 1.
	best := likely
	for _, name := range names {
		if score := smetrics.JaroWinkler(strings.ToLower(typed), name, 0.7, 4); score > best {
			best, guess, ok = score, name, true
		}
	}
	return guess, ok
}

// mayBeEmpty lists the flags for which "" means none. For the others it is
// more likely an unset shell variable, and the default would be a surprise.
var mayBeEmpty = []string{"cluster", "zone", "check", "message", "join", "socket-group"}

// mayBeZero lists the times for which 0 means something other than the default.
var mayBeZero = []string{"--wait", "--replace-after", "--forget-after"}

// checkValue checks a value that came from source, a flag or a variable.
func checkValue(flag cli.Flag, source, value string) error {
	var want string
	switch flag.(type) {
	case *cli.BoolFlag:
		if _, err := strconv.ParseBool(value); err != nil {
			want = "true or false"
		}
	case *cli.IntFlag:
		if _, err := strconv.Atoi(value); err != nil {
			want = "a whole number"
		}
	case *cli.DurationFlag:
		if d, err := time.ParseDuration(value); err != nil {
			want = "a time with a unit, such as 800ms, 10s or 5m"
		} else if d <= 0 && !slices.Contains(mayBeZero, source) {
			want = "a time above zero"
		} else if d < 0 {
			want = "a time of zero or more"
		}
	default:
		if value == "" && !slices.Contains(mayBeEmpty, flag.Names()[0]) {
			want = "a value, or leave it out"
		}
	}
	if want != "" {
		return usagef("%s %.80q: give %s", source, value, want)
	}
	return nil
}

// checkArguments holds a command to its ArgsUsage, whose words are each ONE, [OPTIONAL] or MANY...
func checkArguments(cmd *cli.Command, args []string) error {
	usage := fmt.Sprintf("usage: muster %s [flags] %s", cmd.Name, cmd.ArgsUsage)
	limit := len(strings.Fields(cmd.ArgsUsage))
	switch {
	case slices.Contains(args, ""):
		return usagef("an argument is empty; %s", strings.TrimSpace(usage))
	case len(args) < limit-strings.Count(cmd.ArgsUsage, "["):
		return usagef("an argument is missing; %s", usage)
	case len(args) > limit && !strings.HasSuffix(cmd.ArgsUsage, "..."):
		return usagef(`unexpected argument %.80q; %s`, args[limit], cmp.Or(hintFor(cmd), strings.TrimSpace(usage)))
	}
	return nil
}

func hintFor(cmd *cli.Command) string {
	return map[string]string{
		"agent":   "the agent takes only flags, and --join takes commas between addresses",
		"leave":   `it is this host's member that leaves; for another, use "muster remove NAME"`,
		"recover": "name the voters with --dead, with commas between them",
		"members": `select members with --name, or ask about one with "muster why NAME"`,
	}[cmd.Name]
}

// flagsFromEnv returns the flags that MUSTER_<FLAG> sets and the command line does not.
func flagsFromEnv(cmd *cli.Command, given map[string]bool) ([]string, error) {
	var flags []string
	for _, flag := range cmd.Flags {
		name := flag.Names()[0]
		variable := "MUSTER_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		values := []string{os.Getenv(variable)}
		if name == "tag" { // A variable cannot be repeated.
			values = strings.Split(values[0], ",")
		}
		for _, value := range values {
			if value = strings.TrimSpace(value); value == "" || given[name] {
				continue
			}
			if err := checkValue(flag, variable, value); err != nil {
				return nil, err
			}
			flags = append(flags, "--"+name+"="+value)
		}
	}
	return flags, nil
}

// parseTags reads the values of a repeated flag, each KEY=VALUE.
func parseTags(flag string, pairs []string) (map[string]string, error) {
	tags := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, usagef("%s %.80q: write it as key=value", flag, pair)
		}
		if !utf8.ValidString(pair) { // JSON would send other bytes in their place.
			return nil, usagef("%s %.80q is not UTF-8; give text", flag, pair)
		}
		if earlier, seen := tags[key]; seen && earlier != value {
			return nil, usagef("%s gives %.80q two values; keep one", flag, key)
		}
		tags[key] = value
	}
	return tags, nil
}

// splitNames also takes commas between names, which no name holds.
func splitNames(lists []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(lists, " "), ",", " "))
}
