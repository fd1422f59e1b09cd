package detector

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/detector/internal/outbox"
	"github.com/muster/muster/detector/internal/probe"
	"github.com/muster/muster/detector/internal/wire"
	"github.com/muster/muster/internal/alarm"
)

// These tests play the other members by hand, to deliver what a network rarely
// does. Whole clusters are tested in testnet/detect.

type rig struct {
	t   *testing.T
	d   *Detector
	now time.Time
	// answering members echo every ping. pings holds the last one sent to each,
	// and pinged where it went.
	answering map[uint64]bool
	boots     map[uint64]uint64
	pings     map[uint64]*wire.Ping
	pinged    map[uint64]Peer
	dials     []Dial
	verdicts  []*wire.Verdict
	reports   []*wire.Report
	// asks holds the last request sent to each witness.
	asks    map[uint64]*wire.Ask
	changes []Member
}

// newRig makes member 1, in a ring of five. Its neighbours are 2 and 5.
func newRig(t *testing.T) *rig {
	r := &rig{t: t, now: time.Unix(1000, 0), answering: map[uint64]bool{}, boots: map[uint64]uint64{}, pings: map[uint64]*wire.Ping{}, pinged: map[uint64]Peer{}, asks: map[uint64]*wire.Ask{}}
	r.d = New(Config{ID: 1, Boot: 1, Profile: Profile{Name: "self", Addr: addrOf(1)}, FailAfter: 1500 * time.Millisecond, StallAfter: 10 * time.Second}, r.now)
	for id := uint64(2); id <= 5; id++ {
		r.answering[id], r.boots[id] = true, 1
		r.d.Sight(r.now, r.peer(id))
	}
	r.run(time.Second)
	r.changes = nil
	return r
}

func (r *rig) peer(id uint64) Peer { return Peer{ID: id, Boot: r.boots[id], Addr: addrOf(id)} }

func (r *rig) info(id uint64) *wire.MemberInfo {
	return &wire.MemberInfo{Boot: r.boots[id], Version: 1, Name: string(rune('a' + id)), Addr: addrOf(id).String()}
}

func (r *rig) from(id uint64, msg *wire.Message) {
	r.d.Receive(r.now, r.peer(id), outbox.Encode(msg), false)
}

func (r *rig) echo(id uint64, p *wire.Ping) {
	r.from(id, &wire.Message{Kind: &wire.Message_Echo{Echo: &wire.Echo{Nonce: p.GetNonce(), Sent: p.GetSent(), Info: r.info(id)}}})
}

// accuse delivers a verdict from member 2.
func (r *rig) accuse(subject, boot uint64, cause Cause) {
	v := &wire.Verdict{Subject: subject, Boot: boot, Cause: wire.Cause(cause)}
	r.from(2, &wire.Message{Kind: &wire.Message_Notice{Notice: &wire.Notice{Id: 1, Verdicts: []*wire.Verdict{v}}}})
}

func (r *rig) run(span time.Duration) {
	for end := r.now.Add(span); ; {
		fx := r.d.Effects(r.now)
		r.changes, r.dials = append(r.changes, fx.Changes...), append(r.dials, fx.Dials...)
		for _, m := range fx.Messages {
			var msg wire.Message
			if err := proto.Unmarshal(m.Body, &msg); err != nil {
				r.t.Fatal(err)
			}
			r.verdicts = append(r.verdicts, msg.GetNotice().GetVerdicts()...)
			if report := msg.GetReport(); report != nil {
				r.reports = append(r.reports, report)
			}
			if ask := msg.GetAsk(); ask != nil {
				r.asks[m.To.ID] = ask
			}
			if p := msg.GetPing(); p != nil {
				r.pinged[m.To.ID] = m.To
				if r.pings[m.To.ID] = p; r.answering[m.To.ID] {
					r.echo(m.To.ID, p)
				}
			}
		}
		if len(fx.Messages) > 0 {
			continue
		}
		if !r.now.Before(end) {
			return
		}
		if !r.d.Deadline().After(r.now) {
			r.t.Fatalf("the deadline %v is not after %v, so the caller would spin", r.d.Deadline(), r.now)
		}
		r.now = alarm.Earliest(end, r.d.Deadline())
	}
}

func (r *rig) want(id uint64, status Status) {
	r.t.Helper()
	if got := exportMember(r.d.members.Get(id).Member); got.Status != status {
		r.t.Fatalf("member %d has status %d (cause %d), want %d", id, got.Status, got.Cause, status)
	}
}

func (r *rig) lastDial(id uint64) uint64 {
	r.t.Helper()
	for _, dial := range slices.Backward(r.dials) {
		if dial.To.ID == id {
			return dial.Link
		}
	}
	r.t.Fatalf("member %d was never dialled", id)
	return 0
}

func TestAVerdictOnAMemberThatAnswersChangesNothing(t *testing.T) {
	r := newRig(t)
	r.accuse(3, 1, Crashed)
	r.accuse(4, 1, Unreachable)
	r.run(20 * time.Second)
	if len(r.changes) > 0 {
		t.Errorf("verdicts alone changed %+v", r.changes)
	}
}

func TestAVerdictOnAnEarlierBootIsNotEvenChecked(t *testing.T) {
	r := newRig(t)
	r.boots[3] = 2
	r.d.Sight(r.now, r.peer(3))
	r.run(time.Second)
	r.answering[3] = false
	r.accuse(3, 1, Unreachable)
	r.accuse(3, 1, Stopped)
	r.run(time.Second)
	r.want(3, Alive)
}

func TestOnlyTheEchoOfANewNonceRevives(t *testing.T) {
	r := newRig(t)
	r.answering[3] = false
	r.accuse(3, 1, Unreachable)
	r.run(100 * time.Millisecond)
	queued := r.pings[3]
	r.run(time.Second)
	r.want(3, Failed)

	r.echo(3, queued)
	r.from(3, &wire.Message{Kind: &wire.Message_Beat{Beat: &wire.Beat{Seq: 99}}})
	r.run(time.Second)
	r.want(3, Failed)

	r.echo(3, r.pings[3])
	r.want(3, Alive)
}

func TestAnEchoOutranksARefusal(t *testing.T) {
	r := newRig(t)
	r.answering[3] = false
	r.accuse(3, 1, Crashed)
	r.run(0)
	r.d.Linked(r.now, r.lastDial(3), Refused)
	r.run(probe.CrashWait - time.Millisecond)
	r.echo(3, r.pings[3])
	r.run(time.Second)
	r.want(3, Alive)
}

func TestADialThatADyingProcessAcceptedIsMadeAgainAtOnce(t *testing.T) {
	r := newRig(t)
	link := r.lastDial(2)
	r.d.Linked(r.now, link, Answered)
	r.answering[2] = false
	r.d.Linked(r.now, link, LinkClosed)
	r.run(0)
	accepted := r.lastDial(2)
	r.d.Linked(r.now, accepted, Accepted)
	r.d.Linked(r.now, accepted, LinkClosed)
	r.run(0)
	r.d.Linked(r.now, r.lastDial(2), Refused)
	r.run(0)
	if len(r.verdicts) == 0 || Cause(r.verdicts[0].GetCause()) != Crashed {
		t.Fatalf("announced %v, want a crash with no wait for witnesses", r.verdicts)
	}
	r.run(probe.CrashWait)
	r.want(2, Failed)
}

func TestAPauseOfItsOwnRestartsEveryDeadline(t *testing.T) {
	r := newRig(t)
	r.answering[3] = false
	r.accuse(3, 1, Unreachable)
	r.run(300 * time.Millisecond)
	r.now = r.now.Add(time.Minute)
	r.run(300 * time.Millisecond)
	r.want(3, Suspect)
	r.run(100 * time.Millisecond)
	r.want(3, Failed)
}

func TestACloneDoesNotMoveAMemberThatStillAnswers(t *testing.T) {
	r := newRig(t)
	clone := Peer{ID: 3, Boot: 2, Addr: addrOf(99)}
	r.answering[3] = false
	r.d.Sight(r.now, clone)
	r.run(0)
	info := &wire.MemberInfo{Boot: 2, Version: 1, Name: "d", Addr: clone.Addr.String()}
	r.d.Receive(r.now, clone, outbox.Encode(&wire.Message{Kind: &wire.Message_Echo{Echo: &wire.Echo{Nonce: r.pings[3].GetNonce(), Info: info}}}), false)
	r.answering[3] = true
	r.run(time.Second)
	if got := Peer(r.d.members.Get(3).Peer()); got != r.peer(3) {
		t.Errorf("the member is now %+v", got)
	}
}

// A member with the key may run a later version, or have a bug.
func FuzzReceive(f *testing.F) {
	for _, msg := range []*wire.Message{
		{Kind: &wire.Message_Ask{Ask: &wire.Ask{Subject: 3, Dial: true}}},
		{Kind: &wire.Message_Report{Report: &wire.Report{Subject: 3, Finding: 77, Via: 9}}},
		{Kind: &wire.Message_Notice{Notice: &wire.Notice{Verdicts: []*wire.Verdict{{Subject: 3, Boot: 9, Cause: 42}, {Subject: 1}}}}},
		{Kind: &wire.Message_View{View: &wire.View{Live: []*wire.Ref{{Id: 0, Addr: "127.0.0.1:1"}, {Id: 1, Boot: 7}}}}},
	} {
		f.Add(outbox.Encode(msg))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		r := newRig(t)
		r.d.Receive(r.now, r.peer(2), body, false)
		r.run(2 * time.Second)
		for _, m := range r.changes {
			if m.Status == Failed {
				t.Errorf("member %d answers and was failed", m.ID)
			}
		}
	})
}

// SWIM keeps declaring dead a member that few can reach, and the witnesses drawn
// may all be among the rest.
func TestAHintIsNotShownUntilEveryoneCouldVouch(t *testing.T) {
	r := newRig(t)
	r.answering[3] = false
	r.d.Doubt(r.now, r.peer(3))
	report := func(by uint64, found Finding) {
		r.from(by, &wire.Message{Kind: &wire.Message_Report{Report: &wire.Report{
			Nonce: r.pings[3].GetNonce(), Subject: 3, Finding: wire.Finding(found), Info: r.info(3),
		}}})
	}
	for end := r.now.Add(2 * time.Second); len(r.verdicts) == 0; r.run(10 * time.Millisecond) {
		if report(2, NoAnswer); r.now.After(end) {
			t.Fatal("it never told the others")
		}
	}
	report(4, Answered)
	r.run(time.Second)
	if len(r.changes) > 0 {
		t.Errorf("the hint changed %+v", r.changes)
	}
}
