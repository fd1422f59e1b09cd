package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/xrash/smetrics"
)

// reader turns values into typed ones. It keeps the first mistake and carries
// on with zero values, so that its callers need no error handling.
type reader struct {
	file string
	err  error
	// names holds the members and the labels so far.
	names []string
}

func (r *reader) failf(v *value, format string, args ...any) {
	if r.err == nil {
		r.err = &Error{r.file, v.line, fmt.Sprintf(format, args...)}
	}
}

func (r *reader) want(v *value, ok bool, what string) bool {
	if !ok {
		r.failf(v, "%s must be %s, not %v", v.key, what, v)
	}
	return ok
}

// keys maps each key that a table may have to what reads it.
type keys map[string]func(v *value)

func (r *reader) table(v *value, known keys, required ...string) {
	choices := slices.Sorted(maps.Keys(known))
	if !r.want(v, v.kind == unstable.Table, "a table with keys among "+strings.Join(choices, ", ")) {
		return
	}
	for _, item := range v.items {
		if read := known[item.key]; read != nil {
			read(item)
		} else {
			r.failf(item, "unknown key %q in %s; %s", item.key, v.key, suggest(item.key, choices))
		}
	}
	for _, key := range required {
		if v.child(key) == nil {
			r.failf(v, "%s needs the key %q", v.key, key)
		}
	}
}

// suggest names the choice nearest to a word, or all of them if none is near.
func suggest(word string, choices []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	distance := func(choice string) int { return smetrics.WagnerFischer(word, choice, 1, 1, 1) }
	nearest := slices.MinFunc(choices, func(a, b string) int { return distance(a) - distance(b) })
	if d := distance(nearest); d <= 2 && 2*d < len(word) || d == 0 {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "use one of " + strings.Join(choices, ", ")
}

func (r *reader) text(v *value) string {
	r.want(v, v.kind == unstable.String, "text in quotes")
	return strings.TrimSpace(v.text)
}

func (r *reader) choice(v *value, choices ...string) string {
	word := r.text(v)
	if !slices.Contains(choices, word) {
		r.failf(v, "%s cannot be %q; %s", v.key, word, suggest(word, choices))
	}
	return word
}

func (r *reader) boolean(v *value) bool {
	return r.want(v, v.kind == unstable.Bool, "true or false") && v.text == "true"
}

// yes reads a key for which false would mean nothing.
func (r *reader) yes(v *value) bool {
	return r.want(v, v.kind == unstable.Bool && v.text == "true", "true or left out")
}

func (r *reader) integer(v *value, least, most int) int {
	n, err := strconv.ParseInt(v.text, 0, 32)
	ok := v.kind == unstable.Integer && err == nil && int(n) >= least && int(n) <= most
	if !r.want(v, ok, fmt.Sprintf("a whole number from %d to %d", least, most)) {
		return least
	}
	return int(n)
}

func (r *reader) number(v *value, least, most float64) float64 {
	n, err := strconv.ParseFloat(strings.ReplaceAll(v.text, "_", ""), 64)
	ok := (v.kind == unstable.Float || v.kind == unstable.Integer) && err == nil && n >= least && n <= most
	r.want(v, ok, fmt.Sprintf("a number from %v to %v", least, most))
	return n
}

func (r *reader) duration(v *value) time.Duration {
	d, err := time.ParseDuration(strings.TrimSpace(v.text))
	r.want(v, v.kind == unstable.String && err == nil && d >= 0 && d <= MaxWait, `a time such as "500ms" or "10s", up to "24h"`)
	return d
}

// who reads one name, label or role, or a list of them.
func (r *reader) who(v *value) Who {
	items := []*value{v}
	if v.kind == unstable.Array {
		items = v.items
	}
	r.want(v, len(items) > 0, "at least one member")
	var who Who
	for _, item := range items {
		r.want(item, item.kind == unstable.String, `a member such as "m1", or a list of them`)
		word := strings.TrimSpace(item.text)
		if known := slices.Concat(r.names, roles); !slices.Contains(known, word) {
			r.failf(item, "there is no member, label or role %q; %s", word, suggest(word, known))
		}
		who = append(who, word)
	}
	return who
}

func (r *reader) groups(v *value) []Who {
	ok := v.kind == unstable.Array && len(v.items) >= 2
	if !r.want(v, ok, `two or more groups, such as [["m1", "m2"], ["m3"]]`) {
		return nil
	}
	groups := make([]Who, len(v.items))
	for i, item := range v.items {
		groups[i] = r.who(item)
	}
	return groups
}
