package main

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/client"
)

const (
	exitYes         = 0
	exitNo          = 1
	exitUsage       = 2
	exitUnreachable = 3
	// exitUnknown is for a write to the store that may or may not have been applied.
	exitUnknown = 4
)

// errSaidNo exits with 1 and no message, because the output has the answer.
var errSaidNo = errors.New("no")

type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitStatus is an error that chooses the exit status itself. It has no message if err is nil.
type exitStatus struct {
	code int
	err  error
}

func (e exitStatus) Error() string { return fmt.Sprint(e.err) }

func exitCode(err error) int {
	var refused *client.RefusedError
	switch {
	case err == nil:
		return exitYes
	case errors.Is(err, client.ErrUnreachable):
		return exitUnreachable
	case errors.As(err, new(usageError)), errors.Is(err, agent.ErrConfig):
		return exitUsage
	case errors.As(err, &refused) && (refused.StatusCode == http.StatusBadRequest || refused.StatusCode == http.StatusRequestEntityTooLarge):
		return exitUsage
	}
	return exitNo
}

// statusOf returns the exit status for a command's error, with the message to print, if any.
func statusOf(err error) exitStatus {
	if status, ok := errors.AsType[exitStatus](err); ok {
		return status
	}
	if errors.Is(err, errSaidNo) {
		return exitStatus{code: exitNo}
	}
	return exitStatus{exitCode(err), err}
}

// lacksRoute picks the 404 of an agent of the first release, whose refusals have no code.
func lacksRoute(err error) bool {
	refused, ok := errors.AsType[*client.RefusedError](err)
	return ok && refused.StatusCode == http.StatusNotFound && refused.Code == ""
}

// explainOldAgent rewords that 404, whose exit status of 1 a script would take for the answer.
func explainOldAgent(err error, lacking string) error {
	if lacksRoute(err) {
		return exitStatus{code: exitUnreachable, err: fmt.Errorf("this agent is too old to %s; upgrade it", lacking)}
	}
	return err
}
