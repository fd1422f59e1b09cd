package leader

import "time"

func (m *Machine) Lock(now time.Time, ticket uint64, r LockRequest) {}
func (m *Machine) FollowLocks(now time.Time, follow bool)           {}
