package runner

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster/internal/lockclient"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/check"
	"github.com/muster/muster/testnet/internal/kvload"
	"github.com/muster/muster/testnet/internal/report"
	"github.com/muster/muster/testnet/internal/scenario"
)

// The longest rest of the store's clients. In memory each call adds to the time that a run takes.
const (
	restReal   = 50 * time.Millisecond
	restMemory = time.Second
)

// callTime is about how long a write takes on a sound network.
const callTime = 4 * time.Millisecond

// startLoad starts the clients of the store, if the scenario has any. stop keeps their calls for judgeCalls.
func (c *Cluster) startLoad() (stop func()) {
	s := c.scenario.Store
	if s == nil {
		return func() {}
	}
	opts := kvload.Options{Clients: s.Clients, After: s.After, Pause: restReal, Seed: c.opts.Seed, Began: c.began}
	if c.opts.Network == scenario.Memory {
		opts.Pause = restMemory
	}
	for _, m := range c.scenario.Members {
		if !m.Down {
			opts.Agents = append(opts.Agents, c.members[m.Flags.Name].client())
		}
	}
	c.load = kvload.Start(opts)
	return func() { c.calls = new(c.load.Stop()) }
}

// judgeCalls does not blame a run that was cut short for having few calls.
func (c *Cluster) judgeCalls() (check.Tally, []check.Violation) {
	if c.calls == nil {
		return check.Tally{}, nil
	}
	tally := c.calls.Tally()
	c.events = append(c.events, report.Event{At: c.calls.Length, Kind: report.Note, Text: "the store: " + tally.String()})
	return tally, slices.DeleteFunc(c.calls.Violations(), func(v check.Violation) bool { return v.Checker == check.StoreIdle && c.cutShort })
}

func (c *Cluster) finishLoad(ctx context.Context, within time.Duration) error {
	if c.load == nil {
		return nil
	}
	if err := c.load.Finish(ctx, within); err != nil {
		return c.unmet(ctx, check.StoreRecovery, "%v after the cluster had recovered: %v", within, err)
	}
	return nil
}

// catchCallsMidway comes just before a fault, which would otherwise seldom find a write
// between its save and its answer.
func (c *Cluster) catchCallsMidway() {
	if c.load != nil {
		c.load.Rouse()
		time.Sleep(rand.N(callTime))
	}
}

// mayLoseWrites comes before an act that the store does not promise to survive.
func (c *Cluster) mayLoseWrites() {
	if c.load != nil {
		c.load.StartAfresh()
		c.note(report.Note, nil, "the store may lose writes here, so its clients begin a new history")
	}
}

// mostVoters reports whether the members are a majority of those that last said that they vote.
// Those that are down count too, or wiping the only one that is up would excuse lost writes.
func (c *Cluster) mostVoters(who []string) bool {
	voted := map[string]bool{}
	for _, change := range c.recorder.Changes(c.began) {
		if change.Member.Name == change.Observer {
			voted[change.Observer] = votes(change.Member)
		}
	}
	lead := 0
	for _, name := range c.names {
		switch {
		case !voted[name]:
		case slices.Contains(who, name):
			lead++
		default:
			lead--
		}
	}
	return lead > 0
}

// writeFenced has a new holder write at once, and twice more whether or not it still holds the
// lock by then, as a program does that was paused. A late write goes through any member.
func (c *Cluster) writeFenced(ctx context.Context, member string, req lockclient.Request, token uint64, random *rand.Rand) {
	if c.load == nil {
		return
	}
	c.load.Granted(req.Name, token)
	for i, through := range []string{member, member, c.names[random.IntN(len(c.names))]} {
		pause := time.Duration(int64(i) * random.Int64N(int64(3*req.TTL/2)))
		c.observers.Go(func() {
			if sleep.For(ctx, pause) == nil {
				c.load.WriteFenced(c.members[through].client(), req.Name, token)
			}
		})
	}
}
