package agent

import (
	"context"
	"net/netip"
	"time"

	"github.com/muster/muster/agent/internal/backend"
	"github.com/muster/muster/agent/internal/consul"
	"github.com/muster/muster/agent/internal/detection"
	"github.com/muster/muster/agent/internal/dns"
	"github.com/muster/muster/agent/internal/election"
	"github.com/muster/muster/agent/internal/handoff"
	"github.com/muster/muster/agent/internal/history"
	"github.com/muster/muster/agent/internal/httpapi"
	"github.com/muster/muster/agent/internal/kvstore"
	"github.com/muster/muster/agent/internal/mailbox"
	"github.com/muster/muster/agent/internal/readiness"
	"github.com/muster/muster/agent/internal/roster"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/detector"
	"github.com/muster/muster/gossip"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/leader"
)

// wire builds the parts of one boot, and is the only code that knows them all.
// Each part is given what it needs and nothing else. These are the main flows:
//
//	                     readiness
//	                         v
//	gossip <-- packets --> detection --------+
//	  ^                members | ^ seats     +--> view --> API, handlers,
//	  |                        v |           |             directory file, roster
//	  +------- packets --> election ---------+
//	                         v
//	                       disk
//
// The services have a third loop, spread, between their checks, gossip and the view. The
// store runs on the election's loop. DNS and Consul's API are further listeners.
//
// To add a feature, build its part here from the view or from a sibling, add its
// Run to parts, and pass it to the backend if it has routes.
func wire(ctx context.Context, s settings, r resources, last *move) (*agent, error) {
	clock, log := r.host.Clock, s.Logger

	// Who this member is, and where.
	stored, err := r.host.Disk.Load()
	if err != nil {
		return nil, err
	}
	store, err := newStorage(s, r.host.Disk, stored)
	if err != nil {
		return nil, err
	}
	chooser := advertiser{settings: s, host: r.host, remembered: roster.Addrs(stored[rosterKey])}
	var at advertised
	firstBoot := store.identity.Boot
	if last != nil {
		at, firstBoot = last.to, last.firstBoot
	} else if at, err = chooser.choose(ctx); err != nil {
		return nil, err
	}
	self := newSelf(s, store.identity, at.addr, r.host.Machine)

	// The ways into the two loops. Each hand-off wakes the loop that reads it.
	toDetection, toElection := mailbox.New(clock), mailbox.New(clock)
	ready, cluster := handoff.NewReadiness(toDetection.Wake), handoff.NewCluster(toDetection.Wake)
	members := handoff.NewMembers(toElection.Wake)

	keeper, err := openReadiness(s, last, ready.Put)
	if err != nil {
		return nil, err
	}
	self.Reason, self.Message = ready.Latest()
	services, err := openServices(s, r.host, at.addr.Addr(), store, stored[servicesKey])
	if err != nil {
		return nil, err
	}
	self.ServicesVersion = services.firstVersion()

	// The view, and the parts that pass it on or report to it.
	past := history.File{Log: history.New(), Owner: self.ID, Write: store.saveHistory, DiskFaulty: store.disk.Faulty, Logger: log}
	past.Restore(stored[historyKey])
	views := view.ResumePublisher(self, past.Log, clock, log)
	address := newAddressWatch(chooser, at, r.source, &views.Problems, &diskTrial{write: store.rewriteIdentity, faulty: store.disk.Faulty})
	handlers, err := newHandlers(s, views)
	if err != nil {
		return nil, err
	}
	directoryFile, err := openDirectoryFile(s, views, clock)
	if err != nil {
		return nil, err
	}
	rosterFile := roster.New(views, store.saveRoster, store.disk.WriteTakes)
	remembered, err := rosterFile.Restore(clock.Now(), stored[rosterKey])
	if err != nil {
		return nil, store.unusable(err)
	}
	members.Put(append(remembered, self), nil, false)

	// A first start fails if it cannot save, for whoever started it to see. Nobody
	// watches a move, and an exit would lose the holds and the tags.
	saveIdentity := func(context.Context) error { return store.claim() }
	if last != nil {
		saveIdentity = store.claimUntilSaved
	}

	// The two loops.
	detectionLoop := detection.New(detection.Config{
		Detector:   detector.Config{ID: self.ID, Boot: self.Boot, Profile: self.Profile, FailAfter: s.FailAfter, StallAfter: s.StallAfter, Seed: randomSeed()},
		Remembered: remembered, Clock: clock, SaveIdentity: saveIdentity,
		Mailbox: toDetection, Readiness: ready, Cluster: cluster,
		View: views, Members: members, SaveRoster: rosterFile.Changed,
	})
	keys := kvstore.New(self.ID, randomUint64(), s.timings.Lease, toElection)
	electionLoop, err := election.New(election.Config{
		Machine: leader.Config{ID: self.ID, Name: self.Name, Expect: s.Expect, Lease: s.Lease, FirstBoot: firstBoot, Seed: randomUint64(), Store: keys.Service()},
		Clock:   clock, Log: log,
		Mailbox: toElection, Members: members, DetectorHung: detectionLoop.Hung, CannotSave: store.disk.Faulty,
		View: views, Cluster: cluster, Save: store.saveLeader, OnLease: r.host.OnLease,
	}, keysUnder(leaderPrefix, stored))
	if err != nil {
		return nil, store.unusable(err)
	}

	spreading := services.spreadTo(views, detectionLoop.SetServicesVersion)

	// The network. It delivers to the loops, and they get it when they start.
	node, err := gossip.New(r.port, gossip.Config{
		Self: gossip.Peer{ID: self.ID, Boot: self.Boot, Addr: self.Addr}, Name: self.Name, Label: s.Cluster, Keys: s.Keys, Tags: s.Tags,
		Join: s.Join, Cluster: views.Load().State.Cluster, FailAfter: s.FailAfter, Logger: log,
		Owner: owner{
			packetRouter{detectionLoop, electionLoop, spreading}, detectionLoop, memberLookup{views},
			newUserMessages(handlers, detectionLoop.PublishEvent, log), cluster, store,
		},
	})
	if err != nil {
		return nil, err
	}

	// What operators and programs can ask for.
	tags := newTagger(s, node, detectionLoop.SetTags)
	reloads := &reloader{requests: s.Reloads, tags: tags, runner: handlers, registry: services.Registry, log: log, handlers: s.handlers, services: s.services}
	stop := newShutdown(s, handlers, electionLoop, detectionLoop, node)
	routes := backend.New(backend.Config{
		Label: s.Cluster, Profile: s.Profile, Trial: s.trial, Clock: clock,
		View: views, Gossip: node, Detection: detectionLoop, Election: electionLoop, Services: services.Registry, Spread: spreading, Store: keys,
		ChangeTags: tags.change, Exit: stop.requestExit, DiskProblem: store.disk.Problem, DroppedLogLines: s.logQueue.Dropped,
	})

	parts := []func(context.Context) error{
		node.Run,
		func(ctx context.Context) error { return detectionLoop.Run(ctx, node) },
		func(ctx context.Context) error { return electionLoop.Run(ctx, node) },
		func(ctx context.Context) error { return spreading.Run(ctx, node) },
		services.Run,
		keys.Run,
		rosterFile.Run,
		func(ctx context.Context) error {
			return past.Run(ctx, func() {
				why := context.Cause(ctx)
				views.RecordStop(host.TimeOfDay(clock), store.noteStop(why), why)
			})
		},
		history.Problems{
			Log: past.Log, Member: self.Name, TimeOfDay: func() time.Time { return host.TimeOfDay(clock) },
			List: func() []api.Problem { return backend.OwnProblems(views, node, store.disk.Problem()) },
		}.Run,
		keeper.Run,
		func(ctx context.Context) error {
			return store.disk.Watch(ctx, log, keeper.SetFault, store.rewriteIdentity)
		},
		func(ctx context.Context) error { return httpapi.Serve(ctx, r.host.API, routes, keys, log, keeper) },
		func(ctx context.Context) error { return servePublic(ctx, s, r.public, routes, keeper) },
		func(ctx context.Context) error {
			return serveDNS(ctx, s, r.dns, dns.Config{View: views, Clock: clock, Joined: node.Joined, FollowLocks: routes.FollowLocks})
		},
		func(ctx context.Context) error {
			return serveConsul(ctx, s, r.consul, consul.Config{Clock: clock, View: views, Store: keys, Services: services.Registry, Flush: spreading.Flush})
		},
		directoryFile.run,
		reloads.run,
		address.run,
		reachWatch{addr: at.addr, assigned: r.host.Interfaces.Assigned, received: detectionLoop.Received, problems: &views.Problems, log: log}.run,
	}
	if s.trial {
		log.Info("this is a trial: one member on loopback that stores nothing; see \"muster agent --help\" to form a cluster")
	}
	log.Info("agent started", "name", self.Name, "addr", self.Addr, "addr_because", at.why, "socket", s.Socket, "data_dir", s.DataDir)
	return &agent{log: log, parts: parts, handlers: handlers, shutdown: stop, address: address, firstBoot: firstBoot, tags: tags, reloads: reloads, readiness: keeper}, nil
}

// openReadiness brings back a kept hold, and after a move its readiness leases. A trial
// has no data directory, and a simulated host must not touch the real one.
func openReadiness(s settings, last *move, onChange func(reason, message string)) (k *readiness.Keeper, err error) {
	if s.trial || s.host != nil {
		k = readiness.New(s.Check, onChange)
	} else if k, err = readiness.Open(s.DataDir, s.Check, onChange); err != nil {
		return nil, err
	}
	if last != nil {
		k.Inherit(last.readiness)
	}
	return k, nil
}

func newSelf(s settings, id identity, addr netip.AddrPort, machine string) detector.Member {
	return detector.Member{ID: id.ID, Boot: id.Boot, Status: detector.Alive, Profile: detector.Profile{
		Name: id.Name, Addr: addr, Tags: s.Tags, Zone: s.Zone, Machine: machine, Priority: s.priority, NoVote: s.NoVote,
		HTTPAddr: advertisedHTTP(s, addr), Timings: s.timings, Release: statedVersion(s.Version),
	}}
}
