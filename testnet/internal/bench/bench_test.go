package bench

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/procnet"
)

func planned(kind procnet.Kind, o Options) *bench {
	b := &bench{Options: o, kind: kind, progress: log.New(io.Discard, "", 0)}
	b.plan()
	return b
}

func jobNames(b *bench) string {
	var names []string
	for _, j := range b.jobs {
		names = append(names, j.name+"/"+j.system)
	}
	return strings.Join(names, " ")
}

func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), line) {
			t.Errorf("no %q in:\n%s", line, text)
		}
	}
}

func TestTunedSerfBringsItsCalibration(t *testing.T) {
	b := planned(procnet.Namespaces, Options{Programs: cluster.Programs{Serf: "serf"}, Only: []string{"kill-5"}, Systems: []string{tuned}})
	if got, want := jobNames(b), "kill-5/tuned idle-5/muster idle-5/serf idle-5/tuned"; got != want {
		t.Errorf("planned %q, want %q", got, want)
	}
	b.find("idle-5", muster).meanSent, b.find("idle-5", serf).meanSent = 2, 0.5
	wantLines(t, b.tables(), "divided by 4.0, so a probe every 250 ms")
}

func TestCrowdsOfOneSizeAreRunOnce(t *testing.T) {
	b := planned(procnet.Namespaces, Options{Only: []string{"crowd", "starved"}, Systems: []string{muster}, Size: 40})
	if got, want := jobNames(b), "starved/muster crowd-100/muster"; got != want {
		t.Errorf("planned %q, want %q", got, want)
	}
}

func TestLoopbackSaysWhatItLeavesOut(t *testing.T) {
	b := planned(procnet.Loopback, Options{Programs: cluster.Programs{Serf: "serf"}, Only: []string{"kill-5", "failover"}})
	if got, want := jobNames(b), "kill-5/muster kill-5/serf failover-kill/muster"; got != want {
		t.Errorf("planned %q, want %q", got, want)
	}
	wantLines(t, b.tables(), "namespaces: failover-cut.", "Left out etcd", "Left out Consul", "Left out tuned Serf")
}

func TestOnlyTheLongTrialsWaitToBeNamed(t *testing.T) {
	b := planned(procnet.Namespaces, Options{Programs: cluster.Programs{Nginx: "nginx", StoreLoad: "storeload"}})
	left := slices.DeleteFunc(Trials(), func(name string) bool { return b.find(name, muster) != nil })
	if got, want := strings.Join(left, " "), "crowd-100 crowd-150 fast-locks fast-idle fast-busy churn"; got != want {
		t.Errorf("left out %q, want %q", got, want)
	}
}

func TestTrialsOfServicesNeedNginx(t *testing.T) {
	all := cluster.Programs{Nginx: "nginx", Keepalived: "keepalived", Curl: "curl"}
	if got, want := jobNames(planned(procnet.Namespaces, Options{Programs: all, Only: []string{"vip-kill"}})),
		"vip-kill/muster vip-kill/keepalived vip-kill/keepalived-tuned"; got != want {
		t.Errorf("planned %q, want %q", got, want)
	}
	b := planned(procnet.Namespaces, Options{Only: []string{"service", "vip", "dns"}})
	if wantLines(t, b.tables(), "put nginx on PATH"); len(b.jobs) > 0 {
		t.Errorf("planned %q without nginx", jobNames(b))
	}
}

func TestTrialsOfTheStoreAreChosenOneByOne(t *testing.T) {
	all := cluster.Programs{StoreLoad: "storeload", Consul: "consul", Etcd: "etcd"}
	for only, want := range map[string]string{"store": "store/muster store/consul store/etcd", "store-full": "store-full/muster"} {
		if got := jobNames(planned(procnet.Namespaces, Options{Programs: all, Only: []string{only}})); got != want {
			t.Errorf("planned %q, want %q", got, want)
		}
	}
	wantLines(t, planned(procnet.Namespaces, Options{Only: []string{"store"}}).tables(), "give --storeload")
}

func TestRatesShowTheirMedianAndRange(t *testing.T) {
	b := planned(procnet.Namespaces, Options{Programs: cluster.Programs{StoreLoad: "storeload", Etcd: "etcd"}, Only: []string{"store"}})
	for _, rate := range []float64{900, 100, 200} {
		b.find("store", muster).spread(storeRates, "Writes", "", rate)
	}
	b.find("store", etcd).spread(storeRates, "Writes", "", 300)
	wantLines(t, b.tables(), "| Writes | 200, from 100 to 900 | - | 300 (1.50×) |")
}

func TestCatalogueHasAThousandInstances(t *testing.T) {
	instances := map[string]int{}
	for member := range catalogueMembers {
		for _, s := range offerCatalogue(member) {
			instances[s.Name]++
		}
	}
	for name, n := range instances {
		if n != 10 || len(instances) != 100 {
			t.Fatalf("%s has %d instances, and is one of %d services", name, n, len(instances))
		}
	}
}

func TestTablesShowWinsLossesAndTimeouts(t *testing.T) {
	b := planned(procnet.Namespaces, Options{Programs: cluster.Programs{Serf: "serf"}, Only: []string{"kill-5"}})
	for i := range 100 {
		b.find("kill-5", muster).sample("Kill", time.Duration(100-i)*2*time.Millisecond)
	}
	for _, d := range []time.Duration{cluster.Timeout, 5050 * time.Millisecond, time.Second} {
		b.find("kill-5", serf).sample("Kill", d)
	}
	b.find("kill-5", tuned).sample("Kill", 10100*time.Microsecond)
	for range 2 {
		verdicts := []cluster.Verdict{{By: 0, On: 1}, {By: 2, On: 1}, {By: 1, On: 0}}
		b.find("kill-5", serf).tally("Freeze", verdicts, func(v cluster.Verdict) bool { return v.By != 1 })
		b.find("kill-5", muster).tally("Freeze", nil, anyVerdict)
	}
	wantLines(t, b.tables(),
		"| Kill | muster | 100 | 101 ms | 180 ms | 198 ms | |",
		"| | Serf | 3 | 5.05 s | over 120 s | over 120 s | 50× |",
		"| | Serf, tuned | 1 | 10.1 ms | 10.1 ms | 10.1 ms | 0.10× |",
		"| Freeze | 0 in 2 runs | 2 (4) in 2 runs | - |")
}

func TestMistakesInOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]Options{
		`"kil": choose from kill-5`:    {Only: []string{"kil"}},
		`"chubby": choose from muster`: {Systems: []string{"chubby"}},
		"-1 runs":                      {Runs: -1},
		"kill-5 has a fixed number":    {Only: []string{"crowd", "kill"}, Size: 10},
		"give 5 to 250":                {Only: []string{"crowd"}, Size: 4},
		"too short":                    {},
		"no chosen trial":              {Only: []string{"loss"}, Loopback: true, Window: time.Second},
	} {
		if err := Run(t.Context(), o, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestBrokenAgentFailsTheRunAndGetsNoFigures(t *testing.T) {
	var out strings.Builder
	err := Run(t.Context(), Options{Programs: cluster.Programs{Muster: "false"}, Only: []string{"kill-5"}, Loopback: true, Window: time.Second}, &out, io.Discard)
	if err == nil || strings.Contains(out.String(), "## Time") {
		t.Errorf("got %v and:\n%s", err, &out)
	}
	wantLines(t, out.String(), "kill-5 of muster did not finish", "exited with status 1")
}

func TestStolenTimeIsAShareOfTheTrial(t *testing.T) {
	// The last two fields count guests, whose time is already in the first two.
	before, after := parseTicks("cpu  100 0 50 800 10 0 5 35 7 0\ncpu0 1"), parseTicks("cpu  120 0 60 845 10 0 5 60 9 0\ncpu0 1")
	j := &job{}
	c := j.cell(timings, "Write")
	if j.noteStolen(before, after); c.stolen != "25%" {
		t.Errorf("stolen %s, want 25%%", c.stolen)
	}
	if j.noteStolen(ticks{all: 5000, stolen: 70}, ticks{all: 5150, stolen: 70}); c.stolen != "10%" {
		t.Errorf("after a second round in which nothing was stolen, stolen %s, want 10%%", c.stolen)
	}
	if got := parseTicks("").stolenShare(); got != "-" {
		t.Errorf("with no counters, stolen %s", got)
	}
}

func TestTwoTablesMayShareARowsTitle(t *testing.T) {
	j := &job{}
	j.tally("calm", []cluster.Verdict{{On: 1}}, anyVerdict)
	j.cell(elections, "calm").text = "0"
	if got := j.cell(mistakes, "calm").text; got != "1 (1)" {
		t.Errorf("the false failures read %q", got)
	}
}

func TestDroppedWatchDoesNotPassForACalmLeader(t *testing.T) {
	agent, err := client.New(client.Dialer(func(context.Context) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			if _, err := http.ReadRequest(bufio.NewReader(theirs)); err != nil {
				return
			}
			// The lease lapses once, though two events say so. Then the stream ends.
			fmt.Fprint(theirs, "HTTP/1.1 200 OK\r\n\r\n")
			for _, self := range []bool{true, false, false, true} {
				_ = json.NewEncoder(theirs).Encode(api.Event{Type: api.EventLeader, Leader: &api.Leader{Self: self}})
			}
		}()
		return ours, nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	defer agent.Close()
	if lapses, err := countLapses(t.Context(), agent, time.Minute); lapses != 1 || err == nil {
		t.Errorf("got %d lapses and the error %v, want 1 and an error", lapses, err)
	}
}

func TestRenamedDraftDoesNotFailAReading(t *testing.T) {
	dir := t.TempDir()
	roster, draft := filepath.Join(dir, "roster"), filepath.Join(dir, "roster.new")
	if err := errors.Join(os.WriteFile(roster, nil, 0o600), os.WriteFile(draft, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	entries, err := os.ReadDir(dir)
	if err := errors.Join(err, os.Rename(draft, roster)); err != nil {
		t.Fatal(err)
	}
	if files, err := stillThere(entries); len(files) != 1 || err != nil {
		t.Errorf("got %d files and the error %v, want the roster alone", len(files), err)
	}
}
