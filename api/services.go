package api

import "time"

// Services is the body of GET /v1/services and GET /v1/services/{name}.
type Services struct {
	// Services is sorted by name, then by member, then by ID.
	Services []Service `json:"services"`
}

// Service is one instance of a service, as the answering agent sees it.
type Service struct {
	Name string `json:"name"`
	// ID tells apart the instances on one member.
	ID     string `json:"id"`
	Member string `json:"member"`
	// Addr is an IP address and a port. The port is 0 if the service has none.
	Addr string            `json:"addr"`
	Tags []string          `json:"tags"`
	Meta map[string]string `json:"meta,omitempty"`
	// Healthy is true while the member is ready and no check is failing.
	Healthy bool `json:"healthy"`
	// Reason and Message say why it is not healthy. Reason is ReasonCheckFailed,
	// ReasonNotChecked, ReasonFlapping, or the reason why the member is not ready.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Since is when Healthy last changed here.
	Since  time.Time     `json:"since"`
	Checks []CheckResult `json:"checks"`
	// Removed is set only in an Event: the instance is no longer listed.
	Removed bool `json:"removed,omitempty"`
}

// The reasons why a service on a ready member is not healthy.
const (
	ReasonCheckFailed = "CheckFailed"
	ReasonNotChecked  = "NotChecked" // A check has had no result since it, or the agent, started.
	ReasonFlapping    = "Flapping"   // A check passes, but has failed too often to be trusted yet.
	ReasonRemoved     = "Removed"    // Only in an Event, with Service.Removed.
)

// CheckKind says how a check finds out whether a service works.
type CheckKind string

// The kinds of check.
const (
	CheckTCP     CheckKind = "tcp"
	CheckHTTP    CheckKind = "http"
	CheckCommand CheckKind = "command"
	CheckTTL     CheckKind = "ttl"
)

// CheckStatus is the verdict of one check.
type CheckStatus string

// The statuses of a check. Only the first two leave its service healthy.
const (
	CheckPassing  CheckStatus = "passing"
	CheckWarning  CheckStatus = "warning"
	CheckFailing  CheckStatus = "failing"
	CheckPending  CheckStatus = "pending"
	CheckFlapping CheckStatus = "flapping"
)

// CheckResult is the state of one of a service's checks.
type CheckResult struct {
	Kind   CheckKind   `json:"kind"`
	Status CheckStatus `json:"status"`
	// Output is the start of what the check said. In a list of services it is
	// empty for a check that passes; a MemberDetail has the last output of each.
	Output string `json:"output"`
}

// ServiceDefinition is the body of PUT /v1/self/services/{id}.
type ServiceDefinition struct {
	// Name is a DNS label. Either of Name and ID defaults to the other.
	Name string `json:"name"`
	ID   string `json:"id,omitempty"`
	Port int    `json:"port"`
	// Address is the service's IP address, if that is not the member's.
	Address string            `json:"address,omitempty"`
	Tags    []string          `json:"tags,omitempty"`
	Meta    map[string]string `json:"meta,omitempty"`
	// Check is the service's check. If it names no kind, it is a TCP connection to Port.
	Check
	// Checks takes the place of Check for a service that has several.
	Checks []Check `json:"checks,omitempty"`
}

// Check says how to find out whether a service works. At most one of TCP, HTTP,
// Command and TTLMS is set. Zero selects the default of any other field.
type Check struct {
	// TCP is a host and port to connect to.
	TCP string `json:"tcp,omitempty"`
	// HTTP is a path on the service's port, or an http or https URL.
	HTTP string `json:"http,omitempty"`
	// TLSSkipVerify accepts any certificate from an https URL.
	TLSSkipVerify bool `json:"tls_skip_verify,omitempty"`
	// Command is run by /bin/sh. The HTTP API refuses it.
	Command string `json:"command,omitempty"`
	// TTLMS is how long each report from the service itself counts.
	TTLMS      int64 `json:"ttl_ms,omitempty"`
	IntervalMS int64 `json:"interval_ms,omitempty"`
	TimeoutMS  int64 `json:"timeout_ms,omitempty"`
	// Fall and Rise are how many failures, or passes, in a row change the verdict.
	Fall int `json:"fall,omitempty"`
	Rise int `json:"rise,omitempty"`
}

// CheckReport is the body of POST /v1/self/services/{id}/pass, warn and fail.
type CheckReport struct {
	Message string `json:"message"`
}
