package httpapi

import (
	"errors"
	"net/http"

	"github.com/muster/muster/agent/internal/address"
	"github.com/muster/muster/agent/internal/readiness"
	"github.com/muster/muster/api"
)

func (h *handler) init(w http.ResponseWriter, r *http.Request) {
	if _, ok := read[struct{}](w, r); ok {
		done, err := h.agent.Init(r.Context())
		answerChange(w, r, done, err)
	}
}

func (h *handler) join(w http.ResponseWriter, r *http.Request) {
	req, ok := read[api.JoinRequest](w, r)
	if !ok {
		return
	}
	peers, err := address.Peers(req.Addrs)
	if err == nil && len(peers) == 0 {
		err = errors.New("no address to join; name at least one member")
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	done, err := h.agent.Join(r.Context(), peers)
	answerChange(w, r, done, err)
}

func answerChange(w http.ResponseWriter, r *http.Request, done api.Done, err error) {
	switch {
	case err == nil:
		answer(w, done)
	case r.Context().Err() != nil:
		panic(http.ErrAbortHandler) // Cut short by a stop: the outcome is unknown, which is not a refusal.
	default:
		refuse(w, http.StatusConflict, err.Error())
	}
}

func (h *handler) readiness(w http.ResponseWriter, _ *http.Request) { answer(w, h.ready.State()) }

func (h *handler) clearHold(w http.ResponseWriter, _ *http.Request) { answer(w, h.ready.ClearHold()) }

func (h *handler) dropLease(w http.ResponseWriter, r *http.Request) {
	answer(w, h.ready.Drop(r.PathValue("name")))
}

func (h *handler) setHold(w http.ResponseWriter, r *http.Request) {
	if hold, ok := read[api.Hold](w, r); ok {
		state, err := h.ready.SetHold(hold)
		answerReadiness(w, state, err)
	}
}

func (h *handler) renewLease(w http.ResponseWriter, r *http.Request) {
	if lease, ok := read[api.ReadyLease](w, r); ok {
		state, err := h.ready.Renew(r.PathValue("name"), lease)
		answerReadiness(w, state, err)
	}
}

func answerReadiness(w http.ResponseWriter, state api.Readiness, err error) {
	switch {
	case err == nil:
		answer(w, state)
	case errors.Is(err, readiness.ErrFull):
		refuse(w, http.StatusConflict, err.Error())
	default:
		refuse(w, http.StatusBadRequest, err.Error())
	}
}
