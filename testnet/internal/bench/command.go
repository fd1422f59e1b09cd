package bench

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/bench/visitor"
	"github.com/muster/muster/testnet/internal/procnet"
)

const (
	benchCommand     = "bench"
	tunedSerfCommand = "tuned-serf"
	visitCommand     = "visit"
	nginx            = "nginx"
	storeLoad        = "storeload"
	exitUsage        = 2
)

// Command is "muster-testnet bench".
func Command() *cli.Command {
	return &cli.Command{
		Name:  benchCommand,
		Usage: "measure muster beside Serf, Consul, etcd and keepalived, and print Markdown tables",
		Description: "Takes about half an hour, and wants an otherwise idle machine.\n\nThe trials:\n  " + strings.Join(Trials(), "\n  ") +
			"\n\nExamples:\n  muster-testnet bench > results.md\n  muster-testnet bench --only kill --systems muster --runs 200\n  muster-testnet bench --only fast-idle,fast-busy --window 10m\n  muster-testnet bench --only service,vip,dns",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "only", Usage: "run only these `TRIALS`; kill stands for kill-5 and kill-32"},
			&cli.StringSliceFlag{Name: "systems", Usage: "measure only these `SYSTEMS`: " + strings.Join(systemNames(), ", ")},
			&cli.IntFlag{Name: "runs", Usage: "make `N` runs of each trial", DefaultText: "2 to 100, by trial"},
			&cli.IntFlag{Name: "size", Usage: "give `N` members to crowd, starved, fast-silent, fast-idle or fast-busy", DefaultText: "by trial"},
			&cli.DurationFlag{Name: "window", Usage: "idle, or endure loss or load, for this `DURATION`; the store's rates take a tenth of it each", Value: 30 * time.Second},
			&cli.DurationFlag{Name: "churn-for", Usage: "the `DURATION` of the churn trial, which runs only if --only names it", Value: 30 * time.Minute},
			&cli.BoolFlag{Name: "loopback", Usage: "do without namespaces, and the trials that need them"},
			programFlag(muster), programFlag(serf), programFlag(consul), programFlag(etcd), programFlag(keepalived), programFlag(nginx), programFlag(storeLoad),
			&cli.StringFlag{Name: baseline, Usage: "`PATH` of another muster, whose idle cost to measure beside this one's"},
		},
		HideHelpCommand: true,
		Subcommands: []*cli.Command{{
			Name: tunedSerfCommand, Hidden: true, SkipFlagParsing: true,
			Action: func(c *cli.Context) error { return cluster.RunTunedSerf(c.Context, c.Args().Slice(), c.App.ErrWriter) },
		}, {
			Name: visitCommand, Hidden: true, SkipFlagParsing: true,
			Action: func(c *cli.Context) error { return visitor.Run(c.Context, c.Args().Slice(), c.App.Writer) },
		}},
		Action: func(c *cli.Context) error {
			o, err := options(c)
			if err != nil {
				return cli.Exit(err, exitUsage)
			}
			return Run(c.Context, o, c.App.Writer, c.App.ErrWriter)
		},
	}
}

func programFlag(name string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: "`PATH` of " + name, DefaultText: "beside this program, or on PATH"}
}

func options(c *cli.Context) (Options, error) {
	o := Options{
		Only: c.StringSlice("only"), Systems: c.StringSlice("systems"),
		Runs: c.Int("runs"), Size: c.Int("size"), Window: c.Duration("window"), ChurnFor: c.Duration("churn-for"), Loopback: c.Bool("loopback"),
	}
	if c.Args().Present() {
		return o, fmt.Errorf("bench takes no arguments, and got %q: choose trials with --only", c.Args().First())
	}
	if err := o.Check(); err != nil {
		return o, err
	}
	var err error
	o.Programs, err = findPrograms(c)
	return o, err
}

func findPrograms(c *cli.Context) (cluster.Programs, error) {
	self, err := os.Executable()
	if err != nil {
		return cluster.Programs{}, err
	}
	p := cluster.Programs{TunedSerf: []string{self, benchCommand, tunedSerfCommand}, Visitor: []string{self, benchCommand, visitCommand}}
	for name, path := range map[string]*string{
		muster: &p.Muster, serf: &p.Serf, consul: &p.Consul, etcd: &p.Etcd, keepalived: &p.Keepalived, nginx: &p.Nginx, "curl": &p.Curl, storeLoad: &p.StoreLoad,
	} {
		// A peer that nobody asked for by path may be missing.
		if *path, err = procnet.FindProgram(cmp.Or(c.String(name), name)); err != nil && (name == muster || c.IsSet(name)) {
			return p, fmt.Errorf("%w: give its path with --%s", err, name)
		}
	}
	if c.IsSet(baseline) {
		if p.Baseline, err = procnet.FindProgram(c.String(baseline)); err != nil {
			return p, fmt.Errorf("%w: give its path with --%s", err, baseline)
		}
	}
	return p, nil
}
