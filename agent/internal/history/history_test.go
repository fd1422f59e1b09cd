package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/api"
)

var night = time.Date(2026, 3, 3, 2, 30, 0, 0, time.UTC)

func entry(kind api.EventType, member, message string) Entry {
	return Entry{HistoryEntry: api.HistoryEntry{Time: night, Type: kind, Member: member, Message: message}}
}

func newFile(write func([]byte) error) (File, *bytes.Buffer) {
	var log bytes.Buffer
	return File{Log: New(), Owner: 7, Write: write, DiskFaulty: func() bool { return false }, Logger: slog.New(slog.NewTextHandler(&log, nil))}, &log
}

func TestCrowdsAndFlappingDoNotPushOutWhatMatters(t *testing.T) {
	l := New()
	l.Add(entry(api.EventLeader, "db2", "db1 crashed"))
	l.Add(entry(api.EventMember, "db1", "crashed"))
	for i := range 5000 {
		joined := entry(api.EventMember, fmt.Sprint("m", i), "joined")
		joined.Routine = true
		l.Add(joined)
		l.Add(entry(api.EventMember, "flapping", "is not ready"))
	}
	all := l.Entries()
	if all[0].Member != "db2" || all[1].Member != "db1" || len(all) != 2+perSubject+room[shelf{api.EventMember, true}] || len(l.subjects) > len(all) {
		t.Errorf("%d entries of %d subjects, which begin with %+v", len(all), len(l.subjects), all[:2])
	}
}

func TestAnOlderEntryNeverOutlastsANewerOneOfItsMember(t *testing.T) {
	l, joined := New(), entry(api.EventMember, "db1", "joined")
	joined.Routine = true
	l.Add(joined)
	l.Add(entry(api.EventMember, "db1", "crashed"))
	for i := range 1000 {
		l.Add(entry(api.EventMember, fmt.Sprint("m", i), "crashed"))
	}
	if last, found := l.Last("db1", ""); found {
		t.Errorf("the last word on db1 is %+v", last)
	}
}

func TestAProblemThatFlapsPushesOutNoOther(t *testing.T) {
	l := New()
	problems := Problems{Log: l, Member: "db1"}
	problems.add(night, "isolated", "it hears no other")
	for range 1000 {
		problems.add(night, "disk-slow", "writes are slow")
	}
	if first := l.Entries(api.EventProblem)[0]; first.Code != "isolated" {
		t.Errorf("the first entry is %+v", first)
	}
}

func TestTheLargestFileIsWithinItsLimit(t *testing.T) {
	f, _ := newFile(nil)
	quotes := strings.Repeat(`"`, 5000)
	for on := range room {
		for i := range 1000 {
			e := entry(on.kind, fmt.Sprint(i, on, quotes), quotes)
			e.Routine, e.OrEarlier, e.Status, e.Cause = on.routine, true, api.Suspect, api.CauseUnreachable
			e.Service, e.Reason, e.ID, e.Boot = quotes, quotes, math.MaxUint64, math.MaxUint64
			if on.kind == api.EventLeader {
				e.Service, e.Previous = "", quotes
			}
			if on.kind == api.EventProblem {
				e.Service, e.Code = "", quotes
			}
			f.Log.Add(e)
		}
	}
	if size := len(f.encode()); size > MaxFileBytes || size < MaxFileBytes/2 {
		t.Errorf("the file has %d bytes", size)
	}
}

func TestOnlyTheDamagedLinesOfAFileAreLost(t *testing.T) {
	saved, _ := newFile(nil)
	for _, name := range []string{"a", "b", "c"} {
		saved.Log.Add(entry(api.EventMember, name, "crashed"))
	}
	whole := string(saved.encode())
	for name, c := range map[string]struct {
		file, want string
		warns      bool
	}{
		"whole":           {whole, "abc", false},
		"through Notepad": {"\ufeff" + strings.ReplaceAll(whole, "\n", " \r\n\r\n"), "abc", false},
		"cut short":       {whole[:len(whole)-9], "ab", true},
		"a hole":          {strings.Replace(whole, `"b"`, "\x00\x00\x00", 1), "ac", true},
		"another file":    {"[1, 2]\n{}\nnull\n", "", true},
		"unreadable":      {"", "", true},
		"a later release": {strings.Replace(whole, `"type":"member"`, `"type":"new"`, 1), "bc", false},
		"a former member": {strings.Replace(whole, `"7"`, `"8"`, 1), "", false},
	} {
		f, log := newFile(nil)
		f.Restore([]byte(c.file))
		got := ""
		for _, e := range f.Log.Entries() {
			if got += e.Member; !e.Time.Equal(night) {
				t.Errorf("%s: %+v", name, e)
			}
		}
		if got != c.want || log.Len() > 0 != c.warns {
			t.Errorf("%s: restored %q, and logged %q", name, got, log)
		}
	}
}

func TestWritesKeepToTheirRateUnderEndlessChurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		f, _ := newFile(func(data []byte) error {
			sizes = append(sizes, len(data))
			return nil
		})
		const seconds = 120
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			defer stop()
			for i := range seconds * 100 {
				f.Log.Add(entry(api.EventMember, fmt.Sprint("m", i%5000), "crashed"))
				time.Sleep(10 * time.Millisecond)
			}
		}()
		_ = f.Run(ctx, func() {})
		total := 0
		for _, size := range sizes[:len(sizes)-2] { // No gap follows the last two.
			total += size
		}
		if len(sizes) < 5 || total > seconds*bytesPerSecond || slices.Max(sizes) > 100<<10 {
			t.Errorf("the writes were %v", sizes)
		}
	})
}

func TestAWriteThatFailsIsRepeatedAndLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		f, log := newFile(func([]byte) error { tries++; return errors.New("read-only") })
		f.Log.Add(entry(api.EventVoter, "", "a step"))
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		if _ = f.Run(ctx, func() {}); tries < 10 || strings.Count(log.String(), "read-only") != 1 {
			t.Errorf("%d tries, and the log %q", tries, log)
		}
	})
}

func TestAWriteThatHangsHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mended := make(chan struct{})
		defer close(mended)
		f, _ := newFile(func([]byte) error { <-mended; return nil })
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			defer stop()
			for range 60 {
				f.Log.Add(entry(api.EventVoter, "", "a step"))
				time.Sleep(time.Second)
			}
		}()
		began := time.Now()
		if err := f.Run(ctx, func() {}); err != nil || time.Since(began) != time.Minute+lastWriteTimeout {
			t.Errorf("it ended after %v, with %v", time.Since(began), err)
		}
	})
}
