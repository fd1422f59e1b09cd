package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/muster/internal/supervise"
	"github.com/muster/muster/internal/lockclient"
)

// A command that was never started always means the status 125, which scripts count on.
// So the message ends with one of these words, or of api's, to tell a busy lock from an outage.
const (
	causeCommand   api.WaitCause = "command"
	causeNotLeader api.WaitCause = "not-leader"
	causeExpired   api.WaitCause = "expired"
	causeSignal    api.WaitCause = "signal"
	causeOther     api.WaitCause = "other"
)

func withCause(code int, cause api.WaitCause, err error) error {
	return exitStatus{code, fmt.Errorf("%w [%s]", err, cause)}
}

// causeOf takes the error of a wait for the right to run.
func causeOf(err error) api.WaitCause {
	var gaveUp lockclient.GaveUp
	switch {
	case errors.As(err, &gaveUp):
		return cmp.Or(gaveUp.Cause, causeOther)
	case errors.Is(err, client.ErrUnreachable):
		return lockclient.NoAgent
	case errors.As(err, new(signalled)):
		return causeSignal
	case errors.Is(err, lockclient.ErrExpired):
		return causeExpired
	case errors.Is(err, lockclient.ErrLetGo):
		return api.WaitNotReady
	}
	return causeOther
}

// causeOfNoStart is for a command that had the right to run, and still never began.
func causeOfNoStart(result supervise.Result) api.WaitCause {
	switch {
	case result.Interrupted:
		return causeSignal
	case result.Ended == nil:
		return causeCommand
	case errors.Is(result.Ended, supervise.ErrLetGo):
		return api.WaitNotReady
	case errors.Is(result.Ended, supervise.ErrDeadline), errors.Is(result.Ended, supervise.ErrRevoked):
		return causeExpired
	}
	return causeOther
}
