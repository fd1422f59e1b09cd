package httpapi

import (
	"context"
	"time"

	"github.com/muster/muster/api"
)

// Locks are tested on whole agents.

func (fake) MinTTL() time.Duration { return 2 * time.Second }

func (fake) Locks(context.Context) (api.Locks, error) { return api.Locks{}, nil }

func (fake) AcquireLock(context.Context, string, api.AcquireRequest) (api.Grant, error) {
	return api.Grant{}, nil
}

func (fake) RenewLock(context.Context, string, api.RenewRequest) (api.Grant, error) {
	return api.Grant{}, nil
}

func (fake) ReleaseLock(context.Context, string, api.ReleaseRequest) (api.Done, error) {
	return api.Done{}, nil
}

func (fake) FollowLocks(context.Context) func() { return func() {} }

func (fake) AwaitLockNotice(context.Context, api.LockNoticeRequest) api.LockNotice {
	return api.LockNotice{}
}

func (fake) LockSelf(name string) api.LockSelf {
	return api.LockSelf{Name: name, Self: name == "held/here"}
}

func (fake) Lock(context.Context, string) (api.Lock, bool, error) { return api.Lock{}, false, nil }
