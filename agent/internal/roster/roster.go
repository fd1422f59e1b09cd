// Package roster keeps the other members on disk, failed ones included, so that
// a restarted agent finds its cluster with no join address.
package roster

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/muster/muster/agent/internal/diskhealth"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/detector"
	"github.com/muster/muster/internal/sleep"
)

// The roster is written whole, so the gap between writes grows with its size.
const (
	minGap       = 250 * time.Millisecond
	gapPerMember = 10 * time.Millisecond
)

// Roster saves the members that the view lists.
type Roster struct {
	view       *view.Publisher
	write      func(data []byte) error
	writeTakes func() time.Duration
	dirty      chan struct{}
}

// New returns a roster that saves with write, which lately took writeTakes.
func New(views *view.Publisher, write func(data []byte) error, writeTakes func() time.Duration) *Roster {
	return &Roster{view: views, write: write, writeTakes: writeTakes, dirty: make(chan struct{}, 1)}
}

type remembered struct {
	ID    uint64            `json:"id,string"`
	Boot  uint64            `json:"boot"`
	Name  string            `json:"name"`
	Addr  netip.AddrPort    `json:"addr"`
	Zone  string            `json:"zone,omitempty"`
	Tags  map[string]string `json:"tags,omitempty"`
	Cause api.Cause         `json:"cause,omitempty"`
	// Down is when it failed or left, so that a restart does not put off forgetting it.
	Down time.Time `json:"down,omitzero"`
}

// Addrs lists where some of the members in a saved roster were. If it is
// damaged, Restore reports that.
func Addrs(data []byte) (addrs []string) {
	const enough = 8
	var saved []remembered
	_ = json.Unmarshal(data, &saved)
	for _, m := range saved[:min(len(saved), enough)] {
		addrs = append(addrs, m.Addr.String())
	}
	return addrs
}

// Restore returns the members in a saved roster, and puts them in the view,
// where they stay unlisted until the detector has checked them.
func (r *Roster) Restore(now time.Time, data []byte) (members []detector.Member, err error) {
	var saved []remembered
	if data != nil && json.Unmarshal(data, &saved) != nil {
		return nil, errors.New("its list of members cannot be read")
	}
	r.view.Update(now, func(u *view.Update) {
		for _, was := range saved {
			m := detector.Member{ID: was.ID, Boot: was.Boot, Profile: detector.Profile{Name: was.Name, Addr: was.Addr, Zone: was.Zone, Tags: was.Tags}}
			for _, cause := range []detector.Cause{detector.Stopped, detector.Departed} {
				if was.Cause == view.Cause(cause) {
					m.Status, m.Cause = detector.Left, cause
				}
			}
			if was.Down.IsZero() {
				u.SetMember(m)
			} else {
				u.SetMemberSince(m, was.Down)
			}
		}
	})
	for e := range r.view.Load().Others() {
		members = append(members, e.Member)
	}
	return members, nil
}

// Changed has Run save the roster soon. It never waits.
func (r *Roster) Changed() {
	select {
	case r.dirty <- struct{}{}:
	default:
	}
}

// Run saves after each change until ctx ends.
func (r *Roster) Run(ctx context.Context) error {
	for first := true; ctx.Err() == nil; first = false {
		select {
		case <-r.dirty:
		case <-ctx.Done():
			continue
		}
		if !first { // The first save is the way back to the cluster.
			r.gather(ctx)
		}
		for r.save() != nil && ctx.Err() == nil { // The status shows the failure.
			_ = sleep.For(ctx, diskhealth.RetryEvery)
		}
	}
	if len(r.dirty) > 0 {
		_ = r.save() // At worst the next run remembers a little less.
	}
	return nil
}

// gather waits for more changes. A change reaches every member at once, and
// saving right then would slow the verdict or the election where they share a disk.
// An election takes several writes, so on a slow disk the wait grows to match.
func (r *Roster) gather(ctx context.Context) {
	gap := minGap + time.Duration(r.view.Load().Size())*gapPerMember + 8*r.writeTakes()
	_ = sleep.For(ctx, gap+rand.N(gap))
	select {
	case <-r.dirty:
	default:
	}
}

func (r *Roster) save() error {
	members := []remembered{}
	for e := range r.view.Load().Others() {
		m := remembered{ID: e.ID, Boot: e.Boot, Name: e.Name, Addr: e.Addr, Zone: e.Zone, Tags: e.Tags}
		if !e.Live() {
			m.Cause, m.Down = view.Cause(e.Cause), e.Since
		}
		members = append(members, m)
	}
	data, err := json.Marshal(members)
	if err != nil {
		return err
	}
	return r.write(data)
}
