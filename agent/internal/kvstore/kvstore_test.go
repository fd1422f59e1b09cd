package kvstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/agent/internal/mailbox"
	"github.com/muster/muster/agent/internal/solevoter"
	"github.com/muster/muster/internal/kv"
	"github.com/muster/muster/leader"
)

// voter is a sole voter's loop.
type voter struct {
	box     *mailbox.Mailbox
	machine *leader.Machine
}

func (v voter) pause() (resume func()) {
	resumed := make(chan struct{})
	v.box.Post(func(time.Time) { <-resumed })
	synctest.Wait()
	return func() { close(resumed) }
}

// run gives a test the store of a sole voter, in simulated time.
func run(t *testing.T, test func(t *testing.T, s *Store, v voter)) {
	synctest.Test(t, func(t *testing.T) {
		box := solevoter.NewMailbox()
		s := New(solevoter.ID, 1, solevoter.Lease, box)
		m := solevoter.Start(t, box, s.Service())
		ctx, stop := context.WithCancel(t.Context())
		var parts sync.WaitGroup
		defer parts.Wait()
		defer stop()
		parts.Go(func() { _ = s.Run(ctx) })
		put(t, s, "first", "")
		test(t, s, voter{box, m})
	})
}

func put(t *testing.T, s *Store, key, value string) uint64 {
	t.Helper()
	result, err := s.Write(t.Context(), kv.Write{Op: kv.Put, Key: key, Value: []byte(value)})
	if err != nil {
		t.Fatal(err)
	}
	return result.Revision
}

func wantError(t *testing.T, err error, code kv.Code, words string) {
	t.Helper()
	if e, ok := errors.AsType[*kv.Error](err); !ok || e.Code != code || !strings.Contains(e.Message, words) {
		t.Errorf("got %v, want %s with %q", err, code, words)
	}
}

// watch starts watchers, and returns what ends them.
func watch(t *testing.T, s *Store, count int, sel func(i int) kv.Selection) (end func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var watchers sync.WaitGroup
	for i := range count {
		watchers.Go(func() { _, _ = s.Wait(ctx, sel(i), 1<<62, time.Hour) })
	}
	synctest.Wait()
	return func() {
		cancel()
		watchers.Wait()
	}
}

func TestWatchersShareOneCopyAndWakeOnlyForTheirOwnKeys(t *testing.T) {
	run(t, func(t *testing.T, s *Store, _ voter) {
		before, got := put(t, s, "a/x", "1"), make(chan *kv.Copy, 100)
		for range cap(got) {
			go func() {
				found, _ := s.Wait(t.Context(), kv.Prefix("a/"), before, time.Minute)
				got <- found
			}()
		}
		put(t, s, "b/x", "1")
		if time.Sleep(30 * time.Second); len(got) > 0 {
			t.Fatal("a watcher was woken for another key")
		}
		after := put(t, s, "a/y", "1")
		synctest.Wait()
		for first := <-got; len(got) > 0; {
			if found := <-got; found != first || found.Revision != after || found.Len() != 2 {
				t.Fatalf("one watcher got %+v, and another %+v", first, found)
			}
		}
		time.Sleep(2 * linger)
		s.mirrors.mu.Lock()
		defer s.mirrors.mu.Unlock()
		if len(s.mirrors.bySelection) != 0 || s.mirrors.bytes != 0 {
			t.Errorf("%d copies are kept for nobody", len(s.mirrors.bySelection))
		}
	})
}

func TestAWaitThatEndsWithNoLeaderIsAnErrorAndNotOldNews(t *testing.T) {
	run(t, func(t *testing.T, s *Store, v voter) {
		revision, ended := put(t, s, "k", "1"), make(chan error)
		go func() {
			_, err := s.Wait(t.Context(), kv.OneKey("k"), revision, time.Minute)
			ended <- err
		}()
		synctest.Wait()
		defer v.pause()()
		start := time.Now()
		if wantError(t, <-ended, kv.NoLeader, "cannot be read"); time.Since(start) > time.Minute+7*time.Second {
			t.Errorf("that took %v", time.Since(start))
		}
	})
}

func TestAWaitEndsSoonAfterAnElectionIsOverdue(t *testing.T) {
	run(t, func(t *testing.T, s *Store, v voter) {
		revision, start := put(t, s, "k", "1"), time.Now()
		time.AfterFunc(time.Second, func() { v.box.Post(v.machine.Stop) })
		_, err := s.Wait(t.Context(), kv.OneKey("k"), revision, time.Hour)
		if wantError(t, err, kv.NoLeader, "no leader"); time.Since(start) < 6*time.Second || time.Since(start) > 9*time.Second {
			t.Errorf("that took %v", time.Since(start))
		}
	})
}

func TestAWriteThatWasGivenUpDoesNotBeginLater(t *testing.T) {
	run(t, func(t *testing.T, s *Store, v voter) {
		resume := v.pause()
		_, err := s.Write(t.Context(), kv.Write{Op: kv.Put, Key: "late"})
		wantError(t, err, kv.OutcomeUnknown, "may or may not")
		resume()
		put(t, s, "next", "")
		if found, err := s.Read(t.Context(), kv.OneKey("late")); err != nil || found.Len() != 0 || s.calls != 0 {
			t.Errorf("got %+v, %v, with %d calls open", found, err, s.calls)
		}
	})
}

func TestEachLimitIsRefusedAtOnceByName(t *testing.T) {
	run(t, func(t *testing.T, s *Store, v voter) {
		list := func(prefix string) error {
			_, err := s.Read(t.Context(), kv.Prefix(prefix))
			return err
		}
		write := func(key string, bytes int) error {
			_, err := s.Write(t.Context(), kv.Write{Op: kv.Put, Key: key, Value: make([]byte, bytes)})
			return err
		}
		start := time.Now()
		wantError(t, write(strings.Repeat("k", kv.MaxKeyBytes+1), 0), kv.TooLarge, "2048")
		wantError(t, write("k", kv.MaxValueBytes+1), kv.TooLarge, "512 KiB")
		wantError(t, write("\xff", 0), kv.Invalid, "UTF-8")

		end := watch(t, s, MaxSelections, func(i int) kv.Selection { return kv.OneKey(fmt.Sprint(i)) })
		wantError(t, list("one more"), kv.Busy, "2048 different keys")
		end()
		end = watch(t, s, MaxWatchers, func(int) kv.Selection { return kv.OneKey("0") })
		wantError(t, list("one more"), kv.Busy, "8192 watchers")
		end()

		resume := v.pause()
		var writers sync.WaitGroup
		value := make([]byte, kv.MaxValueBytes)
		for i := range MaxWriteBytes / len(value) {
			writers.Go(func() {
				_, _ = s.Write(t.Context(), kv.Write{Op: kv.Put, Key: fmt.Sprint("overlap/", i%30), Value: value})
			})
		}
		synctest.Wait()
		wantError(t, write("k", 1), kv.Busy, "40 MiB")
		if time.Since(start) > 0 {
			t.Errorf("the refusals took %v", time.Since(start))
		}
		resume()
		writers.Wait()

		end = watch(t, s, 4, func(i int) kv.Selection { return kv.Prefix("overlap/"[:i]) })
		time.Sleep(time.Second)
		wantError(t, list("overlap/"), kv.Busy, "64 MiB")
		if end(); list("overlap/") != nil {
			t.Error("copies that nobody uses are in the way")
		}
	})
}
