package feed

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/muster/muster/api"
)

// publish adds event n, and a snapshot that says which event it follows.
func publish(f *Feed, n int) {
	ev := api.Event{Type: api.EventVoter, Message: strconv.Itoa(n)}
	f.Publish(func() api.Event { return ev }, ev)
}

// watch returns a stream that is read only as fast as the test reads it.
func watch(t *testing.T, f *Feed) <-chan api.Event {
	events := make(chan api.Event)
	go func() {
		_ = f.Watch(t.Context(), func(ev api.Event) error {
			select {
			case events <- ev:
			case <-t.Context().Done():
			}
			return nil
		})
	}()
	synctest.Wait()
	return events
}

func want(t *testing.T, events <-chan api.Event, typ api.EventType, n int) {
	t.Helper()
	if ev := <-events; ev.Type != typ || ev.Seq != uint64(n) || ev.Message != strconv.Itoa(n) || ev.Time.IsZero() {
		t.Fatalf("got %+v, want %s %d", ev, typ, n)
	}
}

func TestStreamIsASnapshotAndThenEveryEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := New()
		early := watch(t, f)
		publish(f, 1)
		want(t, early, api.EventSnapshot, 1)
		publish(f, 2)
		late := watch(t, f)
		publish(f, 3)
		want(t, early, api.EventVoter, 2)
		want(t, early, api.EventVoter, 3)
		want(t, late, api.EventSnapshot, 2)
		want(t, late, api.EventVoter, 3)
	})
}

func TestOnlyAWatcherBeyondTheRingIsResynchronised(t *testing.T) {
	for behind, next := range map[int]api.EventType{ringSize: api.EventVoter, ringSize + 1: api.EventSnapshot} {
		synctest.Test(t, func(t *testing.T) {
			f := New()
			publish(f, 1)
			slow, quick := watch(t, f), watch(t, f)
			want(t, quick, api.EventSnapshot, 1)
			for n := 2; n <= 1+behind; n++ {
				publish(f, n)
				want(t, quick, api.EventVoter, n)
			}
			want(t, slow, api.EventSnapshot, 1)
			if next == api.EventVoter {
				want(t, slow, api.EventVoter, 2)
				return
			}
			want(t, slow, api.EventSnapshot, 1+behind)
			publish(f, 2+behind)
			want(t, slow, api.EventVoter, 2+behind)
		})
	}
}

func TestWatchersAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := New()
		publish(f, 1)
		ctx, leave := context.WithCancel(t.Context())
		for range maxWatchers {
			go func() { _ = f.Watch(ctx, func(api.Event) error { return nil }) }()
		}
		synctest.Wait()
		gone := errors.New("gone")
		tryOne := func() error { return f.Watch(t.Context(), func(api.Event) error { return gone }) }
		if err := tryOne(); !errors.Is(err, ErrFull) {
			t.Errorf("one watcher too many got %v", err)
		}
		leave()
		synctest.Wait()
		if err := tryOne(); !errors.Is(err, gone) {
			t.Errorf("after the others left, a watcher got %v", err)
		}
	})
}
