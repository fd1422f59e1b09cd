package table

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/muster/muster/internal/kv/internal/wire"
)

func apply(t *Table, client uint64, writes ...*wire.Write) *wire.Result {
	batch := &wire.Writes{Client: client, FirstOpen: writes[0].Number, Writes: writes}
	t.Apply(wire.Marshal(&wire.Entry{Writes: []*wire.Writes{batch}}), func(string, uint64) bool { return false })
	return t.Results(client)(writes[len(writes)-1].Number)
}

func put(number uint64, key, value string) *wire.Write {
	return &wire.Write{Number: number, Op: wire.Write_OP_PUT, Key: key, Value: []byte(value)}
}

func TestARepeatOrALateCopyOfAWriteIsNotApplied(t *testing.T) {
	table := New()
	first := apply(table, 1, put(1, "k", "a"))
	apply(table, 2, put(1, "k", "b"))
	if again := apply(table, 1, put(1, "k", "a")); again.Revision != first.Revision {
		t.Errorf("the repeat got revision %d, and the first %d", again.Revision, first.Revision)
	}
	apply(table, 1, put(3, "other", ""))
	apply(table, 1, put(1, "k", "a"), put(2, "k", "given up"))
	if got := string(table.Get(Key + "k").Value); got != "b" {
		t.Errorf("the value is %q", got)
	}
}

func TestAForgottenClientsWriteIsNotAppliedAgain(t *testing.T) {
	table := New()
	old := put(1, "k", "a")
	old.Known = table.Revision()
	apply(table, 1, old)
	for client := range uint64(2 * maxClients) {
		w := put(1, "k", "b")
		w.Known = table.Revision()
		if r := apply(table, 2+client, w); r.Outcome != wire.Result_OUTCOME_DONE {
			t.Fatalf("a new client's write: %v", r)
		}
	}
	// The client is known again by the time that the old copy arrives.
	fresh := put(2, "other", "")
	fresh.Known = table.Revision()
	table.Apply(wire.Marshal(&wire.Entry{Writes: []*wire.Writes{{Client: 1, FirstOpen: 1, Writes: []*wire.Write{fresh}}}}), nil)
	if r := apply(table, 1, old); r.Outcome != wire.Result_OUTCOME_FORGOTTEN || table.Get(Key+"other") == nil || table.clients > maxClients {
		t.Errorf("the old write: %v, with %d clients remembered", r, table.clients)
	}
}

// An agent that stops after a burst never says that it has had its results.
func TestResultsThatNobodyCollectsHaveALimit(t *testing.T) {
	const burst = 4096
	table := New()
	var first *wire.Write
	for id := range uint64(maxResults/burst + 1) {
		writes := []*wire.Write{put(1, "k", fmt.Sprint(id))}
		for n := uint64(2); n <= burst; n++ {
			writes = append(writes, &wire.Write{Number: n, Op: wire.Write_OP_DELETE, Key: "none"})
		}
		for _, w := range writes {
			w.Known = table.Revision()
		}
		if r := apply(table, id, writes...); r == nil || r.Outcome != wire.Result_OUTCOME_DONE {
			t.Fatalf("the last write of client %d: %v", id, r)
		}
		first = cmp.Or(first, writes[0])
	}
	kept := 0
	table.Under(client, func(item *wire.Item) bool {
		kept += len(item.Client.Results)
		return true
	})
	if kept > maxResults {
		t.Errorf("%d results are kept, and the limit is %d", kept, maxResults)
	}
	if r := apply(table, 0, first); r.Outcome != wire.Result_OUTCOME_FORGOTTEN || string(table.Get(Key+"k").Value) == "0" {
		t.Errorf("a repeat of the oldest write: %v", r)
	}
}

func TestSessionsHaveALimit(t *testing.T) {
	table := New()
	for i := range uint64(MaxSessions + 1) {
		r := apply(table, 1, &wire.Write{Number: i + 1, Op: wire.Write_OP_CREATE_SESSION, SessionId: fmt.Sprint(i), Session: &wire.Session{}})
		if (r.Outcome == wire.Result_OUTCOME_TOO_MANY_SESSIONS) != (i == MaxSessions) {
			t.Fatalf("session %d: %v", i, r)
		}
	}
}

// Long keys and large values make tombstones overflow, and copies take several pages.
func TestCopiesAndTheDiskFollowRandomWrites(t *testing.T) {
	random, table, disk := rand.New(rand.NewPCG(1, 2)), New(), map[string][]byte{}
	pad, value := strings.Repeat("-", 2000), strings.Repeat("v", 3000)
	var cursor *wire.Cursor
	copied, number, pages, fresh := map[string]uint64{}, uint64(0), 0, 0
	for round := range 300 {
		for range random.IntN(80) {
			number++
			w := put(number, fmt.Sprint(random.IntN(2), "/", random.IntN(3000), pad), value)
			if random.IntN(400) == 0 {
				w.Op, w.Key = wire.Write_OP_DELETE_PREFIX, w.Key[:3]
			} else if random.IntN(2) == 0 {
				w.Op = wire.Write_OP_DELETE
			}
			apply(table, 1, w)
		}
		for name, record := range table.TakeChanges() {
			if disk[name] = record; record == nil {
				delete(disk, name)
			}
		}
		if round%100 > 60 {
			continue // The reader falls behind the floor.
		}
		page, _ := table.Page(&wire.Read{Name: Key + "1/", Since: cursor})
		if cursor = page.Next; page.Afresh {
			fresh++
			clear(copied)
		}
		for _, item := range page.Items {
			if copied[item.Name] = item.Revision; item.Deleted {
				delete(copied, item.Name)
			}
		}
		if page.More {
			pages++
			continue
		}
		want := map[string]uint64{}
		for _, item := range table.live(Key + "1/") {
			want[item.Name] = item.Revision
		}
		if !maps.Equal(copied, want) {
			t.Fatalf("round %d: the copy has %d keys, and the table %d", round, len(copied), len(want))
		}
	}
	if pages == 0 || fresh < 2 || table.tombstoneBytes > maxTombstoneBytes {
		t.Errorf("%d partial pages, %d fresh starts, and %d bytes of tombstones", pages, fresh, table.tombstoneBytes)
	}

	loaded := New()
	for name, record := range disk {
		if err := loaded.Load(name, record); err != nil {
			t.Fatal(err)
		}
	}
	if !maps.EqualFunc(maps.Collect(table.Records("")), disk, bytes.Equal) || loaded.Len() != len(disk) ||
		loaded.floor != table.floor || loaded.bytes != table.bytes || loaded.keys != table.keys || loaded.byRevision.Len() != table.byRevision.Len() {
		t.Errorf("the disk has %d records, and the table %d", len(disk), table.Len())
	}
}

func TestAPageOfSessionsIsNoLargerThanOneOfKeys(t *testing.T) {
	table, text := New(), strings.Repeat("1", 512)
	for i := range uint64(1000) {
		apply(table, 1, &wire.Write{Number: i + 1, Op: wire.Write_OP_CREATE_SESSION, SessionId: fmt.Sprint(i), Session: &wire.Session{Name: text, Node: text, TtlText: text}})
	}
	if page, _ := table.Page(&wire.Read{Name: Session}); len(wire.Marshal(page)) > PageBytes*11/10 {
		t.Errorf("the page has %d bytes", len(wire.Marshal(page)))
	}
}
