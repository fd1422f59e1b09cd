package consul

import (
	"errors"
	"iter"
	"net/http"
	"strconv"
	"strings"

	"github.com/muster/muster/agent/internal/kvstore"
	"github.com/muster/muster/internal/kv"
)

// oldSeparator is how Consul's first releases spelled it, and it still takes that.
const oldSeparator = "seperator" //nolint:misspell // See above.

type keys struct{ store *kvstore.Store }

func (k keys) routes() []route {
	params := []string{"recurse", "keys", "separator", oldSeparator, "raw", "cas", "flags", "acquire", "release"}
	return []route{{path: "kv/", params: params, get: k.get, put: k.put, delete: k.delete}}
}

type keyEntry struct {
	LockIndex   uint64
	Key         string
	Flags       uint64
	Value       []byte
	Session     string `json:",omitempty"`
	CreateIndex uint64
	ModifyIndex uint64
}

var errNoKey = &refusal{http.StatusBadRequest, "Missing key name"}

// read blocks if the call asks for that, and sets the headers of the answer.
func read(c *call, store *kvstore.Store, sel kv.Selection) (found *kv.Copy, err error) {
	if c.wait > 0 {
		found, err = store.Wait(c.r.Context(), sel, c.index, c.wait)
	} else {
		found, err = store.Read(c.r.Context(), sel)
	}
	if err == nil {
		c.setIndex(found.Revision, true)
	}
	return found, err
}

func (k keys) get(c *call) error {
	sel := kv.OneKey(c.arg)
	if c.query.Has("keys") || c.query.Has("recurse") {
		sel = kv.Prefix(c.arg)
	} else if c.arg == "" {
		return errNoKey
	}
	found, err := read(c, k.store, sel)
	switch {
	case err != nil:
		return err
	case found.Len() == 0 && (c.arg != "" || !c.query.Has("keys")): // The names in an empty store are an empty list.
		c.w.WriteHeader(http.StatusNotFound)
		return nil
	case c.query.Has("keys"):
		separator := c.query.Get(oldSeparator)
		if c.query.Has("separator") {
			separator = c.query.Get("separator")
		}
		return answerEach(c, names(found, c.arg, separator))
	case c.query.Has("raw") && sel.Single():
		c.begin(http.StatusOK, "text/plain; charset=utf-8")
		for e := range found.Entries() {
			_, _ = c.w.Write(e.Value) // The client has gone.
		}
		return nil
	}
	return answerEach(c, entries(found))
}

func entries(found *kv.Copy) iter.Seq[keyEntry] {
	return func(yield func(keyEntry) bool) {
		for e := range found.Entries() {
			if len(e.Value) == 0 {
				e.Value = nil
			}
			if !yield(keyEntry{e.LockIndex, e.Key, e.Flags, e.Value, e.Session, e.Created, e.Revision}) {
				return
			}
		}
	}
}

// names cuts each key after the first separator beyond the prefix, like the listing of a folder.
func names(found *kv.Copy, prefix, separator string) iter.Seq[string] {
	return func(yield func(string) bool) {
		last := ""
		for e := range found.Entries() {
			name := e.Key
			if at := strings.Index(name[len(prefix):], separator); separator != "" && at >= 0 {
				name = name[:len(prefix)+at+len(separator)]
			}
			if name != last && !yield(name) {
				return
			}
			last = name
		}
	}
}

func (k keys) put(c *call) (err error) {
	w := kv.Write{Op: kv.Put, Key: c.arg, ConsulRules: true}
	if c.arg == "" {
		return errNoKey
	} else if err := c.atMostOne("cas", "acquire", "release"); err != nil {
		return err
	}
	flags, err := c.number("flags")
	if err != nil {
		return err
	} else if flags != nil {
		w.Flags = *flags
	}
	if w.IfRevision, err = c.number("cas"); err != nil {
		return err
	}
	if c.query.Has("acquire") {
		w.Op, w.Session.ID = kv.Acquire, c.query.Get("acquire")
	} else if c.query.Has("release") {
		w.Op, w.Session.ID = kv.Release, c.query.Get("release")
	}
	if w.Op != kv.Put && w.Session.ID == "" {
		return failure("missing session: give the ID from session/create")
	}
	if w.Value, err = c.body(kv.MaxValueBytes); err != nil {
		return err
	}
	_, err = k.store.Write(c.r.Context(), w)
	return answerWrite(c, err)
}

func (k keys) delete(c *call) (err error) {
	w := kv.Write{Op: kv.Delete, Key: c.arg}
	if err := c.atMostOne("recurse", "cas"); err != nil {
		return err
	} else if c.query.Has("recurse") {
		w.Op = kv.DeletePrefix
	} else if c.arg == "" {
		return errNoKey
	}
	if w.IfRevision, err = c.number("cas"); err != nil {
		return err
	}
	_, err = k.store.Write(c.r.Context(), w)
	if e, ok := errors.AsType[*kv.Error](err); ok && e.Code == kv.WrongRevision && e.Revision == 0 {
		err = nil // To Consul, a key that is gone already has been deleted, whatever its index was.
	}
	return answerWrite(c, err)
}

// answerWrite says false for a condition that did not hold.
func answerWrite(c *call, err error) error {
	if code := codeOf(err); err != nil && code != kv.WrongRevision && code != kv.Held {
		return err
	}
	return answer(c, err == nil)
}

func (c *call) atMostOne(params ...string) error {
	var given []string
	for _, name := range params {
		if c.query.Has(name) {
			given = append(given, name)
		}
	}
	if len(given) > 1 {
		return badRequest("Conflicting flags: give only one of %s", strings.Join(given, " and "))
	}
	return nil
}

// number is nil for a parameter that is left out.
func (c *call) number(name string) (*uint64, error) {
	if !c.query.Has(name) {
		return nil, nil
	}
	n, err := strconv.ParseUint(c.query.Get(name), 10, 64)
	if err != nil {
		return nil, failure("%s=%.40q: give a whole number of up to 64 bits, with no sign", name, c.query.Get(name))
	}
	return &n, nil
}
