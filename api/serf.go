package api

// Tags is the answer of /v1/tags: the tags of the agent's own member.
type Tags struct {
	Tags map[string]string `json:"tags"`
}

// TagsChange is the body of POST /v1/tags. It lasts until the agent restarts
// or reloads its configuration.
type TagsChange struct {
	Set    map[string]string `json:"set"`
	Delete []string          `json:"delete"`
}

// EventRequest is the body of POST /v1/event.
type EventRequest struct {
	Name    string `json:"name"`
	Payload []byte `json:"payload"`
	// Coalesce lets a member skip this event if a later one of the same name
	// comes within about a second.
	Coalesce bool `json:"coalesce"`
}

// UserEvent is an event that a member sent to all.
type UserEvent struct {
	Name    string `json:"name"`
	Payload []byte `json:"payload,omitempty"`
	// LTime is Serf's Lamport time. Events of different senders may share one.
	LTime uint64 `json:"ltime"`
}

// QueryRequest is the body of POST /v1/query.
type QueryRequest struct {
	Name    string `json:"name"`
	Payload []byte `json:"payload"`
	// Members, unless empty, names the only members that are asked.
	Members []string `json:"members"`
	// Tags asks only the members whose tags match these regular expressions, whole.
	Tags map[string]string `json:"tags"`
	// TimeoutMS is how long to wait for answers. Zero follows the cluster's size.
	TimeoutMS int64 `json:"timeout_ms"`
	// RelayFactor is through how many other members each answer is also sent.
	RelayFactor uint8 `json:"relay_factor"`
}

// QueryResult is the answer of POST /v1/query. Both lists are sorted by name.
type QueryResult struct {
	// Acks names the members that got the query, with or without a handler for it.
	Acks      []string        `json:"acks"`
	Responses []QueryResponse `json:"responses"`
}

// QueryResponse is what one member's handler printed.
type QueryResponse struct {
	From    string `json:"from"`
	Payload []byte `json:"payload"`
}

// RTT is the answer of GET /v1/rtt: an estimate from network coordinates.
type RTT struct {
	From  string  `json:"from"`
	To    string  `json:"to"`
	RTTMS float64 `json:"rtt_ms"`
}

// KeyRequest is the body of POST /v1/keys/install, use and remove. The last two
// take a fingerprint in place of the key.
type KeyRequest struct {
	Key         []byte `json:"key"`
	Fingerprint string `json:"fingerprint"`
}

// Keys is the answer of GET /v1/keys. It never holds a key.
type Keys struct {
	// Members counts the live members, and Silent names those that did not answer.
	Members int      `json:"members"`
	Silent  []string `json:"silent"`
	Keys    []Key    `json:"keys"`
}

// Key says how far one gossip key has spread.
type Key struct {
	Fingerprint string `json:"fingerprint"`
	// Installed counts the members that can read with it, and InUse those that
	// also send with it.
	Installed int `json:"installed"`
	InUse     int `json:"in_use"`
}
