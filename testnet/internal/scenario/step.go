package scenario

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/clock/clocktest"
	"github.com/muster/muster/internal/tomltree"
	"github.com/muster/muster/testnet/internal/link"
)

var (
	labelName  = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_-]*$`)
	memberName = regexp.MustCompile(`^m[0-9]+$`)
)

// Lasts reports whether a fault of this kind leaves something to undo.
func (k Kind) Lasts() bool {
	return !slices.Contains([]Kind{Heal, Resume, Start, Restart, Wipe, Move, MendService}, k)
}

func (r *reader) step(v *value) Step {
	s := Step{Line: v.Line, Repeat: 1}
	if let := v.Child("let"); let != nil {
		s.Let = r.labels(let)
	}
	known := keys{
		"after":  func(v *value) { s.After = r.duration(v) },
		"for":    func(v *value) { s.For = r.duration(v) },
		"repeat": func(v *value) { s.Repeat = r.integer(v, 1, MaxRepeat) },
		"expect": func(v *value) { s.Expect = r.expect(v) },
	}
	for _, key := range []string{"let", "on", "answer"} {
		known[key] = func(*value) {} // Read before or after the rest.
	}
	action := ""
	onlyAction := func(v *value) {
		if action != "" {
			r.failf(v, "this step already has %q; put %q under a [[step]] of its own", action, v.Key)
		}
		action = v.Key
	}
	for op, read := range r.requests() {
		known[string(op)] = func(v *value) {
			onlyAction(v)
			s.Request = &Request{Op: op, Line: v.Line, Answer: Yes}
			read(v, s.Request)
		}
	}
	for kind, read := range r.faults() {
		known[string(kind)] = func(v *value) {
			onlyAction(v)
			s.Fault = &Fault{Kind: kind, Line: v.Line}
			read(v, s.Fault)
		}
	}
	for _, item := range v.Items {
		if slices.Contains([]string{"members", "exec", "check", "recover-within"}, item.Key) {
			r.failf(item, "%q belongs at the top of the file, before the first [[step]]", item.Key)
		}
	}
	r.table(v, known)
	r.requestKeys(v, s.Request)
	if len(v.Items) == 0 {
		r.failf(v, "this step is empty; give it a fault, an expect or an after")
	}
	if lasts := v.Child("for"); lasts != nil {
		r.want(lasts, s.For > 0, "above zero")
		if s.Fault == nil || !s.Fault.Kind.Lasts() {
			r.failf(lasts, `"for" needs a fault that can be undone, such as kill or cut; to wait, use "after"`)
		}
	}
	return s
}

func (r *reader) labels(v *value) []Label {
	if !r.want(v, v.Kind == tomltree.Table, `a table such as { old = "leader" }`) {
		return nil
	}
	var labels []Label
	for _, item := range v.Items {
		if !labelName.MatchString(item.Key) || memberName.MatchString(item.Key) || slices.Contains(roles, item.Key) || r.hasVIP && item.Key == VIPRole {
			r.failf(item, "%q cannot be a label; use a plain word that is not a member or a role", item.Key)
		}
		labels = append(labels, Label{item.Key, r.who(item)})
		r.names = append(r.names, item.Key)
	}
	return labels
}

// faults holds the reader of each kind of fault.
func (r *reader) faults() map[Kind]func(*value, *Fault) {
	readers := map[Kind]func(*value, *Fault){
		Heal:      func(v *value, _ *Fault) { r.yes(v) },
		Partition: func(v *value, f *Fault) { f.Groups = r.groups(v) },
		Bridge: func(v *value, f *Fault) {
			r.table(v, keys{
				"via":   func(v *value) { f.Who = r.who(v) },
				"sides": func(v *value) { f.Groups = r.groups(v) },
			}, "via", "sides")
		},
		Clock: func(v *value, f *Fault) {
			r.table(v, keys{
				"of":   func(v *value) { f.Who = r.who(v) },
				"rate": func(v *value) { f.Rate = r.number(v, 0.01, 100) },
			}, "of", "rate")
			f.Detail = fmt.Sprintf("at %v times true time", f.Rate)
		},
		Slew: func(v *value, f *Fault) {
			r.table(v, keys{
				"of": func(v *value) { f.Who = r.who(v) },
				"by": func(v *value) { f.Slew = r.number(v, -clocktest.MaxSlew, clocktest.MaxSlew) },
			}, "of", "by")
			f.Detail = fmt.Sprintf("by %+.3g%%", 100*f.Slew)
		},
		StepClock:    r.stepClock,
		Disk:         r.disk,
		BreakService: r.serviceFault,
		MendService:  r.serviceFault,
	}
	for _, kind := range []Kind{Cut, Reject, Loss, Delay, Reorder, Duplicate} {
		readers[kind] = r.link
	}
	for _, kind := range []Kind{Star, Isolate, Kill, Stop, PowerOff, Freeze, Suspend, Resume, Start, Restart, Wipe, Move, CrashInSave} {
		readers[kind] = func(v *value, f *Fault) { f.Who = r.who(v) }
	}
	return readers
}

func (r *reader) link(v *value, f *Fault) {
	f.Who, f.Groups = Who{All}, []Who{{All}}
	var details []string
	known := keys{
		"from":      func(v *value) { f.Who = r.who(v) },
		"to":        func(v *value) { f.Groups[0] = r.who(v) },
		"both-ways": func(v *value) { f.BothWays = r.boolean(v) },
		"only": func(v *value) {
			name := r.choice(v, "udp", "tcp")
			f.Rule.Proto = map[string]link.Proto{"udp": link.UDP, "tcp": link.TCP}[name]
			details = append(details, strings.ToUpper(name)+" only")
		},
	}
	var required []string
	amount := func(key string, read func(*value)) {
		required = []string{key}
		known[key] = func(v *value) {
			read(v)
			details = append(details, key+" "+strings.TrimSpace(v.Text))
		}
	}
	switch f.Kind {
	case Cut:
		f.Rule.Loss = 1
	case Reject:
		f.Rule.Reject = true
	case Loss:
		amount("rate", func(v *value) { f.Rule.Loss = r.number(v, 0, 1) })
	case Duplicate:
		amount("rate", func(v *value) { f.Rule.Duplicate = r.number(v, 0, 1) })
	case Delay:
		amount("by", func(v *value) { f.Rule.Delay = r.duration(v) })
	case Reorder:
		amount("by", func(v *value) { f.Rule.Jitter = r.duration(v) })
	}
	r.table(v, known, required...)
	f.Detail = strings.Join(details, ", ")
}

func (r *reader) stepClock(v *value, f *Fault) {
	var forward, back time.Duration
	r.table(v, keys{
		"of":      func(v *value) { f.Who = r.who(v) },
		"forward": func(v *value) { forward = r.duration(v) },
		"back":    func(v *value) { back = r.duration(v) },
	}, "of")
	if (forward > 0) == (back > 0) {
		r.failf(v, `give either forward or back, such as back = "1h"`)
	}
	f.Jump = forward - back
	f.Detail = "by " + f.Jump.String()
}

func (r *reader) disk(v *value, f *Fault) {
	r.table(v, keys{
		"of": func(v *value) { f.Who = r.who(v) },
		"is": func(v *value) { f.Detail = r.choice(v, "slow", "hung", "full", "failing", "healthy") },
		"by": func(v *value) { f.Disk.Slow = r.duration(v) },
	}, "of", "is")
	f.Disk.Hung, f.Disk.Full, f.Disk.Failing = f.Detail == "hung", f.Detail == "full", f.Detail == "failing"
	if (f.Detail == "slow") != (f.Disk.Slow > 0) {
		r.failf(v, `is = "slow" and a time such as by = "50ms" go together`)
	}
	if f.Disk.Slow > 0 {
		f.Detail += " by " + f.Disk.Slow.String()
	}
}

func (r *reader) expect(v *value) *Expect {
	text := strings.TrimSuffix(strings.TrimPrefix(v.String(), "{"), "}")
	e := &Expect{Line: v.Line, Text: strings.TrimSpace(text)}
	known := keys{
		"leader":            func(v *value) { e.Leader = r.who(v) },
		"no-leader":         func(v *value) { e.NoLeader = r.yes(v) },
		"same-leader":       func(v *value) { e.SameLeader = r.yes(v) },
		"steady":            func(v *value) { e.Steady = r.yes(v) },
		"voting":            func(v *value) { e.Voting = r.who(v) },
		"not-voting":        func(v *value) { e.NotVoting = r.who(v) },
		"converged":         func(v *value) { e.Converged = r.yes(v) },
		"healthy":           func(v *value) { e.Healthy = new(r.boolean(v)) },
		"voters":            func(v *value) { e.Voters = new(r.integer(v, 0, MaxMembers)) },
		"failure-tolerance": func(v *value) { e.FailureTolerance = new(r.integer(v, 0, MaxMembers)) },
		"problem":           func(v *value) { e.Problem = r.text(v); r.want(v, e.Problem != "", "a problem's code") },
		"serving":           func(v *value) { e.Serving = r.serving(v) },
		"vip":               func(v *value) { r.needVIP(v); e.VIP = r.who(v) },
		"no-vip":            func(v *value) { r.needVIP(v); e.NoVIP = r.yes(v) },
	}
	for _, status := range []api.MemberStatus{api.Alive, api.Suspect, api.Failed, api.Left} {
		known[string(status)] = func(v *value) { e.Statuses = append(e.Statuses, Listed{r.who(v), status}) }
	}
	hasCondition := slices.ContainsFunc(v.Items, func(item *value) bool { return known[item.Key] != nil })
	known["within"] = func(v *value) { e.Within = r.duration(v) }
	known["for"] = func(v *value) { e.For = r.duration(v) }
	known["seen-by"] = func(v *value) { e.SeenBy = r.who(v) }
	known["cause"] = func(v *value) {
		e.Cause = api.Cause(r.choice(v, "crashed", "unreachable", "stalled", "stopped", "left"))
	}
	r.table(v, known)
	if !hasCondition {
		r.failf(v, "expect needs a condition, such as leader, failed or converged")
	}
	if e.Steady && e.For == 0 {
		r.failf(v, `steady needs a time, such as for = "5s"`)
	}
	if e.Cause != "" && !slices.ContainsFunc(e.Statuses, func(l Listed) bool { return l.Status != api.Alive }) {
		r.failf(v, "cause goes with suspect, failed or left")
	}
	return e
}
