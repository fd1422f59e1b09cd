package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/agent/internal/httpapi"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
	"github.com/muster/muster/gossip"
)

// hear passes a user event to watchers and handlers, and a query to handlers.
func (a *agent) hear(m gossip.Message) {
	var err error
	if m.Respond != nil {
		err = a.handlers.Query(m.Name, m.LTime, m.Payload, m.Deadline, m.Respond)
	} else {
		err = a.handlers.UserEvent(m.Name, m.LTime, m.Payload)
		a.detection.mailbox.offer(func(now time.Time) {
			a.view.Update(now, func(u *view.Update) { u.Hear(api.UserEvent{Name: m.Name, Payload: m.Payload, LTime: m.LTime}) })
		})
	}
	if err != nil {
		a.detection.warnBusy.Do(func() {
			a.log.Warn("skipping handlers; this is logged at most once a minute", "name", m.Name, "why", err)
		})
	}
}

func (b backend) Event(ctx context.Context, req api.EventRequest) (api.Done, error) {
	if err := b.gossip.Event(ctx, req.Name, req.Payload, req.Coalesce); err != nil {
		return api.Done{}, messageError(err)
	}
	return api.Done{Message: "sent the event " + req.Name}, nil
}

func (b backend) Query(ctx context.Context, req api.QueryRequest) (api.QueryResult, error) {
	for _, name := range req.Members {
		if err := b.mustKnow(name); err != nil {
			return api.QueryResult{}, err
		}
	}
	answers, err := b.gossip.Query(ctx, gossip.Query{
		Name: req.Name, Payload: req.Payload, Members: req.Members, Tags: req.Tags,
		Timeout: time.Duration(req.TimeoutMS) * time.Millisecond, RelayFactor: req.RelayFactor,
	})
	result := api.QueryResult{Acks: append([]string{}, answers.Acks...), Responses: []api.QueryResponse{}}
	for _, from := range slices.Sorted(maps.Keys(answers.Responses)) {
		result.Responses = append(result.Responses, api.QueryResponse{From: from, Payload: answers.Responses[from]})
	}
	return result, messageError(err)
}

func messageError(err error) error {
	if errors.Is(err, gossip.ErrMessage) {
		return httpapi.Malformed(err.Error())
	}
	return err
}

func (b backend) mustKnow(name string) error {
	if b.view.Load().Named(name) == nil {
		return httpapi.Invalid(fmt.Sprintf(`no member is named %.130q; "muster members" lists them`, name))
	}
	return nil
}

func (b backend) RTT(ctx context.Context, from, to string) (api.RTT, error) {
	if from == "" {
		from = b.storage.identity.Name
	}
	for _, name := range []string{from, to} {
		if err := b.mustKnow(name); err != nil {
			return api.RTT{}, err
		}
	}
	rtt, err := b.gossip.RTT(ctx, from, to)
	return api.RTT{From: from, To: to, RTTMS: float64(rtt.Microseconds()) / 1000}, err
}

func (b backend) Keys(ctx context.Context) (api.Keys, error) {
	census, err := b.gossip.ListKeys(ctx)
	keys := api.Keys{Members: census.Members, Silent: append([]string{}, census.Silent...), Keys: []api.Key{}}
	for _, k := range census.Keys {
		keys.Keys = append(keys.Keys, api.Key(k))
	}
	return keys, err
}

func (b backend) InstallKey(ctx context.Context, req api.KeyRequest) (api.Done, error) {
	message, err := b.gossip.InstallKey(ctx, req.Key)
	return api.Done{Message: message}, err
}

func (b backend) UseKey(ctx context.Context, req api.KeyRequest) (api.Done, error) {
	message, err := b.gossip.UseKey(ctx, gossip.KeyRef(req))
	return api.Done{Message: message}, err
}

func (b backend) RemoveKey(ctx context.Context, req api.KeyRequest) (api.Done, error) {
	message, err := b.gossip.RemoveKey(ctx, gossip.KeyRef(req))
	return api.Done{Message: message}, err
}

// removeGuest is Serf's force-leave. A stock agent has no seat, so it needs no leader.
func (b backend) removeGuest(ctx context.Context, e *view.Entry) (api.Done, error) {
	if e.Live() {
		return api.Done{}, fmt.Errorf(`%s is a live Serf agent; run "serf leave" there, or stop it first`, e.Name)
	}
	b.gossip.RemoveGuest(e.Name)
	b.awaitView(ctx, func(v *view.View) bool { return v.Named(e.Name) == nil })
	return api.Done{Message: "removed the Serf agent " + e.Name}, nil
}
