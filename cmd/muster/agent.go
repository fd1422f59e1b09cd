package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"sync"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/internal/logqueue"
	"github.com/muster/muster/internal/sockpath"
)

func agentCommand() *cli.Command {
	return &cli.Command{
		Name:  "agent",
		Usage: "Run this host's agent",
		Description: `With none of --join, --expect and --data-dir it is a trial: one member on
loopback that leads at once and stores nothing.

Each flag is also a variable, such as MUSTER_KEY_FILE, and a key in the --config
file. Flags win over variables, and both over the file. SIGHUP reloads the tags,
handlers, services, log level and certificate. SIGTERM or SIGINT stops the agent
gracefully, and a second one stops it at once.

Examples:
  muster agent
  muster agent --key-file muster.key --expect 3 --join db1,db2,db3  # the first three
  muster agent --key-file muster.key --join db1,db2,db3             # any further host
  muster agent --config /etc/muster/muster.toml --validate`,
		Flags:  agentFlags(),
		Action: runAgent,
	}
}

func agentFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "config", Usage: "TOML `FILE` whose keys are these flags"},
		&cli.BoolFlag{Name: "validate", Usage: "check the configuration, and start nothing;\n--check with no command does the same"},
		&cli.StringFlag{Name: "name", Usage: "a `NAME` that is unique in the cluster\n(default: the stored name, else the host name)"},
		&cli.StringFlag{Name: "bind", Usage: "`ADDRESS` to gossip on, TCP and UDP\n(default: 0.0.0.0:7946; in a trial 127.0.0.1:7946)"},
		&cli.StringFlag{Name: "advertise", Usage: "`ADDRESS` or interface for others to dial\n(default: the one that routes to the peers)"},
		&cli.StringSliceFlag{Name: "join", Usage: "`ADDRESS` or DNS name of a member; repeat or use commas"},
		&cli.IntFlag{Name: "expect", Base: 10, Usage: "found a cluster when `N` fresh members have met;\ngive it to fewer than twice as many hosts"},
		&cli.StringFlag{Name: "data-dir", Usage: "`DIR` for this member's state (default: /var/lib/muster\nfor root, else ~/.local/state/muster)"},
		&cli.StringFlag{Name: "socket", Usage: "`PATH` of the local API (default: /run/muster/muster.sock\nfor root, else a path of the user's own)"},
		&cli.StringFlag{Name: "socket-group", Usage: "`GROUP` that may query, lock, set readiness and use the store"},
		&cli.StringFlag{Name: "key-file", Usage: "`FILE` with the key from \"muster keygen\", or a Serf keyring"},
		&cli.BoolFlag{Name: "insecure", Usage: "gossip beyond loopback with no key, or serve\n--consul there with no TLS"},
		&cli.StringFlag{Name: "cluster", Usage: "a `LABEL`; members with different ones never mix"},
		&cli.StringSliceFlag{Name: "tag", KeepSpace: true, Usage: "a `KEY=VALUE` to show to all members; may be repeated"},
		&cli.StringFlag{Name: "zone", Usage: "the `ZONE` that this host would fail with"},
		&cli.IntFlag{Name: "priority", Base: 10, Usage: "a higher `N` is preferred at an election;\n0 never leads (default: 1)"},
		&cli.BoolFlag{Name: "no-vote", Usage: "never become a voter"},
		&cli.BoolFlag{Name: "leave-on-stop", Usage: "leave the cluster for good when stopped"},
		&cli.StringFlag{Name: "check", Usage: "shell `COMMAND` that must pass for this member to be ready"},
		&cli.StringFlag{Name: "profile", Usage: "`NAME` of a set of timings: fast for quiet, dedicated hosts,\nwan across regions (default: lan)"},
		&cli.DurationFlag{Name: "fail-after", Usage: "`TIME` until a silent host is failed (default: 1.5s at lan)"},
		&cli.DurationFlag{Name: "stall-after", Usage: "`TIME` until a frozen agent is failed (default: 10s at lan)"},
		&cli.DurationFlag{Name: "lease", Usage: "`TIME` that the leader's lease lasts (default: 800ms at lan)"},
		&cli.StringSliceFlag{Name: "handler", KeepSpace: true, Usage: "`[TYPES=]COMMAND` to run on events; may be repeated.\nTYPES are Serf's (the default), leader-gained,\nleader-lost, leader-change, member-ready,\nmember-not-ready, service-up and service-down"},
		&cli.DurationFlag{Name: "handler-timeout", Usage: "`TIME` until a handler is killed (default: 30s)"},
		&cli.StringFlag{Name: "directory-file", Usage: "keep the leader, voters and members as JSON at `PATH`"},
		&cli.StringFlag{Name: "http", Usage: "`ADDRESS` for the read-only API, such as 0.0.0.0:7947"},
		&cli.StringFlag{Name: "http-token-file", Usage: "`FILE` with the token that --http asks for"},
		&cli.StringFlag{Name: "consul", Usage: "`ADDRESS` for Consul's API, such as 127.0.0.1:8500"},
		&cli.StringFlag{Name: "consul-token-file", Usage: "`FILE` with the token that --consul asks for"},
		&cli.StringFlag{Name: "tls-cert", Usage: "PEM `FILE` with the certificate for --http and --consul"},
		&cli.StringFlag{Name: "tls-key", Usage: "PEM `FILE` with that certificate's private key"},
		&cli.StringFlag{Name: "dns", Usage: "`ADDRESS` to answer DNS queries on, such as 127.0.0.1:8600"},
		&cli.StringFlag{Name: "dns-domain", Usage: "`DOMAIN` that --dns answers for (default: muster)"},
		&cli.StringFlag{Name: "log-level", Value: "info", Usage: "`LEVEL`: debug, info, warn or error (default: info)"},
		&cli.StringFlag{Name: "log-format", Value: "text", Usage: "`FORMAT`: text or json (default: text)"},
	}
}

func runAgent(c *cli.Context) (err error) {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	level := new(slog.LevelVar)
	s, err := loadSetup(c)
	log, queue := logqueue.Wrap(newLogger(c.App.ErrWriter, level, s.jsonLog))
	stderr := newQueuedStderr(c.App.ErrWriter, queue)
	defer func() { err = stderr.finish(err) }()
	if err != nil {
		return err
	}
	if c.Bool("validate") {
		if s.file.path == "" && c.NumFlags() == 1 {
			note(c.App.ErrWriter, "no file was checked; to check one, give --config")
		}
		_, err := fmt.Fprintln(c.App.Writer, "the configuration is valid; no agent was started")
		return err
	}
	level.Set(s.level)
	reloads := make(chan agent.Reload)
	s.Logger, s.Reloads, s.Version = log, reloads, version

	ctx, stop := untilSignal(c.Context)
	defer stop()
	var beside sync.WaitGroup
	defer beside.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	beside.Go(func() { reloader{c, s.file, s.certificate, level, s.Logger, reloads}.run(ctx, hangUps) })
	// Nothing waits for this one: a notification blocks while systemd reads none.
	go reportToSystemd(ctx, cmp.Or(s.Socket, sockpath.Default()), s.Logger)
	paceCollector()
	return agent.Run(ctx, s.Config)
}

// setup is what the flags, the environment and the file come to.
type setup struct {
	agent.Config
	file    *configFile
	level   slog.Level
	jsonLog bool
	// certificate is nil without TLS.
	certificate *certificate
}

func loadSetup(flags *cli.Context) (s setup, err error) {
	if s.file, err = readConfig(flags.String("config")); err != nil {
		return s, err
	}
	c, err := s.file.under(flags)
	if err != nil {
		return s, err
	}
	if err := s.read(c); err != nil {
		return s, s.file.locate(err)
	}
	return s, nil
}

func (s *setup) read(c *cli.Context) (err error) {
	if name := c.String("log-level"); s.level.UnmarshalText([]byte(name)) != nil {
		return usagef("--log-level %.80q: give debug, info, warn or error", name)
	}
	format := c.String("log-format")
	if s.jsonLog = format == "json"; !s.jsonLog && format != "text" {
		return usagef("--log-format %.80q: give text or json", format)
	}
	for _, name := range []string{"key-file", "http-token-file", "consul-token-file"} {
		if isMisplacedSecret(c.String(name)) {
			return usagef("--%s takes the name of a file, and this looks like the secret itself; save it in one", name)
		}
	}
	if s.Config, err = agentConfig(c); err != nil {
		return err
	}
	if s.certificate, err = openCertificate(c.String("tls-cert"), c.String("tls-key")); err != nil {
		return err
	} else if s.certificate != nil {
		s.TLS = s.certificate.config()
	}
	s.Services = s.file.services
	return s.Validate()
}

// isMisplacedSecret spots the output of "muster keygen" given as a path, which
// an error about the missing file would put in the log.
func isMisplacedSecret(path string) bool {
	_, err := os.Stat(path)
	return err != nil && regexp.MustCompile(`[A-Za-z0-9+/]{22,}=+\s*$`).MatchString(path)
}

func agentConfig(c *cli.Context) (cfg agent.Config, err error) {
	cfg = agent.Config{
		Name:        c.String("name"),
		Bind:        c.String("bind"),
		Advertise:   c.String("advertise"),
		Join:        c.StringSlice("join"),
		Expect:      c.Int("expect"),
		DataDir:     c.String("data-dir"),
		Socket:      c.String("socket"),
		SocketGroup: c.String("socket-group"),
		Insecure:    c.Bool("insecure"),
		Cluster:     c.String("cluster"),
		Zone:        c.String("zone"),
		NoVote:      c.Bool("no-vote"),
		LeaveOnStop: c.Bool("leave-on-stop"),
		Check:       c.String("check"),
		Profile:     c.String("profile"),
		FailAfter:   c.Duration("fail-after"),
		StallAfter:  c.Duration("stall-after"),
		Lease:       c.Duration("lease"),

		Handlers:       c.StringSlice("handler"),
		HandlerTimeout: c.Duration("handler-timeout"),
		DirectoryFile:  c.String("directory-file"),
		HTTP:           c.String("http"),
		Consul:         c.String("consul"),
		DNS:            c.String("dns"),
		DNSDomain:      c.String("dns-domain"),
	}
	if c.IsSet("priority") {
		cfg.Priority = new(c.Int("priority"))
	}
	if cfg.Tags, err = parseTags("--tag", c.StringSlice("tag")); err != nil {
		return cfg, err
	}
	if c.IsSet("key-file") {
		if cfg.Keys, err = readKeyFile(c.String("key-file")); err != nil {
			return cfg, err
		}
	}
	if c.IsSet("http-token-file") {
		if cfg.HTTPToken, err = readTokenFile("--http-token-file", c.String("http-token-file")); err != nil {
			return cfg, err
		}
	}
	if c.IsSet("consul-token-file") {
		if cfg.ConsulToken, err = readTokenFile("--consul-token-file", c.String("consul-token-file")); err != nil {
			return cfg, err
		}
	}
	return cfg, nil
}

func readTokenFile(flag, path string) (string, error) {
	token, err := readToken(path)
	if err != nil {
		return "", usagef("%s: %w; %s", flag, err, adviceOnSecret(err, `make one with "muster keygen > `+path+`"`))
	}
	return token, nil
}

func newLogger(w io.Writer, level slog.Leveler, asJSON bool) *slog.Logger {
	opts := &slog.HandlerOptions{Level: level}
	if asJSON {
		return slog.New(slog.NewJSONHandler(w, opts))
	}
	return slog.New(slog.NewTextHandler(w, opts))
}
