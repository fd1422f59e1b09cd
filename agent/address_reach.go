package agent

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"

	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/internal/problem"
	"github.com/muster/muster/internal/sleep"
)

// oneWayPolls is how many polls must find traffic going only one way. After a
// partition heals, a connection may well be answered before the first packet comes.
const oneWayPolls = 3

// reachWatch tells a NAT from a mistake. An advertised address that the host
// lacks could be either. It is a mistake if the other members answer on
// connections that this one opens, and yet nothing that they send ever arrives.
type reachWatch struct {
	addr     netip.AddrPort
	assigned func(netip.Addr) (bool, error)
	// received counts the packets that have arrived, and the answers on connections.
	received func() (packets, answers uint64)
	problems *view.Problems
	log      *slog.Logger
}

func (w reachWatch) run(ctx context.Context) error {
	if w.addr.Addr().IsLoopback() {
		return nil
	}
	var lastPackets, lastAnswers uint64
	for oneWay := 0; sleep.For(ctx, addressPoll) == nil; {
		packets, answers := w.received()
		if packets != lastPackets {
			oneWay = 0
			if w.problems.Clear(problem.AddressUnreachable) {
				w.log.Info("the other members reach this one at its advertised address", "addr", w.addr)
			}
		} else if answers != lastAnswers {
			if oneWay++; oneWay >= oneWayPolls {
				w.raise()
			}
		}
		lastPackets, lastAnswers = packets, answers
	}
	return nil
}

func (w reachWatch) raise() {
	if assigned, err := w.assigned(w.addr.Addr()); assigned || err != nil || w.problems.Has(problem.AddressLost) {
		return
	}
	message := fmt.Sprintf("the other members are running, but nothing that they send to %s arrives, and this host does not have that address; "+
		"correct --advertise and restart the agent, or have the NAT forward that port for TCP and UDP", w.addr)
	if w.problems.Raise(problem.AddressUnreachable, message) {
		w.log.Warn(message, "code", problem.AddressUnreachable)
	}
}
