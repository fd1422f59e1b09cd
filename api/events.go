package api

import "time"

// EventType says which fields of an Event are set.
type EventType string

// The types of event. A reader should skip those it does not know.
const (
	// EventSnapshot sets Members, Leader and Locks. It opens every stream, and
	// comes again when the reader has fallen behind.
	EventSnapshot EventType = "snapshot"
	// EventMember sets Member: it appeared or restarted, or its status,
	// address, role or tags changed.
	EventMember EventType = "member"
	// EventReady sets Member: its readiness changed.
	EventReady EventType = "ready"
	// EventForget sets Member: it is no longer listed.
	EventForget EventType = "forget"
	// EventLeader sets Leader.
	EventLeader EventType = "leader"
	// EventVoter sets Message: a step in the upkeep of the voters.
	EventVoter EventType = "voter"
	// EventLock sets Lock: it has a new holder, or none.
	EventLock EventType = "lock"
	// EventUser sets User: a member sent an event to all.
	EventUser EventType = "user"
	// EventService sets Service: an instance appeared, changed or was removed.
	EventService EventType = "service"
	// EventProblem is only in a History: a problem of the agent's own member began or ended.
	EventProblem EventType = "problem"
)

// Event is one line of GET /v1/watch.
type Event struct {
	Seq     uint64    `json:"seq"`
	Time    time.Time `json:"time"`
	Type    EventType `json:"type"`
	Members []Member  `json:"members,omitempty"`
	Member  *Member   `json:"member,omitempty"`
	Leader  *Leader   `json:"leader,omitempty"`
	Message string    `json:"message,omitempty"`
	// Locks lists the held locks, for a stream that includes EventLock. It is nil
	// if the agent does not know them yet; an event for each then follows.
	Locks []Lock     `json:"locks,omitzero"`
	Lock  *Lock      `json:"lock,omitempty"`
	User  *UserEvent `json:"user,omitempty"`
	// Services lists every instance, in the snapshot of a stream that includes EventService.
	Services []Service `json:"services,omitempty"`
	Service  *Service  `json:"service,omitempty"`
}
