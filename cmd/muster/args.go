package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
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
//
// Version 3 of urfave/cli reads flags anywhere, but (as of v3.16) users would
// lose by it. It takes whatever follows a flag as its value, so "agent --check
// --zone=a" would start an agent and not validate one, and "--zone $UNSET
// --no-vote" would start a voter. It does not say where "--" stood, which "run"
// needs. And it names an unknown flag only in the text of an error.
func arrange(commands []*cli.Command, args []string) ([]string, error) {
	name, args, err := cutCommand(args)
	if err != nil {
		return nil, err
	}
	cmd, err := findCommand(commands, name)
	if err != nil {
		return nil, err
	}
	// Without "--", the command's own flags would be reported as unknown to run.
	if cmd.Name == "run" && !slices.Contains(args, "--") && !slices.Contains(args, "--help") && !slices.Contains(args, "-h") {
		return nil, checkRunArguments(false, nil, nil)
	}
	line := commandLine{cmd: cmd, given: map[string]string{}}
	if err := line.read(args); err != nil {
		return nil, err
	}
	if line.wantsHelp {
		return []string{"help", cmd.Name}, nil
	}
	arguments := slices.Concat(line.before, line.after)
	switch cmd.Name {
	case "run":
		err = checkRunArguments(line.isOn("leader"), line.before, line.after)
	case "kv":
		err = checkKVArguments(line, arguments)
	default:
		err = checkArguments(cmd, arguments)
	}
	if err == nil && cmd.Name == "agent" {
		err = line.readEnvironment()
	}
	if err != nil {
		return nil, err
	}
	return slices.Concat([]string{cmd.Name}, line.flags, []string{"--"}, arguments), nil
}

// commandLine is what follows a command's name, sorted into flags and arguments.
type commandLine struct {
	cmd *cli.Command
	// flags are each --NAME=VALUE, and given holds the last value of each name.
	flags []string
	given map[string]string
	// before and after are the arguments on each side of "--".
	before, after []string
	wantsHelp     bool
}

func (l *commandLine) read(args []string) (err error) {
	for len(args) > 0 && !l.wantsHelp && err == nil {
		switch arg, rest := args[0], args[1:]; {
		case arg == "--":
			l.after = rest
			return nil
		case isFlag(arg):
			args, err = l.readFlag(arg, rest)
		default:
			l.before, args = append(l.before, arg), rest
		}
	}
	return err
}

// readFlag reads one flag, and returns what is left after its value.
func (l *commandLine) readFlag(arg string, rest []string) ([]string, error) {
	name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	if name == "help" || name == "h" {
		l.wantsHelp = true
		return rest, nil
	}
	if l.cmd.Name == "agent" && name == "check" && !hasValue && (len(rest) == 0 || isFlag(rest[0])) {
		name = "validate"
	}
	flag, err := findFlag(l.cmd, name)
	if err != nil && l.cmd.Name == "kv" && !strings.HasPrefix(arg, "--") {
		return nil, usagef(`kv has no flag %.80s; put -- before a key or value that starts with a dash, as in "muster kv put offset -- -5"`, arg)
	} else if err != nil {
		return nil, err
	}
	switch _, isSwitch := flag.(*cli.BoolFlag); {
	case hasValue:
	case isSwitch:
		value = "true"
	case len(rest) == 0 || strings.HasPrefix(rest[0], "--"):
		return nil, usagef("--%s needs a value, as in %s", name, synopsis(flag))
	default:
		value, rest = rest[0], rest[1:]
	}
	// Elsewhere the last value wins. A filter given twice reads as "either".
	if _, twice := l.given[name]; twice && l.cmd.Name == "members" && (name == "name" || name == "status") {
		return nil, usagef("--%s is given twice; join the patterns with |, as in 'a|b'", name)
	}
	l.given[name] = value
	return rest, l.add(flag, "--"+name, value)
}

// readEnvironment adds the flags that MUSTER_<FLAG> sets and the command line does not.
func (l *commandLine) readEnvironment() error {
	for _, flag := range l.cmd.Flags {
		name := flag.Names()[0]
		if _, given := l.given[name]; given {
			continue
		}
		variable := "MUSTER_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		values := []string{os.Getenv(variable)}
		if name == "tag" { // A variable cannot be repeated.
			values = strings.Split(values[0], ",")
		}
		for _, value := range values {
			if value = strings.TrimSpace(value); value == "" {
				continue
			}
			if err := l.add(flag, variable, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *commandLine) add(flag cli.Flag, source, value string) error {
	l.flags = append(l.flags, "--"+flag.Names()[0]+"="+value)
	return checkValue(flag, source, value)
}

func (l *commandLine) isOn(name string) bool {
	on, _ := strconv.ParseBool(l.given[name]) // A switch that is not given is off.
	return on
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// cutCommand takes out the command's name, which --json and the flags that name an agent may precede.
func cutCommand(args []string) (name string, rest []string, err error) {
	for i := 0; i < len(args); i++ {
		if !isFlag(args[i]) {
			return args[i], slices.Concat(args[:i], args[i+1:]), nil
		}
		switch name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "="); name {
		case "token":
			return "", nil, usagef("there is no --token, since other users can see a command's arguments; give --token-file")
		case "h", "help":
			return "help", args[i+1:], nil
		case "v", "version":
			return "version", args[i+1:], nil
		case "json":
		case "socket", "addr", "token-file", "ca-file":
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
	if name == "undrain" { // The closest name does the opposite.
		return nil, usagef(`unknown command "undrain"; to end a drain, run "muster drain --release NAME"`)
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
	if name == "addr" && slices.Contains(names, "socket") && cmd.Name != "agent" {
		return nil, usagef("%s needs an agent's socket, since --addr only answers queries about the cluster; run it on a member's host", cmd.Name)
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
var mayBeZero = []string{"--preempt", "--wait", "--replace-after", "--forget-after"}

var inDays = regexp.MustCompile(`^\d+d`)

// checkValue checks a value that came from source, a flag or a variable.
func checkValue(flag cli.Flag, source, value string) error {
	var want string
	switch flag.(type) {
	case *cli.BoolFlag:
		if _, err := strconv.ParseBool(value); err != nil {
			want = "true or false"
		}
	case *cli.IntFlag:
		if n, err := strconv.Atoi(value); err != nil {
			want = "a whole number"
		} else if parsed, err := strconv.ParseInt(value, 0, 0); err != nil || parsed != int64(n) {
			want = "the number without a leading zero" // Package flag would read it as octal.
		}
	case *cli.DurationFlag:
		if d, err := time.ParseDuration(value); err != nil && inDays.MatchString(value) {
			want = "a time in hours: days are not a unit, so write 24h for each"
		} else if err != nil {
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
	case cmd.Name == "service" && (len(args) == 0 || args[0] == "list"):
		return usagef(`to list the services, run "muster services"; %s`, usage)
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
