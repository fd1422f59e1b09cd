package view

import (
	"cmp"
	"log/slog"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// ServicesBehind reports whether the member has announced a newer list of
// services than the one held here.
func (e *Entry) ServicesBehind() bool {
	if e.Services == nil || e.Services.Boot != e.Boot {
		return e.ServicesVersion > 0
	}
	return e.Services.Version < e.ServicesVersion
}

// inheritedServices is the list that e takes over from the entry that it replaces.
// The services of an earlier boot stay listed, as not checked, until the new
// boot's list arrives. If that boot has announced none, no list will come.
func (e *Entry) inheritedServices(prior *Entry) *ServiceList {
	if prior.Services != nil && prior.Services.Boot != e.Boot && e.ServicesVersion == 0 {
		return nil
	}
	return prior.Services
}

// SetServices records a member's list, unless it is from another boot than the
// listed one, or no newer than the one held. So a list may arrive late, or twice.
func (u *Update) SetServices(id uint64, list *ServiceList) {
	old := u.ByID(id)
	if old == nil || old.Boot != list.Boot || old.Services != nil && old.Services.Boot == list.Boot && old.Services.Version >= list.Version {
		return
	}
	e := *old
	e.Services = list
	u.moved = true
	u.byName.ReplaceOrInsert(&e)
	u.byID.ReplaceOrInsert(idEntry{id, &e})
	u.refreshInstances(e.Name)
}

// refreshInstances brings the index in step with the member that a name now
// stands for, and emits an event for each instance that has changed.
func (u *Update) refreshInstances(member string) {
	old, e := u.InstancesOn(member), u.listed(member)
	var services []*Service
	if e != nil && e.Services != nil {
		services = e.Services.Services
	}
	if len(old)+len(services) == 0 {
		return
	}
	next := make([]*Instance, len(services))
	for i, s := range services {
		next[i] = u.judge(e, s, instanceOf(old, s.ID))
	}
	if slices.Equal(old, next) {
		return
	}
	for _, was := range old {
		in := instanceOf(next, was.ID)
		if in != was {
			u.services.remove(was)
		}
		if in == nil || in.Name != was.Name {
			if e != nil { // Otherwise its member is being forgotten, long after it went down.
				u.recordRemoval(was)
			}
			gone := was.API()
			gone.Healthy, gone.Reason, gone.Message, gone.Removed = false, api.ReasonRemoved, "it is no longer listed", true
			u.events = append(u.events, api.Event{Type: api.EventService, Time: u.wall, Service: &gone})
		}
	}
	for _, in := range next {
		if was := instanceOf(old, in.ID); in != was {
			u.services.add(in)
			u.tellInstance(e, was, in)
		}
	}
	if len(next) == 0 {
		u.services.members.Delete(memberEntry{name: member})
	} else {
		u.services.members.ReplaceOrInsert(memberEntry{member, next})
	}
	u.servicesMoved = true
	u.localServicesMoved = u.localServicesMoved || e != nil && e.ID == u.self
}

// tellInstance tells the watchers of an instance that is new or has changed. The history and
// the log hear only of what its checks find, since a change of readiness has its own line.
func (u *Update) tellInstance(e *Entry, was, in *Instance) {
	u.events = append(u.events, api.Event{Type: api.EventService, Time: u.wall, Service: new(in.API())})
	if was != nil && was.Name != in.Name {
		was = nil // The old name has been told of as removed.
	}
	reason, message := checksCondition(in.Checks)
	if reason == checkedReason(was) || reason == api.ReasonNotChecked {
		return
	}
	u.recordService(e, was, in)
	switch {
	case e.ID != u.self: // It is left to that member's own log.
	case reason == "":
		u.logf(slog.LevelInfo, "service passing", slog.String("id", in.ID))
	default:
		u.logf(slog.LevelWarn, "service failing", slog.String("id", in.ID), slog.String("reason", reason), slog.String("why", message))
	}
}

// checkedReason is the reason that an instance's checks give, whatever its member's state. in may be nil.
func checkedReason(in *Instance) string {
	if in == nil {
		return api.ReasonNotChecked
	}
	reason, _ := checksCondition(in.Checks)
	return reason
}

func instanceOf(sorted []*Instance, id string) *Instance {
	if at, found := slices.BinarySearchFunc(sorted, id, func(in *Instance, id string) int { return strings.Compare(in.ID, id) }); found {
		return sorted[at]
	}
	return nil
}

// judge gives the verdict on one of e's services. It returns was, which may be
// nil, if nothing has changed.
func (u *Update) judge(e *Entry, s *Service, was *Instance) *Instance {
	in := Instance{Service: s, Member: e.Name, Addr: netip.AddrPortFrom(cmp.Or(s.IP, e.Addr.Addr()), s.Port), Since: u.wall}
	in.Reason, in.Message = e.condition()
	if in.Healthy() {
		in.Reason, in.Message = checksCondition(s.Checks)
	}
	// A member that is back from a partition may have a service that died
	// meanwhile. So a list that is known to be old makes nothing healthy.
	if in.Healthy() && e.ServicesBehind() && (was == nil || !was.Healthy() || e.Services.Boot != e.Boot) {
		in.Reason, in.Message = api.ReasonNotChecked, "waiting for news of it from its member"
	}
	if was == nil || was.Name != s.Name || was.Healthy() != in.Healthy() {
		return &in
	}
	if was.Equal(s) && was.Addr == in.Addr && was.Reason == in.Reason && was.Message == in.Message {
		return was
	}
	in.Since = was.Since
	return &in
}

// checksCondition is why the checks keep a service from being healthy, if they do.
func checksCondition(checks []api.CheckResult) (reason, message string) {
	for _, c := range checks {
		switch c.Status {
		case api.CheckPassing, api.CheckWarning:
		case api.CheckPending:
			reason, message = api.ReasonNotChecked, c.Output
		case api.CheckFlapping:
			reason, message = api.ReasonFlapping, c.Output
		default: // A status of a later release counts as a failure too.
			return api.ReasonCheckFailed, c.Output
		}
	}
	return reason, message
}

// Services describes every instance.
func (v *View) Services() []api.Service {
	services := make([]api.Service, 0, v.services.instances.Len())
	for in := range v.AllInstances() {
		services = append(services, in.API())
	}
	return services
}
