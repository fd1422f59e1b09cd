package api

import "time"

// History is the body of GET /v1/history: what one agent has seen, across its restarts.
type History struct {
	LeaderHistory
	// Entries is oldest first. It has the changes of leader too.
	Entries []HistoryEntry `json:"entries"`
}

// HistoryEntry is one thing that happened.
type HistoryEntry struct {
	Time time.Time `json:"time"`
	// OrEarlier is true if the agent did not see it happen, but found it so at Time.
	OrEarlier bool `json:"or_earlier,omitempty"`
	// Type is EventLeader, EventVoter, EventMember, EventService or EventProblem.
	Type EventType `json:"type"`
	// Member is empty for a step in the upkeep of the voters, and for the loss of the leader.
	Member string `json:"member,omitempty"`
	// Service is the ID of one of Member's services.
	Service string `json:"service,omitempty"`
	// Status and Cause are Member's, with EventMember.
	Status MemberStatus `json:"status,omitempty"`
	Cause  Cause        `json:"cause,omitempty"`
	// Code is that of a Problem, with EventProblem.
	Code string `json:"code,omitempty"`
	// Token is set for a new leader.
	Token   uint64 `json:"token,omitempty"`
	Message string `json:"message"`
}
