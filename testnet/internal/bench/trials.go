package bench

import (
	"context"
	"strings"

	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/procnet"
)

var (
	listers    = []string{muster, serf, tuned}
	idlers     = []string{muster, baseline, serf, tuned}
	detectors  = []string{muster, serf, tuned, consul}
	electors   = []string{muster, etcd}
	successors = []string{muster, consul, etcd}
	floaters   = []string{muster, keepalived, tunedKeepalived}
	resolvers  = []string{muster, consul, cachingConsul}
)

// A trial is one experiment. It gets a fresh cluster of each system, and fills
// one or more rows.
type trial struct {
	name    string
	size    int
	systems []string
	run     func(context.Context, *job) error
	// runs is the default count, and runsOf that of the peers which take seconds over each.
	runs   int
	runsOf runsOf
	// profile is muster's --profile, unless empty. The rows' titles begin with it.
	profile string
	// resizable is true when Options.Size may replace size.
	resizable bool
	// namespaces is true when loopback cannot make the fault.
	namespaces bool
	// bridge is true when the hosts share an Ethernet segment. It implies namespaces.
	bridge bool
	stage  stage
	flags  func(*procnet.Host) []string
	// services, unless nil, gives each member's. The trial then needs nginx, and gets a host for a visitor.
	services func(member int) []cluster.Service
	// dns is true when the members serve DNS.
	dns bool
	// loopback is true when this program must itself reach the members' ports.
	loopback bool
	// cold is true when the trial starts the members itself.
	cold bool
	// onRequest keeps a long trial out of a run that does not name it.
	onRequest bool
	// fullName is true when the first part of the name is another trial's, and must not select this one.
	fullName bool
	// store is true when the trial needs the load generator, which gets a host of its own.
	store bool
}

type runsOf map[string]int

// A stage says what a trial shares the machine with.
type stage int

const (
	// beside runs next to the stock Serf clusters, which mostly wait.
	beside stage = iota
	// alone is for results in milliseconds.
	alone
	// musterAlone is alone for muster, whose 32 members need both cores for a moment,
	// and beside for the peers, which take seconds.
	musterAlone
	// calibrating comes first, since tuned Serf's speed follows from it.
	calibrating
	// quiet is for the fast profile and the floating address, which need processors to spare.
	// Each system has one small cluster at a time.
	quiet
	// quietAndLong starts with the quiet stage, and waits for no other trial.
	quietAndLong
	// rounds is alone, for rates. The systems take turns, and each run gets a fresh cluster.
	rounds
	// last loads the machine on purpose.
	last
)

// trials is in the order of the rows.
var trials = []trial{
	{name: "kill-5", size: 5, systems: detectors, run: detectKill, runs: 20, runsOf: runsOf{serf: 15, consul: 8}, stage: musterAlone},
	{name: "kill-32", size: 32, systems: detectors, run: detectKill, runs: 30, runsOf: runsOf{serf: 15, consul: 8}, stage: musterAlone},
	{name: "silent-5", size: 5, systems: detectors, run: detectSilence, runs: 20, runsOf: runsOf{serf: 15, consul: 8}, namespaces: true},
	{name: "silent-32", size: 32, systems: detectors, run: detectSilence, runs: 20, runsOf: runsOf{serf: 15, consul: 8}, namespaces: true, stage: musterAlone},
	{name: "silent-bridge", size: 32, systems: []string{muster, serf}, run: detectSilence, runs: 15, runsOf: runsOf{serf: 12}, bridge: true, stage: musterAlone},
	{name: "starved", size: 32, systems: []string{muster, serf}, run: detectWhileStarved, runs: 15, runsOf: runsOf{serf: 8}, namespaces: true, stage: musterAlone, resizable: true},
	{name: "partition", size: 32, systems: listers, run: partitionAndHeal, runs: 5, runsOf: runsOf{serf: 3}, namespaces: true, stage: musterAlone},
	{name: "failover-kill", size: 5, systems: successors, run: failOverAfterKill, runs: 20, runsOf: runsOf{consul: 8}},
	{name: "failover-cut", size: 5, systems: successors, run: failOverAfterCut, runs: 10, runsOf: runsOf{consul: 8}, namespaces: true},
	{name: "handover", size: 5, systems: []string{muster}, run: handOver, runs: 10, stage: alone},
	{name: "check", size: 5, systems: []string{muster}, run: failCheck, runs: 5, flags: checkFlags},
	{name: "replace", size: 9, systems: []string{muster}, run: loseVoters},
	{name: "restart", size: 9, systems: []string{muster}, run: restartAll, runs: 3, stage: alone},
	{name: "start", size: 5, systems: electors, run: startTogether, runs: 5, stage: alone},
	{name: "crowd-100", size: 100, systems: []string{muster, serf}, run: gatherCrowd, runs: 1, namespaces: true, stage: alone, cold: true, resizable: true, onRequest: true},
	{name: "crowd-150", size: 150, systems: []string{muster, serf}, run: gatherCrowd, runs: 1, namespaces: true, stage: alone, cold: true, resizable: true, onRequest: true},
	{name: "cli", size: 5, systems: []string{muster, serf}, run: listMembers, runs: 100, stage: alone},
	{name: "grpc", size: 5, systems: []string{muster}, run: followCalls, runs: 10, stage: alone},
	{name: "lock-kill", size: 5, systems: electors, run: lockKill, runs: 10, namespaces: true, stage: alone},
	{name: "lock-cut", size: 5, systems: electors, run: lockCut, runs: 10, namespaces: true, stage: alone},
	{name: "lock-faults", size: 5, systems: electors, run: lockFaults, runs: 100, namespaces: true},
	{name: "lock-keep", size: 5, systems: electors, run: lockKeep, runs: 10, namespaces: true},
	{name: "lock-many", size: 32, systems: []string{muster}, run: lockMany, stage: alone},
	{name: "freeze-one", size: 5, systems: listers, run: freeze(1), runs: 3},
	{name: "freeze-quarter", size: 32, systems: listers, run: freeze(8), runs: 2},
	{name: "outage-5", size: 5, systems: listers, run: surviveOutage, runs: 10, runsOf: runsOf{serf: 5}, namespaces: true},
	{name: "outage-32", size: 32, systems: []string{muster, serf}, run: surviveOutage, runs: 10, runsOf: runsOf{serf: 5}, namespaces: true, stage: musterAlone},
	{name: "loss", size: 32, systems: listers, run: loseEverywhere, namespaces: true},
	{name: "inbound-loss", size: 32, systems: listers, run: loseInbound, namespaces: true},
	{name: "busy", size: 32, systems: listers, run: keepCoresBusy, stage: last},
	{name: "fast-silent", size: 5, systems: []string{muster, serf}, run: detectSilence, runs: 20, runsOf: runsOf{serf: 12}, profile: "fast", namespaces: true, stage: quiet, resizable: true},
	{name: "fast-failover-kill", size: 5, systems: electors, run: failOverAfterKill, runs: 20, profile: "fast", stage: quiet},
	{name: "fast-failover-cut", size: 5, systems: electors, run: failOverAfterCut, runs: 10, profile: "fast", namespaces: true, stage: quiet},
	{name: "fast-locks", size: 5, systems: []string{muster}, run: killLeadersUnderLocks, runs: 100, profile: "fast", stage: quietAndLong, onRequest: true},
	{name: "fast-idle", size: 5, systems: []string{muster}, run: stayCalm("idle", noLoad), profile: "fast", stage: quietAndLong, resizable: true, onRequest: true},
	{name: "fast-busy", size: 5, systems: []string{muster}, run: stayCalm("all cores busy", occupyCores), profile: "fast", stage: last, resizable: true, onRequest: true},
	{name: "service-kill", size: 32, systems: []string{muster, consul}, run: detectDeadService, runs: 15, services: offerWeb, namespaces: true, stage: alone, cold: true},
	vipTrial("vip-kill", "", quiet, (*floating).killService),
	vipTrial("vip-cut", "", quietAndLong, (*floating).cutHolder, (*floating).cutLeadingHolder),
	vipTrial("vip-cut-fast", "fast", quiet, (*floating).cutHolder, (*floating).cutLeadingHolder),
	vipTrial("vip-stop", "", quietAndLong, (*floating).drainHolder, (*floating).stopHolder),
	{name: "dns", size: catalogueMembers, systems: resolvers, run: serveDNS, runs: 10, services: offerCatalogue, dns: true, namespaces: true, stage: alone, cold: true},
	{name: "store", size: storeVoters, systems: successors, run: raceStores, runs: 3, store: true, namespaces: true, stage: rounds},
	{name: "store-full", size: 5, systems: []string{muster}, run: strainStore, runs: 5, store: true, namespaces: true, stage: alone, fullName: true},
	{name: "flood", size: 5, systems: []string{muster}, run: flood, loopback: true, stage: alone},
	{name: "churn", size: 6, systems: []string{muster}, run: churn, loopback: true, onRequest: true},
	{name: "idle-5", size: 5, systems: idlers, run: idle, namespaces: true, stage: calibrating},
	{name: "idle-32", size: 32, systems: idlers, run: idle, namespaces: true, stage: calibrating},
}

func vipTrial(name, profile string, s stage, moves ...func(*floating, context.Context) error) trial {
	return trial{
		name: name, size: 3, systems: floaters, run: onFloatingAddr(moves...), runs: 10, profile: profile,
		services: offerWeb, bridge: true, stage: s, cold: true,
	}
}

// Trials lists the names that Options.Only takes.
func Trials() []string {
	var names []string
	for _, t := range trials {
		names = append(names, t.name)
	}
	return names
}

// matches lets "kill" stand for kill-5 and kill-32.
func (t trial) matches(word string) bool {
	return t.name == word || !t.fullName && strings.HasPrefix(t.name, word+"-")
}
