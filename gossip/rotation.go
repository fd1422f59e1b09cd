package gossip

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/serf/serf"
)

const (
	// MaxKeys bounds a ring: a packet that fits no key is tried with each.
	MaxKeys = 16
	// Answers come by UDP, so those who stay silent are asked again.
	keyTries = 3
	// maxKeyWait keeps a list and a change, with all their tries, under 25 s.
	maxKeyWait = 4 * time.Second
	// maxNamedBytes is how many bytes of names fit in a query's filter.
	maxNamedBytes = 600
)

var (
	errNoKeys   = errors.New("this cluster has no gossip key; to get one, restart every agent with --key-file")
	errRotating = errors.New("this agent is making another change of keys; try again when that has ended")
)

// KeyCount says on how many members a key is installed, and how many send with it.
type KeyCount struct {
	Fingerprint      string
	Installed, InUse int
}

// KeyCensus is what the live members say about their keys.
type KeyCensus struct {
	Members int
	Silent  []string
	Keys    []KeyCount
}

// KeyRef is a key, or else the fingerprint of one that some member has.
type KeyRef struct {
	Key         []byte
	Fingerprint string
}

// rings holds each member's keys, the one in use first.
type rings map[string][][]byte

// ListKeys asks every live member for its keys.
func (n *Node) ListKeys(ctx context.Context) (KeyCensus, error) {
	all, silent, err := n.gatherRings(ctx)
	counts := map[string]KeyCount{}
	for _, ring := range all {
		for i, key := range ring {
			name := fingerprint(key)
			c := counts[name]
			c.Fingerprint = name
			if c.Installed++; i == 0 {
				c.InUse++
			}
			counts[name] = c
		}
	}
	keys := slices.SortedFunc(maps.Values(counts), func(a, b KeyCount) int { return strings.Compare(a.Fingerprint, b.Fingerprint) })
	return KeyCensus{Members: len(all) + len(silent), Silent: silent, Keys: keys}, err
}

// InstallKey lets every live member read with a key. Like UseKey and RemoveKey,
// it returns a sentence that says what was done.
func (n *Node) InstallKey(ctx context.Context, key []byte) (string, error) {
	if !n.rotating.TryLock() {
		return "", errRotating
	}
	defer n.rotating.Unlock()
	if n.keyring == nil {
		return "", errNoKeys
	}
	if ring := n.keyring.GetKeys(); len(ring) >= MaxKeys && !hasKey(ring, key) {
		return "", fmt.Errorf("%d keys are installed, which is the limit; remove one first", len(ring))
	}
	return n.changeKeys(ctx, "install-key", key, "installed on")
}

// UseKey makes every live member send with a key, if all can read with it.
func (n *Node) UseKey(ctx context.Context, ref KeyRef) (string, error) {
	if !n.rotating.TryLock() {
		return "", errRotating
	}
	defer n.rotating.Unlock()
	key, lacking, err := n.checkKey(ctx, ref, func(ring [][]byte, key []byte) bool { return !hasKey(ring, key) })
	if err != nil {
		return "", err
	}
	if len(lacking) > 0 {
		return "", fmt.Errorf(`key %s is not installed on %s, which would be cut off; run "muster keys install" first`, fingerprint(key), few(lacking, ", "))
	}
	return n.changeKeys(ctx, "use-key", key, "in use on")
}

// RemoveKey takes a key from every live member, if none sends with it.
func (n *Node) RemoveKey(ctx context.Context, ref KeyRef) (string, error) {
	if !n.rotating.TryLock() {
		return "", errRotating
	}
	defer n.rotating.Unlock()
	key, using, err := n.checkKey(ctx, ref, func(ring [][]byte, key []byte) bool { return hasKey(ring[:1], key) })
	if err != nil {
		return "", err
	}
	if len(using) > 0 {
		return "", fmt.Errorf(`key %s is in use on %s; switch to another with "muster keys use" first`, fingerprint(key), few(using, ", "))
	}
	return n.changeKeys(ctx, "remove-key", key, "gone from")
}

// checkKey finds a key, and the members that a change to it would harm. Serf
// makes no such check, and so lets a slip split the cluster.
func (n *Node) checkKey(ctx context.Context, ref KeyRef, harms func(ring [][]byte, key []byte) bool) (key []byte, harmed []string, err error) {
	all, silent, err := n.gatherRings(ctx)
	if err != nil {
		return nil, nil, err
	}
	if len(silent) > 0 {
		return nil, nil, fmt.Errorf(`nothing was changed, since %s did not list their keys; see "muster status" there, and try again`, few(silent, ", "))
	}
	key = ref.Key
	for _, ring := range all {
		if at := slices.IndexFunc(ring, func(k []byte) bool { return fingerprint(k) == ref.Fingerprint }); at >= 0 {
			key = ring[at]
		}
	}
	if len(key) == 0 {
		return nil, nil, errors.New(`no member has a key with that fingerprint; "muster keys list" shows them`)
	}
	for name, ring := range all {
		if harms(ring, key) {
			harmed = append(harmed, name)
		}
	}
	return key, harmed, nil
}

func (n *Node) gatherRings(ctx context.Context) (rings, []string, error) {
	answers, silent, err := n.askKeys(ctx, "list-keys", nil)
	all := rings{}
	for name, a := range answers {
		var ring [][]byte
		for _, text := range append([]string{a.PrimaryKey}, a.Keys...) {
			if key, err := base64.StdEncoding.DecodeString(text); err == nil && len(key) > 0 {
				ring = append(ring, key)
			}
		}
		if len(ring) == 0 {
			silent = append(silent, name)
		} else {
			all[name] = distinct(ring)
		}
	}
	slices.Sort(silent)
	return all, silent, err
}

func (n *Node) changeKeys(ctx context.Context, op string, key []byte, outcome string) (string, error) {
	answers, silent, err := n.askKeys(ctx, op, key)
	if err != nil {
		return "", err
	}
	total := len(answers) + len(silent)
	var failures []string
	for _, name := range silent {
		failures = append(failures, name+" did not answer")
	}
	for name, a := range answers {
		if !a.Result {
			failures = append(failures, fmt.Sprintf("%s said %.100q", name, a.Message))
		}
	}
	done := fmt.Sprintf("key %s is %s %d of %d live members", fingerprint(key), outcome, total-len(failures), total)
	if len(failures) > 0 {
		return "", fmt.Errorf(`%s (%s); see "muster status" there, and run this again`, done, few(failures, "; "))
	}
	var down []string
	for name, live := range n.roll() {
		if !live {
			down = append(down, name)
		}
	}
	if len(down) > 0 {
		done += fmt.Sprintf("; those that are down (%s) have missed this, and need the new keys in their key files", few(down, ", "))
	}
	return done, nil
}

// askKeys makes one of Serf's key queries. Serf's KeyManager would do it once,
// and only count those who stay silent.
func (n *Node) askKeys(ctx context.Context, op string, key []byte) (answers map[string]keyAnswer, silent []string, err error) {
	if n.keyring == nil {
		return nil, nil, errNoKeys
	}
	if err := n.swim.awaitClocks(ctx); err != nil {
		return nil, nil, err
	}
	answers = map[string]keyAnswer{}
	silent = n.liveNames()
	for try := 0; try < keyTries && len(silent) > 0; try++ {
		params := &serf.QueryParam{Timeout: min(n.swim.serf.DefaultQueryTimeout(), maxKeyWait)}
		if try > 0 && len(strings.Join(silent, "   ")) <= maxNamedBytes {
			params.FilterNodes = silent
		}
		result, err := n.swim.ask(ctx, serf.InternalQueryPrefix+op, encodeKeyRequest(key), params, silent)
		if err != nil {
			return nil, nil, err
		}
		for name, payload := range result.Responses {
			answers[name] = decodeKeyAnswer(payload)
		}
		silent = slices.DeleteFunc(n.liveNames(), func(name string) bool { _, ok := answers[name]; return ok })
	}
	return answers, silent, nil
}
