package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/gossip"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/joining"
	"github.com/muster/muster/internal/sleep"
)

const (
	// joinConfirmLimit is how long a member that accepted has to be seen alive.
	joinConfirmLimit = 5 * time.Second
	// The other members follow the first one closely. They are counted once no
	// more have come for joinQuiet.
	joinQuiet = 200 * time.Millisecond
	// maxJoinLines bounds how many addresses the answer describes.
	maxJoinLines = 32
)

// joins answers the route that introduces this member to others.
type joins struct {
	view   *view.Publisher
	clock  host.Clock
	gossip *gossip.Node
	trial  bool
}

// Join succeeds if some address leads to another member that is now listed as
// alive. An accepted greeting is not enough: the member may advertise an address
// that cannot be reached.
func (b *joins) Join(ctx context.Context, addrs []string) (api.Done, error) {
	if b.trial {
		return api.Done{}, errors.New("a trial is a cluster of its own and stores nothing; stop it, and start the agent with --join")
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	before := b.view.Load()
	outcomes, err := b.gossip.Introduce(ctx, addrs)
	if err != nil {
		return api.Done{}, err
	}
	report := joinReport{outcomes: outcomes, before: before}
	report.await(ctx, b.view, b.clock.Now())
	return report.answer()
}

// joinReport compares the members before and after a join.
type joinReport struct {
	outcomes      []joining.Outcome
	before, after *view.View
	newMembers    int
}

func listsAlive(v *view.View, name string) bool {
	e := v.Named(name)
	return e != nil && e.Live()
}

// await returns when all who accepted are alive and no more members are arriving.
func (r *joinReport) await(ctx context.Context, views *view.Publisher, now time.Time) {
	ctx, cancel := context.WithTimeout(ctx, joinConfirmLimit)
	defer cancel()
	for {
		counted := r.newMembers
		r.after, r.newMembers = views.Load(), 0
		for _, m := range r.after.Members(now) {
			if listsAlive(r.after, m.Name) && !listsAlive(r.before, m.Name) {
				r.newMembers++
			}
		}
		unseen := slices.ContainsFunc(r.outcomes, func(o joining.Outcome) bool { return o.Member != "" && !listsAlive(r.after, o.Member) })
		if !unseen && r.newMembers == counted {
			return
		}
		if sleep.For(ctx, joinQuiet) != nil {
			return
		}
	}
}

func (r *joinReport) answer() (api.Done, error) {
	slices.SortFunc(r.outcomes, func(a, b joining.Outcome) int { return cmp.Compare(a.Given, b.Given) })
	var joined, known, failed []string
	for _, o := range r.outcomes {
		switch {
		case o.Self:
			failed = append(failed, o.Given+": that is this member's own address")
		case o.Failure != "":
			failed = append(failed, o.Given+": "+o.Failure)
		case !listsAlive(r.after, o.Member):
			failed = append(failed, fmt.Sprintf("%s: %s accepted, but is not heard at %s, the address that it advertises (check --advertise and the firewall on both hosts)", o.Given, o.Member, o.Advertised))
		case listsAlive(r.before, o.Member):
			known = append(known, o.Given+": "+o.Member+" was a member already")
		default:
			joined = append(joined, "joined through "+o.Member+" at "+o.Advertised.String())
		}
	}
	lines := slices.Concat(slices.Compact(joined), known, failed)
	if more := len(lines) - maxJoinLines; more > 0 {
		lines = append(lines[:maxJoinLines], fmt.Sprintf("and %d more addresses", more))
	}
	details := strings.Join(lines, "; ")
	switch {
	case len(joined)+len(known) == 0:
		return api.Done{}, errors.New("could not join: " + details)
	case r.newMembers == 0:
		return api.Done{Message: "nothing changed: " + details}, nil
	case r.newMembers == 1:
		return api.Done{Message: details + "; 1 member is new"}, nil
	}
	return api.Done{Message: fmt.Sprintf("%s; %d members are new", details, r.newMembers)}, nil
}
