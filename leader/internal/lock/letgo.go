package lock

import (
	"cmp"
	"fmt"
	"iter"
	"time"

	"github.com/muster/muster/leader/internal/wire"
)

const (
	// quietAfter is how long a waiter may go without asking before no holder is
	// asked to let go for it. It asks three times in this time.
	quietAfter = WaiterLife * 3 / 4
	// queueRebuilt is how long a new leader gives the waiters to find it.
	queueRebuilt = WaiterLife / 2
)

// Members is what a Server is told about the members. It may be wrong, so it only
// chooses among waiters, and decides whether a holder is asked to let go.
type Members interface {
	Alive(id uint64) bool
	// Unfit says why work should move off a member, in words that follow its name.
	// It is empty if there is no reason.
	Unfit(id uint64) string
}

// HandingOver tells the server whether its leader is about to pass the lease on.
// No holder is asked to let go then: nothing is granted during a handover, so its
// work would stand still until the next leader had rebuilt the queue.
func (s *Server) HandingOver(soon bool) { s.handingOver = soon }

func (w *waiter) member() uint64  { return w.from.Route.From }
func (w *waiter) priority() int32 { return w.call.Options.GetPriority() }

func compareWaiters(a, b *waiter) int {
	return cmp.Or(cmp.Compare(b.priority(), a.priority()), a.since.Compare(b.since))
}

// queue yields the waiters in the order in which they are served. One that would
// at once be asked to yield comes last, whatever its priority. It is still served
// if nobody else waits, since a drained holder is better than none.
func (s *Server) queue(now time.Time, e *entry) iter.Seq[*waiter] {
	return func(yield func(*waiter) bool) {
		for _, last := range []bool{false, true} {
			for _, w := range e.waiters {
				wouldYield := w.call.Options.GetYield() && s.members.Unfit(w.member()) != ""
				if wouldYield == last && !w.lapsed(now) && !yield(w) {
					return
				}
			}
		}
	}
}

// next returns the waiter that would be granted the lock, or nil. keys are the
// once-keys that are used up. decide has sent away each retry that may not run.
func (s *Server) next(now time.Time, e *entry, keys []uint64) *waiter {
	for w := range s.queue(now, e) {
		if s.members.Alive(w.member()) && (w.call.Retry || !used(keys, w.call.Once)) {
			return w
		}
	}
	return nil
}

// able reports whether a waiter is worth stopping a holder's work for.
func (s *Server) able(now time.Time, w *waiter) bool {
	return now.Sub(w.askedAt) < quietAfter && s.members.Alive(w.member()) && s.members.Unfit(w.member()) == ""
}

// hasSuccessor reports whether the lock would go to such a waiter if it were released now.
func (s *Server) hasSuccessor(now time.Time, e *entry) bool {
	w := s.next(now, e, Find(s.table, e.name).GetOnce())
	return w != nil && s.able(now, w)
}

// whyLetGo returns the reason to ask a holder to let go, if there is one.
func (s *Server) whyLetGo(now time.Time, e *entry, g *wire.LockGrant) string {
	options := cmp.Or(e.options, g.Options)
	if options == nil {
		return ""
	}
	var why string
	if options.PreemptNs != nil {
		if w := s.preemptor(now, e, options); w != nil {
			why = fmt.Sprintf("%s waits with the higher priority %d", w.from.Name, w.priority())
		}
	}
	if unfit := s.members.Unfit(g.Member); options.Yield && unfit != "" {
		why = g.MemberName + " " + unfit
	}
	if why == "" || !s.hasSuccessor(now, e) {
		return ""
	}
	return why
}

// preemptor returns a waiter of higher priority that has waited long enough, or nil.
//
// A host that comes and goes must not take the lock each time it is back. So its
// wait starts again at each break, and counts only up to its last request.
func (s *Server) preemptor(now time.Time, e *entry, holder *wire.LockOptions) (found *waiter) {
	for _, w := range e.waiters {
		switch {
		case w.priority() <= holder.Priority:
			return found
		case !s.able(now, w):
			w.steadySince = now
		case found == nil && w.askedAt.Sub(w.steadySince) >= time.Duration(holder.GetPreemptNs()):
			found = w
		}
	}
	return found
}

// movingFrom names the unfit member that a held lock has yet to finish leaving,
// if there is one. A drain waits for that.
func (s *Server) movingFrom(now time.Time, e *entry, l *wire.Lock) string {
	g, last := l.Grant, l.Last.GetGrant()
	yields := func(g *wire.LockGrant, options *wire.LockOptions) bool {
		return options.GetYield() && s.members.Alive(g.Member) && s.members.Unfit(g.Member) != ""
	}
	switch {
	// A drained leader hands over first, so its successor may not have heard the waiters yet.
	case yields(g, cmp.Or(e.options, g.Options)) && (s.hasSuccessor(now, e) || now.Sub(s.began) < queueRebuilt):
		return g.MemberName
	case !e.started && yields(last, last.GetOptions()):
		return last.MemberName
	}
	return ""
}
