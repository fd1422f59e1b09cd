package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/sleep"
	"github.com/muster/muster/testnet/internal/bench/cluster"
	"github.com/muster/muster/testnet/internal/bench/visitor"
	"github.com/muster/muster/testnet/internal/procnet"
)

// mostNeedlessMoves is how often a run is begun again, because the address moved before its fault.
const mostNeedlessMoves = 3

// floating is nginx on every host behind one address, and a visitor who keeps asking there.
type floating struct {
	*job
	web   *webServers
	diary visitor.Diary
	// vips is each member's "muster vip". keepalived's members keep the address themselves.
	vips []*procnet.Process
}

// onFloatingAddr makes a trial of moves of the address, each of which is repeated.
func onFloatingAddr(moves ...func(*floating, context.Context) error) func(context.Context, *job) error {
	return func(ctx context.Context, j *job) (err error) {
		f := &floating{job: j, vips: make([]*procnet.Process, j.size)}
		if f.web, err = j.startWeb(ctx); err != nil {
			return err
		}
		if err := j.Settle(ctx); err != nil {
			return err
		}
		for i := 0; i < j.size && j.system == muster; i++ {
			if err := f.startVIP(i); err != nil {
				return err
			}
		}
		if _, err := j.startVisitor(&f.diary, visitor.HTTP, fmt.Sprintf("http://%s:%d/", cluster.FloatingAddr, cluster.Web.Port)); err != nil {
			return err
		}
		for _, move := range moves {
			if err := move(f, ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

func (f *floating) startVIP(i int) (err error) {
	h := f.Hosts[i]
	f.vips[i], err = h.Start(procnet.Command{Args: []string{f.bench.Muster, "vip", cluster.FloatingAddr, "--service", cluster.Web.Name, "--socket", h.Socket()}})
	return err
}

// awaitHolder waits until one host answers at the address, and all others are ready to take it.
func (f *floating) awaitHolder(ctx context.Context) (int, error) {
	if f.system == muster {
		if err := f.awaitWaiters(ctx); err != nil {
			return 0, fmt.Errorf("waited for every muster vip to hold the lock or wait for it: %w", err)
		}
	}
	name, err := f.awaitSteady(ctx, &f.diary, func(name string) bool { return f.Index(name) >= 0 })
	return f.Index(name), err
}

func (f *floating) awaitWaiters(ctx context.Context) error {
	agent, err := client.New(client.Socket(f.Hosts[0].Socket()))
	if err != nil {
		return err
	}
	defer agent.Close()
	return f.Poll(ctx, func() bool {
		all, err := agent.Locks(ctx)
		return err == nil && len(all.Locks) == 1 && len(all.Locks[0].Waiters) == f.size-1
	})
}

// repeatOnHolder makes each run at a random point between two checks, renewals or advertisements.
func (f *floating) repeatOnHolder(ctx context.Context, prepare, run func(holder int) error) error {
	return f.repeat(ctx, 0, func() error {
		holder, err := f.awaitHolder(ctx)
		for moves := 0; err == nil; moves++ {
			if moves > mostNeedlessMoves {
				return errors.New("the address keeps moving with no fault; is the machine busy?")
			}
			if err := errors.Join(prepare(holder), sleep.For(ctx, rand.N(cluster.Web.Every))); err != nil {
				return err
			}
			prepared := holder
			if holder, err = f.awaitHolder(ctx); err == nil && holder == prepared {
				c := f.cell(needlessMoves, "In the trial "+f.name)
				c.count += moves
				c.text = fmt.Sprint(c.count)
				return run(holder)
			}
		}
		return err
	})
}

func asItIs(int) error { return nil }

// timeMove returns when a fault began, and how long after that another host answered.
func (f *floating) timeMove(ctx context.Context, holder int, fault func() error) (time.Time, time.Duration, error) {
	return f.timeAnswer(ctx, &f.diary, fault, func(name string) bool { return name != f.Hosts[holder].Name() })
}

func (f *floating) killService(ctx context.Context) error {
	return f.repeatOnHolder(ctx, asItIs, func(holder int) error {
		_, took, err := f.timeMove(ctx, holder, func() error { return f.web.kill(holder) })
		if err != nil {
			return err
		}
		f.sample("Service killed until the client is answered at the address", took)
		return f.web.start(holder)
	})
}

func (f *floating) cutHolder(ctx context.Context) error {
	return f.cut(ctx, "Holder's host", func(holder int) error {
		if f.system != muster || f.LatestLeader() != holder {
			return nil
		}
		return f.makeLeader(ctx, (holder+1)%f.size)
	})
}

// cutLeadingHolder is muster's worst case, since an election comes first. VRRP has no leader but the holder.
func (f *floating) cutLeadingHolder(ctx context.Context) error {
	if f.system != muster {
		return nil
	}
	return f.cut(ctx, "Holder's host, which leads,", func(holder int) error { return f.makeLeader(ctx, holder) })
}

func (f *floating) cut(ctx context.Context, whose string, prepare func(holder int) error) error {
	return f.repeatOnHolder(ctx, prepare, func(holder int) error {
		_, took, err := f.timeMove(ctx, holder, func() error { return f.Hosts[holder].Silence(true) })
		if err != nil {
			return err
		}
		f.sample(whose+" cut off until the client is answered at the address", took)
		if f.system == muster {
			return f.Hosts[holder].Silence(false)
		}
		// It still has the address. On its return it would win it back and tell nobody,
		// and the visitor would go unanswered until its ARP entry ran out.
		return errors.Join(f.Stop(holder), f.Hosts[holder].Silence(false), f.Start(holder))
	})
}

func (f *floating) makeLeader(ctx context.Context, member int) error {
	if f.LatestLeader() == member {
		return nil
	}
	if err := f.command(ctx, member, f.bench.Muster, "transfer", f.Hosts[member].Name()); err != nil {
		return err
	}
	return f.Rest(ctx, shortRest)
}

// timeGap goes on watching after the move, in case the answers stop again.
func (f *floating) timeGap(ctx context.Context, what string, holder int, ask func() error) error {
	start, _, err := f.timeMove(ctx, holder, ask)
	if err := errors.Join(err, sleep.For(ctx, shortRest)); err != nil {
		return err
	}
	// The newest answers may still be on their way from the visitor.
	f.sample(what+": longest time with no answer at the address", f.diary.LongestGap(start, time.Now().Add(-shortRest/4)))
	return nil
}

func (f *floating) drainHolder(ctx context.Context) error {
	if f.system != muster {
		return nil
	}
	return f.repeatOnHolder(ctx, asItIs, func(holder int) error {
		name := f.Hosts[holder].Name()
		if err := f.timeGap(ctx, "Holder drained", holder, func() error { return f.command(ctx, holder, f.bench.Muster, "drain", name) }); err != nil {
			return err
		}
		return f.command(ctx, holder, f.bench.Muster, "drain", "--release", name)
	})
}

func (f *floating) stopHolder(ctx context.Context) error {
	const what = "Holder given SIGTERM"
	return f.repeatOnHolder(ctx, asItIs, func(holder int) error {
		if f.system != muster {
			return errors.Join(f.timeGap(ctx, what, holder, func() error { return f.Stop(holder) }), f.Start(holder))
		}
		// The signal is for vip alone, and not for its watcher too.
		vip := f.vips[holder]
		if err := f.timeGap(ctx, what, holder, func() error { return syscall.Kill(vip.Pid(), syscall.SIGTERM) }); err != nil {
			return err
		}
		return errors.Join(vip.Stop(cluster.Timeout), f.startVIP(holder))
	})
}
