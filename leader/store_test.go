package leader

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/kv"
	"github.com/muster/muster/internal/kv/linear"
	"github.com/muster/muster/internal/statemachine"
	"github.com/muster/muster/leader/internal/wire"
)

func envelopeIn(body []byte) *wire.Envelope {
	env := &wire.Envelope{}
	if proto.Unmarshal(body, env) == nil && env.GetRelay() != nil {
		return envelopeIn(env.GetRelay().Envelope)
	}
	return env
}

func (n *node) marked() bool { return n.disk[statemachine.MarkKey] != nil }

// downgrade restarts a node as one that, like the first release, knows nothing of the store.
func (n *node) downgrade() {
	n.storeless = true
	n.restart()
}

func TestTheStoreIsLinearizableUnderRandomFaults(t *testing.T) {
	for seed := *seedFlag; seed < *seedFlag+*seedsFlag; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := newSim(t, uint64(seed))
			s.needsStore = true
			s.populate()
			for range 2 {
				p := s.program(s.anyNode(), "job")
				p.ttl, p.careless = 3500*ms, true
				p.run()
			}
			h := s.startStoreClients(8)
			s.faults(6 + s.rand.IntN(14))
			s.calm()
			s.run(2 * sec)
			if err := h.verdict(s); err != nil {
				s.fatalf("%v", err)
			}
			// The first write is rightly refused while a voter's disk still hangs.
			s.run(longestHang)
			if !s.until(90*sec, s.tidy) {
				s.require(s.quorumWiped(), "upkeep did not finish")
				return
			}
			l := s.leader()
			// A voter that was wiped, and has no spare, keeps the store from being switched on.
			_, err := l.write(put("last", "1"))
			s.require(err == nil || codeOf(err) == kv.NotSwitched && len(s.wiped) > 0, "the last write: %v", err)
			s.require(err != nil || string(s.anyNode().get("last").Value) == "1", "the last read did not find the last write")
			s.await(20*sec, "every voter to have the leader's store", func() bool {
				return !slices.ContainsFunc(l.seated(false), func(n *node) bool { return !maps.EqualFunc(n.records(), l.records(), bytes.Equal) })
			})
			done := 0
			for _, op := range h.ops {
				if op.Outcome == linear.Done {
					done++
				}
			}
			t.Logf("%d calls, of which %d were done", len(h.ops), done)
		})
	}
}

func TestAWriteIsAppliedOnceThoughItsLeaderDiesBeforeItAnswers(t *testing.T) {
	s := cluster(t, 4, 3)
	asker, old := s.spares()[0], s.leader()
	first := asker.mustWrite(put("primary", "a"))
	s.drop = func(from, _ *node, body []byte) bool { return from == old && envelopeIn(body).GetStore() != nil }
	w := put("primary", "b")
	w.IfRevision = &first
	var result *kv.Result
	asker.startWrite(w, func(r kv.Result, err error) {
		s.require(err == nil, "the winner was told: %v", err)
		result = &r
	})
	s.run(50 * ms)
	other := s.followers()[0]
	s.require(result == nil && string(old.get("primary").Value) == "b", "the write is not half done")
	old.mustWrite(put("primary", "c"))
	old.crash()
	s.await(5*sec, "the answer", func() bool { return result != nil })
	s.require(result.Revision == first+1 && string(other.get("primary").Value) == "c", "revision %d after %d, and the value %q", result.Revision, first, other.get("primary").Value)
}

func TestAWriteWithNoAnswerIsUnknownAndOneNeverSentIsRefused(t *testing.T) {
	s := cluster(t, 4, 3)
	asker := s.spares()[0]
	asker.mustWrite(put("k", "1"))
	s.drop = func(_, to *node, body []byte) bool { return to == asker && envelopeIn(body).GetStore() != nil }
	asker.refusesWrite(put("k", "2"), kv.OutcomeUnknown, "may or may not")
	s.split(asker)
	s.run(3 * sec)
	asker.refusesWrite(put("k", "3"), kv.NoLeader, "nothing was written")
	s.drop = nil
	s.heal()
	s.require(string(asker.get("k").Value) == "2", "the value is %q", asker.get("k").Value)
}

// Its clock all but stands still, so it takes its lease for valid long after another leads.
func TestAFormerLeaderGivesNoStaleAnswerWhateverItsClockDoes(t *testing.T) {
	s := cluster(t, 3, 3)
	old := s.leader()
	old.mustWrite(put("k", "old"))
	s.expectViolation = true
	old.kernel.SetDrift(-0.99)
	s.split(old)
	others := except(s.nodes, old)
	s.await(5*sec, "another leader", func() bool { return slices.ContainsFunc(others, (*node).leads) })
	others[0].mustWrite(put("k", "new"))
	s.require(old.leads(), "the old leader has noticed, so this proves nothing")
	found, err := old.read(kv.NewMirror(kv.OneKey("k")), kv.Confirmed)
	s.require(err != nil, "it answered %v", found)
}

// Raft ends a round only when a follower answers it, and a sole voter has no followers.
func TestReadsGoOnWhenTheVotersShrinkToOneDuringARound(t *testing.T) {
	s := cluster(t, 3, 3)
	l := s.leader()
	l.mustWrite(put("k", "1"))
	s.drop = func(_, _ *node, body []byte) bool { return raftIn(body).GetType() == pb.MsgHeartbeatResp }
	s.ask(l, Request{Op: OpPolicy, Policy: PolicyChange{Voters: new(1)}})
	s.require(string(l.get("k").Value) == "1", "the read that was waiting got another value")
	s.require(len(s.voters()) == 1 && l.leads(), "the voters are %v, so this proves nothing", s.voters())
	s.require(string(l.get("k").Value) == "1", "the next read got another value")
}

func TestAFormerHolderCannotWriteWithItsToken(t *testing.T) {
	s := cluster(t, 3, 3)
	n := s.followers()[0]
	acquire := func(session string) kv.Write {
		reply := s.reply(s.lock(n, LockRequest{Op: LockAcquire, Name: "job", Session: session, TTL: 2 * sec, Wait: 4 * sec}))
		s.require(reply.Grant.State == LockHeld, "%+v", reply)
		return kv.Write{Op: kv.Put, Key: "batch", Value: []byte(session), Lock: "job", Token: reply.Grant.Token}
	}
	paused := acquire("the-first-session")
	n.mustWrite(paused)
	next := acquire("the-second-session")
	n.refusesWrite(paused, kv.Fenced, "does not hold")
	n.mustWrite(next)
	s.run(3 * sec)
	n.refusesWrite(next, kv.Fenced, "does not hold") // Though nobody has taken over.
}

func TestAWatcherMissesNoChange(t *testing.T) {
	s := cluster(t, 4, 3)
	watcher, writer := s.spares()[0], s.followers()[0]
	for _, sel := range []kv.Selection{kv.OneKey("a/x"), kv.Prefix("a/")} {
		writer.mustWrite(put("a/x", "same"))
		m := kv.NewMirror(sel)
		last, _ := watcher.read(m, kv.Confirmed)
		expect := func(what string, keys int) {
			found, err := watcher.read(m, kv.NextChange)
			s.require(err == nil && found.ChangedSince(last.Revision) && found.Len() == keys, "%s: %+v after %+v, %v", what, found, last, err)
			last = found
		}
		writer.mustWrite(kv.Write{Op: kv.Delete, Key: "a/x"})
		writer.mustWrite(put("a/x", "same"))
		expect("deleted and made again between requests", 1)

		s.after(100*ms, func() { writer.startWrite(put("b/other", "1"), func(kv.Result, error) {}) })
		s.after(300*ms, s.leader().restart)
		s.after(3*sec, func() { writer.startWrite(kv.Write{Op: kv.Delete, Key: "a/x"}, func(kv.Result, error) {}) })
		expect("deleted under the next leader", 0)
		s.awaitVoters(3)
		writer = s.followers()[0]
	}
}

// Another session can have the lock 25 s after the cut, and "consul lock" waits a second between its tries.
func TestOnAMemberThatIsCutOffAWatchAndThreeMoreReadsSoonFail(t *testing.T) {
	s := cluster(t, 3, 3)
	n, m := s.followers()[0], kv.NewMirror(kv.OneKey("lock"))
	n.mustWrite(put("lock", "held"))
	_, _ = n.read(m, kv.Confirmed)
	cut := s.now
	s.split(n)
	_, err := n.read(m, kv.NextChange)
	s.require(err != nil && strings.Contains(err.Error(), "no leader") && s.now-cut > 5*sec, "after %v: %v", s.now-cut, err)
	for range 3 {
		s.run(sec)
		_, err = n.read(m, kv.Confirmed)
	}
	s.require(err != nil && s.now-cut < 13*sec, "after %v: %v", s.now-cut, err)
}

func TestTheFirstWriteIsRefusedAndChangesNothingUntilEveryVoterCanKeepIt(t *testing.T) {
	s := cluster(t, 5, 5)
	s.replaceAfter(0)
	f := s.followers()
	f[0].downgrade()
	f[1].crash()
	s.run(2 * sec)
	s.require(f[2].mustRead(kv.Prefix("")).Len() == 0, "a read needs no switch")
	f[2].refusesWrite(put("k", "1"), kv.NotSwitched, fmt.Sprintf("upgrade %v; start or remove %v", f[0], f[1]))
	s.require(!slices.ContainsFunc(s.nodes, (*node).marked), "a refusal has marked a data directory")

	f[1].start()
	f[0].storeless = false
	f[0].restart()
	s.always(3*sec, "no data directory is marked while nobody writes", func() bool { return !slices.ContainsFunc(s.nodes, (*node).marked) })
	f[0].downgrade()
	s.awaitVoters(5)
	s.must(f[2], on(OpTransfer, f[0]))
	s.await(5*sec, "the old leader", s.agreed)
	f[2].refusesWrite(put("k", "1"), kv.NotSwitched, "the leader "+f[0].Name)

	f[0].storeless = false
	f[0].restart()
	s.awaitVoters(5)
	s.require(f[2].get("k").Revision == 0, "a refused write was applied")
	f[2].mustWrite(put("k", "1"))
	for _, n := range s.nodes {
		_, err := New(Config{ID: n.ID, Name: n.Name}, maps.Clone(n.disk), n.clock())
		s.require(n.marked() && errors.Is(err, ErrNewer), "%v could be downgraded: %v", n, err)
	}
}

func TestTheRefusalReachesAMemberWithALongerLease(t *testing.T) {
	s := cluster(t, 4, 3)
	n, old := s.spares()[0], s.followers()[0]
	n.lease = 4 * sec
	n.restart()
	old.downgrade()
	s.run(sec)
	n.refusesWrite(put("k", "1"), kv.NotSwitched, "upgrade "+old.Name)
}

func TestAnInterruptedSwitchIsFinishedByTheNextWrite(t *testing.T) {
	s := cluster(t, 3, 3)
	l, slow := s.leader(), s.followers()[0]
	slow.diskAt = s.now + 3*sec
	l.refusesWrite(put("k", "1"), kv.NotSwitched, "mend the disk of "+slow.Name)
	s.require(l.marked() && l.m.node.Log.Store() == nil, "the switch is not half done")
	s.run(3 * sec)
	l.mustWrite(put("k", "2"))
}

func TestAMemberThatCannotKeepTheStoreIsNoSpare(t *testing.T) {
	s := cluster(t, 6, 3)
	s.replaceAfter(sec)
	spares := s.spares()
	for _, n := range spares {
		n.downgrade()
	}
	l := s.leader()
	l.mustWrite(put("k", "1"))
	s.followers()[0].crash()
	s.always(6*sec, "no old member has a seat", func() bool { return len(l.state.Seats) == 3 })
	s.require(strings.Contains(l.problem("upkeep-blocked"), "or upgrade "), "the problem is %q", l.problem("upkeep-blocked"))

	spares[2].storeless = false
	spares[2].restart()
	s.awaitVoters(3)
	s.require(l.votes(spares[2]) && spares[2].marked() && maps.EqualFunc(spares[2].records(), l.records(), bytes.Equal), "the newcomer lacks the store")
}

// fill writes so many keys at once.
func (n *node) fill(keys, valueBytes int) {
	open, value := 0, strings.Repeat("x", valueBytes)
	for i := range keys {
		open++
		n.startWrite(put(fmt.Sprintf("fill/%05d", i), value), func(_ kv.Result, err error) {
			n.s.require(err == nil, "key %d: %v", i, err)
			open--
		})
		n.s.await(time.Minute, "writes", func() bool { return open < 200 && (i < keys-1 || open == 0) })
	}
}

func TestAVoterIsReplacedWhileTheStoreIsFullAndBusy(t *testing.T) {
	s := cluster(t, 4, 3)
	s.replaceAfter(sec)
	l, spare := s.leader(), s.spares()[0]
	l.fill(kv.MaxKeys, kv.MaxBytes/kv.MaxKeys-len("fill/00000"))
	l.refusesWrite(put("one-more", ""), kv.Full, "20000 keys")
	l.refusesWrite(put("fill/00000", strings.Repeat("x", 32<<10)), kv.Full, "16 MiB")

	// The newcomer is far away, loses packets and has a slow disk. The log moves on by many snapshots meanwhile.
	snapshots, largest, flood := 0, 0, true
	spare.fsync = 900 * ms
	s.latency = ms
	s.drop = func(_, to *node, body []byte) bool {
		largest = max(largest, len(body))
		return to == spare && envelopeIn(body).GetChunk() != nil && s.chance(0.1)
	}
	s.onSend = func(_ *node, msg Message) {
		if r := envelopeIn(msg.Body).GetChunkRequest(); r != nil && r.After == "" {
			snapshots++
		}
	}
	var writeOn func()
	writeOn = func() {
		if flood {
			l.startWrite(put(fmt.Sprintf("fill/%05d", s.rand.IntN(kv.MaxKeys)), "y"), func(kv.Result, error) { writeOn() })
		}
	}
	writeOn()
	writeOn()
	s.after(5*sec, func() { spare.fsync = 3 * ms })
	s.followers()[0].crash()
	token, gaps := l.state.Token, len(s.check.gaps)
	s.await(30*sec, "the newcomer's vote", func() bool { return l.votes(spare) && s.healthyVoters(3) })
	s.require(l.leads() && l.state.Token == token && len(s.check.gaps) == gaps, "the lease lapsed")
	s.require(snapshots <= 2 && largest < 1<<20, "%d snapshots were begun, and a message had %d bytes", snapshots, largest)

	flood = false
	s.run(sec)
	spare.restart()
	s.awaitVoters(3)
	s.must(l, on(OpTransfer, spare))
	s.require(maps.EqualFunc(spare.records(), l.records(), bytes.Equal), "the newcomer's store differs")
	s.require(l.mustRead(kv.Prefix("fill/")).Len() == kv.MaxKeys, "keys are missing")
	result, err := l.write(kv.Write{Op: kv.DeletePrefix, Key: "fill/1"})
	s.require(err == nil && result.Deleted == kv.MaxKeys/2, "a full store deleted %d: %v", result.Deleted, err)
}

func TestWhatASnapshotSavesDoesNotGrowWithTheStore(t *testing.T) {
	saved := func(keys int) (total int) {
		s := cluster(t, 1, 1)
		l := s.leader()
		l.fill(keys, 100)
		for i := range 3 * 256 {
			if i == 256 {
				s.beforeSave = func(_ *node, fx Effects) {
					for _, value := range fx.Save {
						total += len(value)
					}
				}
			}
			l.mustWrite(put(fmt.Sprintf("fill/%05d", i%keys), "y"))
		}
		return total
	}
	if small, large := saved(500), saved(5000); large > small*11/10 {
		t.Errorf("512 writes saved %d bytes with 500 keys, and %d with 5,000", small, large)
	}
}

func TestTheStoreOutlastsARestartOfEveryVoterAndARecovery(t *testing.T) {
	s := cluster(t, 4, 3)
	s.replaceAfter(0)
	watcher := s.spares()[0]
	for i := range 300 { // Some are in a snapshot, and some in the log behind it.
		watcher.mustWrite(put(fmt.Sprint("k", i%280), fmt.Sprint(i)))
	}
	watcher.mustWrite(kv.Write{Op: kv.DeletePrefix, Key: "k27"})
	want := versionsOf(watcher.mustRead(kv.Prefix("")))
	for _, n := range s.voters() {
		n.restart()
	}
	s.require(maps.Equal(versionsOf(watcher.mustRead(kv.Prefix(""))), want), "the store differs after a restart")

	// The last write is lost with the majority that had it.
	s.awaitVoters(3)
	survivor := s.followers()[0]
	dead := except(s.voters(), survivor)
	s.drop = func(_, to *node, body []byte) bool { return to == survivor && raftIn(body).GetType() == pb.MsgApp }
	lost := watcher.mustWrite(put("k1", "lost"))
	m := kv.NewMirror(kv.Prefix(""))
	_, _ = watcher.read(m, kv.Confirmed)
	for _, n := range dead {
		n.crash()
	}
	s.run(3 * sec)
	s.drop = nil
	recovery := on(OpRecover, dead...)
	recovery.Confirm = true
	s.must(survivor, recovery)
	found, err := watcher.read(m, kv.NextChange)
	s.require(err == nil && found.ChangedSince(lost) && maps.Equal(versionsOf(found), want), "the watcher has %v, %v", found, err)
	one := watcher.mustRead(kv.OneKey("k1"))
	s.require(one.ChangedSince(lost) && !one.ChangedSince(one.Revision), "a watcher of the one key is not told, or would spin")
	s.require(watcher.mustWrite(put("k1", "later")) > lost, "the revision fell")

	s.await(10*sec, "a second copy", func() bool { return maps.EqualFunc(watcher.records(), survivor.records(), bytes.Equal) })
	survivor.restart()
	s.require(watcher.mustRead(kv.Prefix("")).Len() == len(want), "the store differs after one more restart")
}

func session(op kv.Op, id, key string) kv.Write {
	return kv.Write{Op: op, Key: key, Session: kv.Session{ID: id}}
}

func (n *node) createSession(s kv.Session) { n.mustWrite(kv.Write{Op: kv.CreateSession, Session: s}) }

// awaitEnd returns when a session ends, by a watcher on n.
func (n *node) awaitEnd(id string) time.Duration {
	for m := kv.NewMirror(kv.OneSession(id)); n.s.now < time.Hour; {
		if found, err := n.read(m, kv.NextChange); err == nil && found.Len() == 0 {
			break
		}
	}
	return n.s.now
}

func TestASessionLastsTwiceItsTTLFromItsLastRenewalWhoeverLeads(t *testing.T) {
	const ttl = 2 * sec
	for _, killAfter := range []time.Duration{-1, 0, ttl, 2*ttl - 100*ms} {
		s := cluster(t, 4, 3)
		n := s.spares()[0]
		n.createSession(kv.Session{ID: "s", TTL: ttl})
		s.run(3 * ttl / 2)
		renewed, latest := s.now, 2*ttl+200*ms
		found, err := n.read(kv.NewMirror(kv.OneSession("s")), kv.Renew)
		s.require(err == nil && found.Len() == 1, "the renewal: %v, %v", found, err)
		if killAfter >= 0 {
			s.after(killAfter, s.leader().crash)
			latest += killAfter + 1500*ms
		}
		lasted := n.awaitEnd("s") - renewed
		s.require(lasted >= 2*ttl && lasted < latest, "with the leader killed after %v, it lasted %v", killAfter, lasted)
	}
}

// The disks are slow, so the end is a long time on its way.
func TestARenewalIsNotAnsweredWhileTheSessionsEndIsOnItsWay(t *testing.T) {
	s := cluster(t, 3, 3)
	l := s.leader()
	l.createSession(kv.Session{ID: "s", TTL: sec})
	for _, n := range s.nodes {
		n.fsync = 500 * ms
	}
	s.run(2*sec + 200*ms)
	s.require(l.mustRead(kv.OneSession("s")).Len() == 1, "it has ended already, so this proves nothing")
	found, err := l.read(kv.NewMirror(kv.OneSession("s")), kv.Renew)
	s.require(err == nil && found.Len() == 0, "the renewal was answered with %v, %v", found, err)
}

func TestTheLockDelayOutlastsAChangeOfLeader(t *testing.T) {
	s := cluster(t, 4, 3)
	n := s.spares()[0]
	n.createSession(kv.Session{ID: "first", LockDelay: 5 * sec})
	n.createSession(kv.Session{ID: "second"})
	n.mustWrite(session(kv.Acquire, "first", "leader"))
	n.refusesWrite(session(kv.Acquire, "second", "leader"), kv.Held, "")
	ended := s.now
	n.mustWrite(session(kv.DestroySession, "first", ""))
	s.after(sec, s.leader().crash)
	for _, err := n.write(session(kv.Acquire, "second", "leader")); err != nil; _, err = n.write(session(kv.Acquire, "second", "leader")) {
		s.require(codeOf(err) == kv.Held && s.now < ended+8*sec, "%v", err)
		s.run(100 * ms)
	}
	e := n.get("leader")
	s.require(s.now >= ended+5*sec && e.Session == "second" && e.LockIndex == 2, "after %v the key is %+v", s.now-ended, e)
}

func TestASessionOutlastsAQuickRestartOfItsMemberButNotALongOne(t *testing.T) {
	s := cluster(t, 4, 3)
	l, n := s.leader(), s.spares()[0]
	n.createSession(kv.Session{ID: "s", Member: n.ID, DeletesKeys: true})
	n.mustWrite(session(kv.Acquire, "s", "k"))
	for range 2 {
		n.crash()
		s.run(8 * sec)
		n.start()
		s.run(sec)
	}
	s.require(l.get("k").Session == "s", "it did not outlast a restart")
	failed := s.now
	n.crash()
	lasted := l.awaitEnd("s") - failed
	s.require(lasted >= kv.MemberGrace && lasted < kv.MemberGrace+sec && l.get("k").Revision == 0, "it lasted %v, and left %+v", lasted, l.get("k"))
}

func TestAWriteOnTheLeaderCostsOneMessageEachWayForEachVoter(t *testing.T) {
	s := cluster(t, 3, 3)
	l, appends := s.leader(), 0
	l.mustWrite(put("k", "first"))
	s.run(sec)
	s.onSend = func(_ *node, msg Message) {
		if kind := raftIn(msg.Body).GetType(); kind == pb.MsgApp || kind == pb.MsgAppResp {
			appends++
		}
	}
	for range 100 {
		l.mustWrite(put("k", "next"))
	}
	s.run(200 * ms)
	s.require(appends < 450, "100 writes took %d messages", appends) // A renewal brings a few more.
	for _, n := range s.followers() {
		s.require(n.m.node.Log.Commit() == l.m.node.Log.Commit(), "%v has not heard of the last commit", n)
	}
}

func TestAStoreThatIsIdleCostsNoTrafficAndNoWakes(t *testing.T) {
	cost := func(use bool) (sent, wakes int) {
		s := cluster(t, 4, 3)
		if use {
			s.spares()[0].mustWrite(put("k", "1"))
		}
		s.run(2 * sec)
		for _, n := range s.nodes {
			n.sent, n.wakes = 0, 0
		}
		s.run(10 * sec)
		for _, n := range s.nodes {
			sent, wakes = sent+n.sent, wakes+n.wakes
		}
		return sent, wakes
	}
	sent, wakes := cost(false)
	if usedSent, usedWakes := cost(true); usedSent > sent+4 || usedWakes > wakes+4 {
		t.Errorf("%d messages and %d wakes in 10 s, and %d and %d without a store", usedSent, usedWakes, sent, wakes)
	}
}

func TestARecoveryWithNoLogTellsWatchersAndWritersThatTheStoreIsGone(t *testing.T) {
	s := cluster(t, 5, 3)
	s.replaceAfter(0)
	survivor, writer, dead := s.spares()[0], s.spares()[1], s.voters()
	lost := writer.mustWrite(put("k", "lost"))
	for _, n := range dead {
		n.crash()
	}
	s.run(3 * sec)
	recovery := on(OpRecover, dead...)
	recovery.Confirm = true
	s.must(survivor, recovery)
	found := survivor.mustRead(kv.Prefix(""))
	if found.Len() != 0 || found.Revision <= lost {
		t.Errorf("after revision %d, a watcher has %+v", lost, found)
	}
	later := writer.mustWrite(put("k", "later"))
	s.require(later > found.Revision, "the revision went from %d to %d", found.Revision, later)
}

func TestAListEndsThoughLargeValuesKeepChanging(t *testing.T) {
	s := cluster(t, 1, 1)
	l, large := s.leader(), strings.Repeat("x", 256<<10)
	// The keys are all written again before each page.
	list := func(keys ...string) (found *kv.Copy, err error) {
		for m, pages := kv.NewMirror(kv.Prefix("")), 0; found == nil && err == nil; pages++ {
			s.require(pages < 300, "the list of %v has no end", keys)
			for _, key := range keys {
				l.mustWrite(put(key, large))
			}
			read := false
			l.input(func(_ *Machine, now time.Time) {
				l.store.Read(now, m.Next(kv.Confirmed), func(page kv.Page, _ error) { found, err, read = m.Take(page), m.Outrun(), true })
			})
			s.await(sec, "a page", func() bool { return read })
		}
		return found, err
	}
	found, err := list("a")
	s.require(err == nil && found.Len() == 1, "one key: %v, %v", found, err)
	l.mustWrite(put("b", large))
	_, err = list("a", "b")
	s.require(codeOf(err) == kv.Busy, "two keys: %v", err)
}
