package lock

// What any member may be told about the locks. No grant rests on it.

import (
	"slices"
	"time"

	"github.com/muster/muster/leader/internal/wire"
)

// List describes every lock, in order of name. The one named inFull has all of its runs.
func (s *Server) List(now time.Time, inFull string) (locks []*wire.Lock) {
	for _, l := range s.table.Locks {
		info := public(l.Name, l)
		listRuns(info, l, l.Name == inFull)
		if g := l.Grant; g != nil {
			info.Grant.Once, info.Grant.BeganUnixMs, info.Grant.OverdueNs = KeyOf(g), g.BeganUnixMs, g.OverdueNs
		}
		if e := s.entries[l.Name]; e != nil {
			for w := range s.queue(now, e) {
				info.Waiters = append(info.Waiters, w.from.Name)
			}
			if l.Grant != nil {
				info.LetGo, info.MovingFrom = s.whyLetGo(now, e, l.Grant), s.movingFrom(now, e, l)
			}
		}
		locks = append(locks, info)
	}
	return s.standby.addTo(now, locks)
}

// Holders lists the held locks, in order of name.
func (s *Server) Holders() (locks []*wire.Lock) {
	for _, l := range s.table.Locks {
		if l.Grant != nil {
			locks = append(locks, public(l.Name, l))
		}
	}
	return locks
}

// HeldBy lists the locks of the named members.
func (s *Server) HeldBy(members []string) []*wire.Lock {
	return slices.DeleteFunc(s.Holders(), func(l *wire.Lock) bool { return !slices.Contains(members, l.Grant.MemberName) })
}

// Narrow keeps of a listing what a request asks for.
func Narrow(all []*wire.Lock, req *wire.LocksRequest) []*wire.Lock {
	if req.Name != "" {
		return slices.DeleteFunc(all, func(l *wire.Lock) bool { return l.Name != req.Name })
	}
	if req.MovingFrom == "" {
		return all
	}
	for _, l := range all {
		if l.MovingFrom == req.MovingFrom {
			return []*wire.Lock{{Name: l.Name, MovingFrom: l.MovingFrom}}
		}
	}
	return nil
}

// listRuns adds a lock's runs to its entry in a listing. Unless all are wanted, those are
// the last first try that did start, and every run since. They say how a job is doing.
func listRuns(info, l *wire.Lock, all bool) {
	if l.Last == nil {
		return
	}
	runs := append(slices.Clone(earlier(l)), publicRun(l.Last))
	from := len(runs) - 1
	for from > 0 && (all || runs[from].End.GetUnstarted() || runs[from].Grant.GetRetryOf() != "") {
		from--
	}
	info.Earlier, info.Last = runs[from:len(runs)-1], runs[len(runs)-1]
}
