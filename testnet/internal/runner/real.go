package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/client"
	"github.com/muster/muster/testnet/internal/link"
	"github.com/muster/muster/testnet/internal/procnet"
	"github.com/muster/muster/testnet/internal/scenario"
)

// stopGrace is how long a process has between SIGTERM and SIGKILL.
const stopGrace = 10 * time.Second

type realNetwork struct {
	net      *procnet.Network
	scenario *scenario.Scenario
	muster   string
	hosts    map[string]*realHost
}

func newRealNetwork(s *scenario.Scenario, opts Options, configs []agent.Config) (*realNetwork, error) {
	var err error
	muster := opts.Muster
	if muster == "" {
		if muster, err = procnet.FindProgram("muster"); err != nil {
			return nil, err
		}
	}
	n := &realNetwork{scenario: s, hosts: map[string]*realHost{}}
	if n.muster, err = filepath.Abs(muster); err != nil {
		return nil, err
	}
	if n.net, err = procnet.New(procnet.Kind(opts.Network), s.Names()...); err != nil {
		return nil, err
	}
	if err := os.Mkdir(n.sharedDir(), 0o700); err != nil {
		return nil, errors.Join(err, n.close())
	}
	for _, cfg := range configs {
		h := &realHost{Host: n.net.Host(cfg.Name), network: n, config: cfg}
		if h.api, err = client.New(client.Socket(h.Socket())); err != nil {
			return nil, errors.Join(err, n.close())
		}
		n.hosts[cfg.Name] = h
	}
	return n, nil
}

func (n *realNetwork) sharedDir() string     { return filepath.Join(n.net.Dir(), "shared") }
func (n *realNetwork) host(name string) host { return n.hosts[name] }

func (n *realNetwork) setRules(rules []link.Rule) error { return n.net.SetRules(rules) }

func (n *realNetwork) close() error {
	for _, h := range n.hosts {
		_ = h.api.Close()
	}
	return n.net.Close()
}

// realHost runs an agent and, beside it, the scenario's program, which shares its fate.
type realHost struct {
	*procnet.Host
	network *realNetwork
	config  agent.Config
	api     *client.Client
	output  tail
	off     bool
	// running holds the agent, and then the program.
	running  []*procnet.Process
	programs [scenario.MaxServices]realProgram
}

func (h *realHost) start() (context.Context, error) {
	if err := h.kill(); err != nil {
		return nil, err
	}
	if h.off {
		if err := h.Silence(false); err != nil {
			return nil, err
		}
		h.off = false
	}
	process, err := h.Start(procnet.Command{Args: h.AgentArgs(h.network.muster, h.flags()...), Stdout: &h.output, Stderr: &h.output})
	if err != nil {
		return nil, err
	}
	h.running = []*procnet.Process{process}
	alive, die := context.WithCancel(context.Background())
	go func() {
		<-process.Done()
		die()
	}()
	return alive, nil
}

// startProgram runs the scenario's exec, once the agent answers.
func (h *realHost) startProgram() error {
	text := h.network.scenario.Exec.Text
	if text == "" {
		return nil
	}
	process, err := h.run(h.shell(text, &h.output))
	if err == nil {
		h.running = append(h.running, process)
	}
	return err
}

func (h *realHost) shell(text string, output *tail) procnet.Command {
	dir, _ := filepath.Abs(filepath.Dir(h.network.scenario.File)) // Without a working directory, Start says so.
	return procnet.Command{Args: []string{"sh", "-c", text}, Dir: dir, Stdout: output, Stderr: output}
}

// run starts a user's command, with what it needs to find its agent.
func (h *realHost) run(c procnet.Command) (*procnet.Process, error) {
	c.Env = append(c.Env,
		"MUSTER_SOCKET="+h.Socket(),
		"TESTNET_MEMBER="+h.Name(),
		"TESTNET_ADDR="+h.Port(1).String(),
		"TESTNET_DIR="+h.network.sharedDir(),
		"PATH="+filepath.Dir(h.network.muster)+string(filepath.ListSeparator)+os.Getenv("PATH"))
	return h.Start(c)
}

func (h *realHost) flags() []string {
	cfg := h.config
	var flags []string
	add := func(set bool, name, value string) {
		if set {
			flags = append(flags, "--"+name+"="+value)
		}
	}
	for _, peer := range cfg.Join {
		add(true, "join", h.network.hosts[peer].Addr().String())
	}
	for _, key := range slices.Sorted(maps.Keys(cfg.Tags)) {
		add(true, "tag", key+"="+cfg.Tags[key])
	}
	if cfg.Priority != nil {
		add(true, "priority", strconv.Itoa(*cfg.Priority))
	}
	add(cfg.Expect > 0, "expect", strconv.Itoa(cfg.Expect))
	add(cfg.Zone != "", "zone", cfg.Zone)
	add(cfg.NoVote, "no-vote", "true")
	add(cfg.LeaveOnStop, "leave-on-stop", "true")
	add(cfg.Profile != "", "profile", cfg.Profile)
	add(cfg.FailAfter > 0, "fail-after", cfg.FailAfter.String())
	add(cfg.StallAfter > 0, "stall-after", cfg.StallAfter.String())
	add(cfg.Lease > 0, "lease", cfg.Lease.String())
	return flags
}

func (h *realHost) each(do func(*procnet.Process) error) error {
	var errs []error
	for _, p := range slices.Backward(h.running) {
		errs = append(errs, do(p))
	}
	return errors.Join(errs...)
}

func (h *realHost) kill() error   { return h.each((*procnet.Process).Kill) }
func (h *realHost) freeze() error { return h.each((*procnet.Process).Freeze) }
func (h *realHost) resume() error { return h.each((*procnet.Process).Thaw) }

// stop judges the exit status of the agent, but not that of the user's program.
func (h *realHost) stop() error {
	return h.each(func(p *procnet.Process) error {
		select {
		case <-p.Done():
			return nil
		default:
		}
		if err := p.Stop(stopGrace); err != nil || p != h.running[0] || p.Wait() == 0 {
			return err
		}
		return errors.New(h.exitReason())
	})
}

func (h *realHost) powerOff() error {
	h.off = true
	return errors.Join(h.Silence(true), h.kill())
}

func (h *realHost) wipe() error            { return os.RemoveAll(h.DataDir()) }
func (h *realHost) move() error            { return h.Move() }
func (h *realHost) client() *client.Client { return h.api }
func (h *realHost) log() []string          { return h.output.lines() }

// programFault reports a program that the shell could not find or run.
func (h *realHost) programFault() error {
	if len(h.running) < 2 {
		return nil
	}
	program := h.running[1]
	if program.Kill() != nil || program.Wait() != 126 && program.Wait() != 127 {
		return nil
	}
	return fmt.Errorf("exec %q could not be run on %s (status %d); give a command that works in the scenario's folder",
		h.network.scenario.Exec.Text, h.Name(), program.Wait())
}

func (h *realHost) exitReason() string {
	lines := h.log()
	return fmt.Sprintf("status %d after %q", h.running[0].Wait(), lines[len(lines)-1])
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

const tailBytes = 128 << 10

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	t.text = t.text[max(0, len(t.text)-tailBytes):]
	return len(b), nil
}

// lines returns at least one line, which may be empty.
func (t *tail) lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(string(t.text)), "\n")
	return lines[max(0, len(lines)-logLines):]
}
