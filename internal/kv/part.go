package kv

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/alarm"
	"github.com/muster/muster/internal/kv/internal/ask"
	"github.com/muster/muster/internal/kv/internal/serve"
	"github.com/muster/muster/internal/kv/internal/table"
	"github.com/muster/muster/internal/kv/internal/wire"
	"github.com/muster/muster/internal/statemachine"
)

// Part is the store on one member. It implements statemachine.Service, and all its
// methods must be called on the loop that drives that.
type Part struct {
	self   uint64
	lease  time.Duration
	client *ask.Client
	// server is nil unless this member is the leader of term, and the store is in use.
	server *serve.Server
	term   uint64
	inbox  []received
	// table is nil unless this member led at the last Step, and the store was switched on.
	table *table.Table
}

type received struct {
	from    statemachine.Route
	message *wire.Message
}

// Usage is how full the store is.
type Usage struct{ Keys, Bytes, Sessions int }

// Usage is nil unless this member leads and the store is switched on.
func (p *Part) Usage() *Usage {
	if p.table == nil {
		return nil
	}
	keys, bytes, sessions := p.table.Size()
	return &Usage{keys, bytes, sessions}
}

// New returns the part of member self. run is a random number, new at each start.
func New(self, run uint64, lease time.Duration) *Part {
	return &Part{self: self, lease: lease, client: ask.New(run, lease)}
}

// NewState returns an empty table.
func (p *Part) NewState() statemachine.State { return table.New() }

// Receive keeps a message for the next Step. One that makes no sense is dropped.
func (p *Part) Receive(from statemachine.Route, body []byte) {
	if m := (&wire.Message{}); proto.Unmarshal(body, m) == nil {
		p.inbox = append(p.inbox, received{from, m})
	}
}

// Step passes calls and answers on, and returns when it is next needed.
func (p *Part) Step(now time.Time, cluster statemachine.Cluster) time.Time {
	p.client.NoteLeader(now, cluster.Leader().ID != 0)
	log := cluster.Log()
	if log == nil || log.Term() != p.term {
		p.server = nil
	}
	for _, in := range p.inbox {
		if answers := in.message.GetAnswers(); answers != nil {
			p.client.Receive(now, answers)
		} else if calls := in.message.GetCalls(); calls != nil && log != nil {
			p.serving(log).Receive(now, in.from, calls)
		}
	}
	p.inbox, p.table = nil, nil
	if log != nil {
		p.table, _ = log.State().(*table.Table)
	}
	var next time.Time
	p.ask(now, cluster, log)
	// An answer to this member itself may let it send more.
	for more := p.server != nil || p.table != nil; more; more = p.ask(now, cluster, log) {
		next = p.serve(now, cluster, log)
	}
	return alarm.Earliest(next, p.client.Deadline())
}

func (p *Part) serving(log statemachine.Log) *serve.Server {
	if p.server == nil {
		p.server, p.term = serve.New(p.lease), log.Term()
	}
	return p.server
}

func (p *Part) ask(now time.Time, cluster statemachine.Cluster, log statemachine.Log) (askedSelf bool) {
	if p.client.Idle() {
		return false
	}
	for _, calls := range p.client.Due(now, cluster) {
		if to := cluster.Leader().ID; to != p.self {
			cluster.Ask(to, wire.Marshal(&wire.Message{Body: &wire.Message_Calls{Calls: calls}}))
		} else if log != nil {
			p.serving(log).Receive(now, statemachine.Route{From: p.self}, calls)
			askedSelf = true
		}
	}
	return askedSelf
}

func (p *Part) serve(now time.Time, cluster statemachine.Cluster, log statemachine.Log) time.Time {
	answers, next := p.serving(log).Step(now, log)
	for _, a := range answers {
		if a.To.From == p.self {
			p.client.Receive(now, a.Answers)
		} else {
			cluster.Reply(a.To, wire.Marshal(&wire.Message{Body: &wire.Message_Answers{Answers: a.Answers}}))
		}
	}
	return next
}
