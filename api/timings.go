package api

// Timings is the answering agent's profile, with the times that are in force.
type Timings struct {
	// Profile is "fast", "lan" or "wan". Flags may have changed some of its times.
	Profile      string `json:"profile"`
	FailAfterMS  int64  `json:"fail_after_ms"`
	StallAfterMS int64  `json:"stall_after_ms"`
	LeaseMS      int64  `json:"lease_ms"`
	// MinTTLMS is the shortest TTL of a lock that this agent and every voter allow.
	MinTTLMS int64 `json:"min_ttl_ms"`
}
