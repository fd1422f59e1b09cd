package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/servicedef"
)

// maxPriority bounds a lock's priority in both directions.
const maxPriority = 1_000_000

var (
	preemptRange = msRange{"preempt_ms", "the time before a preemption", 0, 24 * time.Hour}
	overdueRange = msRange{"overdue_ms", "the time until a job is overdue", 0, maxDays * 24 * time.Hour}
)

// Locker is the part of a Backend that serves locks.
type Locker interface {
	// MinTTL is the shortest TTL that this member's timings allow.
	MinTTL() time.Duration
	Locks(ctx context.Context) (api.Locks, error)
	// Lock returns one lock with its runs, if the leader knows it.
	Lock(ctx context.Context, name string) (lock api.Lock, found bool, err error)
	AcquireLock(ctx context.Context, name string, req api.AcquireRequest) (api.Grant, error)
	RenewLock(ctx context.Context, name string, req api.RenewRequest) (api.Grant, error)
	ReleaseLock(ctx context.Context, name string, req api.ReleaseRequest) (api.Done, error)
	// AwaitLockNotice returns when the service has failed, or the wait is over.
	AwaitLockNotice(ctx context.Context, req api.LockNoticeRequest) api.LockNotice
	LockSelf(name string) api.LockSelf
	// FollowLocks makes Watch tell of locks too, until stop is called.
	FollowLocks(ctx context.Context) (stop func())
}

func (h *handler) locks(w http.ResponseWriter, r *http.Request) {
	if locks, err := h.agent.Locks(r.Context()); err != nil {
		refuseChange(w, r, err)
	} else {
		answer(w, locks)
	}
}

func (h *handler) lock(w http.ResponseWriter, r *http.Request) {
	switch lock, found, err := h.agent.Lock(r.Context(), r.PathValue("name")); {
	case err != nil:
		refuseChange(w, r, err)
	case !found:
		refuse(w, http.StatusNotFound, fmt.Sprintf(`no lock named %.128q is known; "muster locks" lists them`, r.PathValue("name")))
	default:
		answer(w, lock)
	}
}

// onLock is change for a route that names a lock.
func onLock[Body, Answer any](do func(context.Context, string, Body) (Answer, error), ranges ...msRange) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		change(func(ctx context.Context, body Body) (Answer, error) {
			result, err := do(ctx, r.PathValue("name"), body)
			if errors.As(err, new(Invalid)) { // Any lock may be asked for, so the fault is in a value.
				err = badRequest{err}
			}
			return result, err
		}, ranges...)(w, r)
	}
}

func (h *handler) acquireLock(ctx context.Context, name string, req api.AcquireRequest) (api.Grant, error) {
	if err := cmp.Or(lockTTLRange(h.agent.MinTTL()).check(&req.TTLMS), waitRange.check(&req.WaitMS), overdueRange.check(&req.OverdueMS), checkLockOptions(&req.LockOptions)); err != nil {
		return api.Grant{}, err
	}
	return h.agent.AcquireLock(ctx, name, req)
}

func (h *handler) renewLock(ctx context.Context, name string, req api.RenewRequest) (api.Grant, error) {
	if err := checkLockOptions(&req.LockOptions); err != nil {
		return api.Grant{}, err
	}
	return h.agent.RenewLock(ctx, name, req)
}

func (h *handler) lockNotice(ctx context.Context, _ string, req api.LockNoticeRequest) (api.LockNotice, error) {
	if err := cmp.Or(waitRange.check(&req.WaitMS), checkLockService(&req.Service)); err != nil {
		return api.LockNotice{}, err
	}
	return h.agent.AwaitLockNotice(ctx, req), nil
}

func checkLockOptions(o *api.LockOptions) error {
	if o.Priority < -maxPriority || o.Priority > maxPriority {
		return badRequest{fmt.Errorf("the priority is %d, but must be from %d to %d", o.Priority, -maxPriority, maxPriority)}
	}
	if err := preemptRange.check(o.PreemptMS); err != nil || o.Service == "" {
		return err
	}
	return checkLockService(&o.Service)
}

// checkLockService tidies a name, and refuses one that no service can have. A
// session would wait for ever for that one to turn healthy.
func checkLockService(name *string) error {
	given := *name
	if *name = strings.ToLower(strings.TrimSpace(given)); !servicedef.IsName(*name) {
		return badRequest{fmt.Errorf(`%.80q cannot name a service; give one of the names in "muster services"`, given)}
	}
	return nil
}

func (h *handler) lockSelf(w http.ResponseWriter, r *http.Request) {
	if held := h.agent.LockSelf(r.PathValue("name")); held.Self {
		answer(w, held)
	} else {
		refuse(w, http.StatusServiceUnavailable, fmt.Sprintf(`no program on this member holds the lock %.128q; "muster locks" says who does`, held.Name))
	}
}

// isLockProbe reads the escaped path, as the routes do, since a name may have a slash.
func isLockProbe(u *url.URL) bool {
	rest, isLock := strings.CutPrefix(u.EscapedPath(), "/v1/locks/")
	_, route, _ := strings.Cut(rest, "/")
	return isLock && route == "self"
}
