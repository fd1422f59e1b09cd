// Package servicedef checks the definition of a service and fills in its
// defaults. The agent's file and its API both come through here, so that they
// accept the same things, and a refusal can name the field at fault.
package servicedef

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/muster/muster/api"
)

// The limits on one member's services. Every other member keeps a copy of them.
const (
	MaxServices = 64
	// MaxBytes counts names, IDs, tags, meta and Labels.
	MaxBytes = 16 << 10

	maxChecks = 4
	maxID     = 128
	maxTag    = 255
)

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// IsName reports whether a service can have this name.
func IsName(name string) bool { return dnsLabel.MatchString(name) }

// Source is where a definition comes from, which decides what it may do.
type Source int

const (
	// File is the agent's configuration. Only it may run commands or reach other hosts.
	File Source = iota
	// Added is the API, for a service that outlasts a restart.
	Added
	// Offered is the API, for a service that lasts while its request stays open.
	// That is a check of sorts, so it needs no other.
	Offered
)

// Service is a definition that has been checked.
type Service struct {
	Source   Source
	ID, Name string
	// IP is not valid for a service at its member's address.
	IP     netip.Addr
	Port   uint16
	Tags   []string
	Meta   map[string]string
	Checks []Check
	// Labels is nil unless the service came through Consul's API.
	Labels *Labels
}

// Error is a fault in one field, which it names as the API does.
type Error struct {
	// Service is the index of the definition, from ParseFile.
	Service int
	// Check is the index in Checks, or -1 for a field outside that list.
	Check   int
	Field   string
	Problem string
}

func (e *Error) Error() string {
	if e.Check >= 0 {
		return fmt.Sprintf("checks[%d].%s: %s", e.Check, e.Field, e.Problem)
	}
	return e.Field + ": " + e.Problem
}

func bad(field, format string, args ...any) *Error {
	return &Error{Check: -1, Field: field, Problem: fmt.Sprintf(format, args...)}
}

// Parse checks one definition. Its error is an *Error.
func Parse(def api.ServiceDefinition, source Source) (Service, error) {
	s, err := parse(def, source)
	if err != nil {
		return Service{}, err
	}
	return s, nil
}

// ParseFile checks the definitions of the agent's configuration, each alone and
// all together. Its error is an *Error.
func ParseFile(defs []api.ServiceDefinition) ([]Service, error) {
	var services []Service
	for i, def := range defs {
		s, err := parse(def, File)
		if err == nil && slices.ContainsFunc(services, func(o Service) bool { return o.ID == s.ID }) {
			err = bad("id", "two services have the ID %q; give each an id of its own", s.ID)
		}
		if services = append(services, s); err == nil {
			if tooMany := CheckRoom(services); tooMany != nil {
				err = bad("name", "%v", tooMany)
			}
		}
		if err != nil {
			err.Service = i
			return nil, err
		}
	}
	return services, nil
}

// CheckRoom refuses more than one member may have.
func CheckRoom(services []Service) error {
	if len(services) > MaxServices {
		return fmt.Errorf("this member would have %d services, and the limit is %d; remove one first", len(services), MaxServices)
	}
	size := 0
	for _, s := range services {
		size += len(s.ID) + len(s.Name) + len(strings.Join(s.Tags, ",")) + len(strings.Join(s.Labels.texts(), ""))
		for key, value := range s.Meta {
			size += len(key) + len(value) + len("=,")
		}
	}
	if size > MaxBytes {
		return fmt.Errorf("the names, tags and meta of this member's services would take %d bytes, and the limit is %d; shorten or remove some", size, MaxBytes)
	}
	return nil
}

func parse(def api.ServiceDefinition, source Source) (Service, *Error) {
	s, err := parseAllButChecks(def, source)
	if err == nil {
		err = s.setChecks(def)
	}
	return s, err
}

func parseAllButChecks(def api.ServiceDefinition, source Source) (Service, *Error) {
	s := Service{Source: source, ID: cmp.Or(def.ID, def.Name), Name: cmp.Or(def.Name, def.ID), Port: uint16(def.Port)}
	switch {
	case s.Name == "":
		return s, bad("name", `give the service a name, such as "web"`)
	case !dnsLabel.MatchString(s.Name):
		return s, bad("name", "%.80q is not a DNS label; use up to 63 lower-case letters, digits and hyphens, with no hyphen at either end", s.Name)
	case len(s.ID) > maxID || !isText(s.ID) || strings.Contains(s.ID, " "):
		return s, bad("id", "%.80q will not do; give one word of up to %d bytes", s.ID, maxID)
	case def.Port != int(s.Port):
		return s, bad("port", "%d is out of range; give one from 1 to 65535", def.Port)
	}
	if def.Address != "" {
		ip, err := netip.ParseAddr(def.Address)
		if ip = ip.Unmap(); err != nil || ip.IsUnspecified() || ip.IsMulticast() || ip.Zone() != "" {
			return s, bad("address", "%.80q will not do; give an IP address that others can dial, with no port, or leave it out for the member's", def.Address)
		}
		s.IP = ip
	}
	err := s.setLabels(def)
	return s, err
}

func (s *Service) setLabels(def api.ServiceDefinition) *Error {
	for _, tag := range def.Tags {
		if tag == "" || len(tag) > maxTag || !isText(tag) {
			return bad("tags", "%.80q will not do; give from 1 to %d bytes of text, on one line", tag, maxTag)
		}
	}
	for key, value := range def.Meta {
		if key == "" || !isText(key) || !isText(value) {
			return bad("meta", "%.80q will not do; give a key and a value that are text, on one line", key)
		}
	}
	if len(def.Tags) > 0 {
		s.Tags = slices.Clone(def.Tags)
	}
	if len(def.Meta) > 0 {
		s.Meta = maps.Clone(def.Meta)
	}
	return nil
}

func (s *Service) setChecks(def api.ServiceDefinition) *Error {
	switch none := def.Check == (api.Check{}); {
	case len(def.Checks) > maxChecks:
		return bad("checks", "there are %d; give at most %d", len(def.Checks), maxChecks)
	case len(def.Checks) > 0 && !none:
		return bad("checks", "there is also a check outside the list; move it in")
	case len(def.Checks) == 0 && none && s.Port == 0 && s.Source == Offered:
		return nil
	case len(def.Checks) == 0:
		c, err := s.parseCheck(def.Check)
		s.Checks = []Check{c}
		return err
	}
	for i, given := range def.Checks {
		c, err := s.parseCheck(given)
		if err != nil {
			err.Check = i
			return err
		}
		s.Checks = append(s.Checks, c)
	}
	return nil
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }
