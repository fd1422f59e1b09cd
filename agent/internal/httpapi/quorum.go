package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/muster/muster/api"
)

// maxDays bounds the times in a request, far below where they would overflow.
const maxDays = 3650

// change makes a handler from a function of the request's body.
func change[Body, Answer any](do func(context.Context, Body) (Answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, ok := read[Body](w, r)
		if !ok {
			return
		}
		if result, err := do(r.Context(), body); err != nil {
			refuseChange(w, r, err)
		} else {
			answer(w, result)
		}
	}
}

// badRequest is a body that no state of the cluster would make right.
type badRequest struct{ error }

func refuseChange(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case r.Context().Err() != nil:
		panic(http.ErrAbortHandler) // Cut short by a stop: the outcome is unknown, which is not a refusal.
	case errors.As(err, new(badRequest)):
		refuse(w, http.StatusBadRequest, err.Error())
	case errors.As(err, new(Invalid)):
		refuse(w, http.StatusUnprocessableEntity, err.Error())
	default:
		refuse(w, http.StatusConflict, err.Error())
	}
}

func checkMS(field string, ms *int64) error {
	if ms != nil && (*ms < 0 || *ms > maxDays*24*time.Hour.Milliseconds()) {
		return badRequest{fmt.Errorf("%s is %d; give a time from 0 to %d days", field, *ms, maxDays)}
	}
	return nil
}

func (h *handler) safeToStop(w http.ResponseWriter, r *http.Request) {
	query, err := parseQuery(r.URL.RawQuery, "name")
	if err == nil && !query.Has("name") {
		err = errors.New("name a member, as in ?name=db1&name=db2")
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
	} else if verdict, err := h.agent.SafeToStop(r.Context(), query["name"]); err != nil {
		refuseChange(w, r, err)
	} else {
		verdict.Locks = list(verdict.Locks)
		answer(w, verdict)
	}
}

func (h *handler) drain(ctx context.Context, req api.DrainRequest) (api.Done, error) {
	if err := checkMS("for_ms", &req.ForMS); err != nil {
		return api.Done{}, err
	}
	return h.agent.Drain(ctx, req)
}

func (h *handler) leave(ctx context.Context, _ struct{}) (api.Done, error) { return h.agent.Leave(ctx) }

func (h *handler) policy(w http.ResponseWriter, r *http.Request) {
	answer(w, h.agent.Status(r.Context()).Policy)
}

func (h *handler) setPolicy(ctx context.Context, req api.PolicyChange) (api.Policy, error) {
	if err := checkMS("replace_after_ms", req.ReplaceAfterMS); err != nil {
		return api.Policy{}, err
	}
	if err := checkMS("forget_after_ms", req.ForgetAfterMS); err != nil {
		return api.Policy{}, err
	}
	policy, err := h.agent.SetPolicy(ctx, req)
	if errors.As(err, new(Invalid)) { // A policy names no member, so the fault is in a value.
		err = badRequest{err}
	}
	return policy, err
}
