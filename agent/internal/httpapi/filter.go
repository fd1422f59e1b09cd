package httpapi

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
)

const maxPattern = 1024

var (
	statuses   = []api.MemberStatus{api.Alive, api.Suspect, api.Failed, api.Left}
	eventTypes = []api.EventType{api.EventSnapshot, api.EventMember, api.EventReady, api.EventForget, api.EventLeader, api.EventVoter, api.EventUser, api.EventLock}
)

// filter holds the tests that a member must all pass.
type filter []func(api.Member) bool

func (f filter) apply(members []api.Member) []api.Member {
	kept := make([]api.Member, 0, len(members))
	for _, m := range members {
		if !slices.ContainsFunc(f, func(passes func(api.Member) bool) bool { return !passes(m) }) {
			kept = append(kept, withTags(m))
		}
	}
	return kept
}

func parseFilter(rawQuery string) (filter, error) {
	query, err := parseQuery(rawQuery, "name", "status", "tag", "ready")
	if err != nil {
		return nil, err
	}
	var f filter
	for _, key := range slices.Sorted(maps.Keys(query)) {
		for _, value := range query[key] {
			test, err := parseTest(key, value)
			if err != nil {
				return nil, fmt.Errorf("bad %s filter %.100q: %w", key, value, err)
			}
			f = append(f, test)
		}
	}
	return f, nil
}

func parseTest(key, value string) (func(api.Member) bool, error) {
	switch key {
	case "name":
		matches, err := anchored(value)
		return func(m api.Member) bool { return matches(m.Name) }, err
	case "status":
		matches, err := anchored(value)
		// An empty list for "dead" would tell a script that all is well.
		if err == nil && !slices.ContainsFunc(statuses, func(s api.MemberStatus) bool { return matches(string(s)) }) {
			err = fmt.Errorf("it matches none of %v", statuses)
		}
		return func(m api.Member) bool { return matches(string(m.Status)) }, err
	case "tag":
		tag, pattern, ok := strings.Cut(value, "=")
		if !ok || tag == "" {
			return nil, fmt.Errorf("write it as key=value")
		}
		matches, err := anchored(pattern)
		// As in Serf, a missing tag is an empty one.
		return func(m api.Member) bool { return matches(m.Tags[tag]) }, err
	}
	want, err := strconv.ParseBool(value)
	if err != nil {
		return nil, fmt.Errorf("use true or false")
	}
	return func(m api.Member) bool { return m.Ready == want }, nil
}

// anchored compiles a pattern that must match a whole value.
func anchored(pattern string) (func(string) bool, error) {
	if len(pattern) > maxPattern {
		return nil, fmt.Errorf("keep it within %d bytes", maxPattern)
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%w; write a regular expression, such as db.*", err)
	}
	re.Longest()
	return func(s string) bool { return slices.Equal(re.FindStringIndex(s), []int{0, len(s)}) }, nil
}

func parseTypes(rawQuery string) ([]api.EventType, error) {
	query, err := parseQuery(rawQuery, "type")
	if err != nil {
		return nil, err
	}
	var types []api.EventType
	for _, value := range query["type"] {
		for name := range strings.SplitSeq(value, ",") {
			t := api.EventType(strings.TrimSpace(name))
			if !slices.Contains(eventTypes, t) {
				return nil, fmt.Errorf("no event has the type %.100q; use one of %v", name, eventTypes)
			}
			types = append(types, t)
		}
	}
	return types, nil
}

// parseQuery refuses unknown parameters: a misspelt filter would select everything.
func parseQuery(rawQuery string, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, fmt.Errorf("bad query: %w; percent-encode its values", err)
	}
	for key := range query {
		if !slices.Contains(known, key) {
			return nil, fmt.Errorf("unknown parameter %.100q; this route takes %s", key, strings.Join(known, ", "))
		}
	}
	return query, nil
}
