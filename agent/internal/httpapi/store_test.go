package httpapi

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/agent/internal/kvstore"
	"github.com/muster/muster/agent/internal/solevoter"
	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/kv"
)

// served is the real store of a sole voter, behind the real listener and client.
type served struct {
	*client.Client
	store *kvstore.Store
	ln    *pipes
	dials atomic.Int32
}

// withStore runs a test in simulated time.
func withStore(t *testing.T, test func(*testing.T, *served)) {
	synctest.Test(t, func(t *testing.T) {
		box := solevoter.NewMailbox()
		s := &served{store: kvstore.New(solevoter.ID, 1, solevoter.Lease, box), ln: &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}}
		solevoter.Start(t, box, s.store.Service())
		ctx, stop := context.WithCancel(t.Context())
		var parts sync.WaitGroup
		defer parts.Wait()
		defer stop()
		parts.Go(func() { _ = s.store.Run(ctx) })
		parts.Go(func() { _ = Serve(ctx, s.ln, newFake(), s.store, quiet, newKeeper()) })
		s.Client, _ = client.New(client.Dialer(func(ctx context.Context) (net.Conn, error) {
			s.dials.Add(1)
			return s.ln.dial(ctx)
		}))
		defer s.Close()
		s.put(t, "first", "")
		test(t, s)
	})
}

func (s *served) put(t *testing.T, key, value string) uint64 {
	t.Helper()
	done, err := s.Put(t.Context(), key, []byte(value))
	if err != nil {
		t.Fatalf("put %.40q: %v", key, err)
	}
	return done.Revision
}

// send starts a request as it is typed, on a connection of its own.
func (s *served) send(t *testing.T, request, headers, body string) net.Conn {
	conn, _ := s.ln.dial(t.Context())
	t.Cleanup(func() { conn.Close() })
	go fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: muster\r\n%s\r\n%s", request, headers, body)
	return conn
}

func answerOn(t *testing.T, conn net.Conn) string {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return fmt.Sprintf("%d %s", resp.StatusCode, body)
}

func refusalOf[T any](_ T, err error) client.RefusedError {
	if refused, ok := errors.AsType[*client.RefusedError](err); ok {
		return *refused
	}
	return client.RefusedError{Message: fmt.Sprint("no refusal, but ", err)}
}

func TestAnyKeyAndValueComeBackAsTheyWere(t *testing.T) {
	withStore(t, func(t *testing.T, s *served) {
		keys := []string{"a//b", "a/b", "/lead", "trail/", "/", ".", "..", "../members", "a?b#c%", "%2F", "a+b c", "one\ntwo\x00", `"<é\`, strings.Repeat("é", kv.MaxKeyBytes/2)}
		valueOf := func(i int) string { return strings.Repeat("\x00\xff", i*pieceBytes/7) + keys[i][1:] }
		for i, key := range keys {
			s.put(t, key, valueOf(i))
		}
		for i, key := range keys {
			entry, err := s.Get(t.Context(), key)
			list, _ := s.List(t.Context(), key)
			if err != nil || entry.Key != key || string(entry.Value) != valueOf(i) || list.Entries[0].Key != key || !bytes.Equal(list.Entries[0].Value, entry.Value) {
				t.Errorf("%.40q came back as %.40q with %d bytes: %v", key, entry.Key, len(entry.Value), err)
			}
			if done, err := s.Delete(t.Context(), key); done.Deleted != 1 {
				t.Errorf("deleting %.40q gave %+v, %v", key, done, err)
			}
		}
		s.put(t, "a//../b", "")
		if got := answerOn(t, s.send(t, "GET /v1/kv/a//../b", "", "")); !strings.HasPrefix(got, `200 {"key":"a//../b","value":""`) {
			t.Errorf("a path that is not escaped gave %s", got)
		}
	})
}

func TestABadRequestToTheStoreIsRefusedAtOnceAndChangesNothing(t *testing.T) {
	withStore(t, func(t *testing.T, s *served) {
		before, _ := s.List(t.Context(), "")
		began, chunk := time.Now(), fmt.Sprintf("%x\r\n%s\r\n", kv.MaxValueBytes+1, make([]byte, kv.MaxValueBytes+1))
		for _, c := range []struct{ request, headers, body, status, says string }{
			{"PUT /v1/kv/a", "Content-Length: 524289\r\n", "", "413", "524288"},
			{"PUT /v1/kv/a", "Transfer-Encoding: chunked\r\n", chunk, "413", "524288"},
			{"PUT /v1/kv/" + strings.Repeat("k", 2049), "", "", "413", "2048"},
			{"PUT /v1/kv/", "", "", "400", "empty"},
			{"PUT /v1/kv/%ff", "", "", "400", "UTF-8"},
			{"PUT /v1/kv/a?if_revision=", "", "", "400", "whole number"},
			{"PUT /v1/kv/a?if_revision=0&if_revision=1", "", "", "400", "more than once"},
			{"PUT /v1/kv/a?lock=&token=0", "", "", "400", "both a lock and its token"},
			{"PUT /v1/kv/a?cas=1", "", "", "400", "unknown parameter"},
			{"PUT /v1/kv/a?lock=job&token=5", "", "", "412", `"code":"fenced"`},
			{"DELETE /v1/kv/first?if_revision=0", "", "", "412", fmt.Sprintf(`"code":"wrong-revision","revision":%d`, before.Revision)},
			{"DELETE /v1/kv", "", "", "400", "name the keys"},
			{"DELETE /v1/kv?prefix=&if_revision=1", "", "", "400", "not a prefix"},
			{"GET /v1/kv/a?after=1&wait_ms=3600001", "", "", "400", "3600000"},
			{"POST /v1/kv/a", "", "", "405", `"code":"no-route"`},
			{"GET /v1/kvs", "", "", "404", `"code":"no-route"`},
		} {
			if got := answerOn(t, s.send(t, c.request, c.headers, c.body)); got[:3] != c.status || !strings.Contains(got, c.says) {
				t.Errorf("%.60s: got %s", c.request, got)
			}
		}
		if took := time.Since(began); took > time.Second {
			t.Errorf("the refusals took %v", took)
		}
		for key, size := range map[string]int{"big": 8 << 20, strings.Repeat("k", 17_000) + "/": 0} {
			if got := refusalOf(s.Put(t.Context(), key, make([]byte, size))); got.Code != api.CodeTooLarge {
				t.Errorf("the client got %+v", got)
			}
		}
		if got := answerOn(t, s.send(t, "PUT /v1/kv/a", "Content-Length: 5\r\n", "half")); !strings.Contains(got, "did not arrive whole") {
			t.Errorf("half a value gave %s", got)
		}
		if after, _ := s.List(t.Context(), ""); after.Revision != before.Revision {
			t.Errorf("the store now has %+v", after)
		}
	})
}

func TestValuesThatNeverArriveHoldOnlySoMuchMemory(t *testing.T) {
	withStore(t, func(t *testing.T, s *served) {
		for range maxArriving / kv.MaxValueBytes {
			s.send(t, "PUT /v1/kv/a", "Content-Length: 524288\r\n", "")
		}
		synctest.Wait()
		if got := refusalOf(s.Put(t.Context(), "b", make([]byte, 64<<10))); got.Code != api.CodeBusy || !strings.Contains(got.Message, "40 MiB") {
			t.Errorf("one more got %+v", got)
		}
		s.put(t, "small", "values are not held up")
		time.Sleep(readTimeout + time.Second)
		s.put(t, "b", string(make([]byte, kv.MaxValueBytes)))
	})
}

func TestAMissingKeySaysWhereToWaitFrom(t *testing.T) {
	withStore(t, func(t *testing.T, s *served) {
		missing, began := refusalOf(s.Get(t.Context(), "a")), time.Now()
		if again := refusalOf(s.GetAfter(t.Context(), "a", missing.Revision, time.Minute)); again != missing || again.Code != api.CodeNoKey || time.Since(began) < time.Minute {
			t.Fatalf("got %+v, and after %v %+v", missing, time.Since(began), again)
		}
		time.AfterFunc(time.Second, func() { s.put(t, "a", "here") })
		if entry, err := s.GetAfter(t.Context(), "a", missing.Revision, time.Hour); string(entry.Value) != "here" || time.Since(began) > 2*time.Minute {
			t.Errorf("after %v it got %+v, %v", time.Since(began), entry, err)
		}
		synctest.Wait()
	})
}

func TestAThousandWatchersLeaveRoomForWritersOnKeptConnections(t *testing.T) {
	withStore(t, func(t *testing.T, s *served) {
		var woken atomic.Int32
		from := s.put(t, "watched/a", "")
		for range 1000 {
			go func() {
				if list, _ := s.ListAfter(t.Context(), "watched/", from, time.Hour); list.Revision > from {
					woken.Add(1)
				}
			}()
		}
		for round := range 3 {
			synctest.Wait()
			var writers sync.WaitGroup
			for i := range 64 {
				writers.Go(func() { s.put(t, fmt.Sprint("k", i), fmt.Sprint(round)) })
			}
			writers.Wait()
		}
		if n := s.dials.Load(); n > 1000+64 || woken.Load() > 0 {
			t.Errorf("%d connections were opened, and %d watchers woke for other keys", n, woken.Load())
		}
		s.put(t, "watched/a", "new")
		if synctest.Wait(); woken.Load() != 1000 {
			t.Errorf("%d watchers saw the change", woken.Load())
		}
	})
}

func TestTooManyWatchersAreRefusedAndKeepNobodyElseOut(t *testing.T) {
	fewDescriptors(t)
	withStore(t, func(t *testing.T, s *served) {
		from := s.put(t, "a", "")
		for range 40 {
			s.send(t, fmt.Sprint("GET /v1/kv/a?after=", from), "", "")
		}
		synctest.Wait()
		if got := refusalOf(s.GetAfter(t.Context(), "a", from, time.Hour)); got.Code != api.CodeBusy || !strings.Contains(got.Message, "40 watchers") {
			t.Errorf("one more got %+v", got)
		}
		s.put(t, "b", "")
		if _, err := s.RenewLock(t.Context(), "job", api.RenewRequest{}); err != nil {
			t.Errorf("a renewal: %v", err)
		}
	})
}

// discarding is a client that takes any answer at once.
type discarding struct {
	http.ResponseWriter
	bytes int
}

func (d *discarding) Write(p []byte) (int, error) {
	d.bytes += len(p)
	return len(p), nil
}

func TestAListIsStreamedAndAReaderThatStopsIsCutOff(t *testing.T) {
	withStore(t, func(t *testing.T, s *served) {
		const size = 8 * kv.MaxValueBytes
		for i := range 8 {
			s.put(t, fmt.Sprint("big/", i), string(make([]byte, kv.MaxValueBytes)))
		}
		stalled := s.send(t, "GET /v1/kv", "", "")
		time.Sleep(stallTimeout + time.Second)
		if rest, _ := io.ReadAll(stalled); len(rest) > 0 {
			t.Errorf("a reader that had stopped still got %d bytes", len(rest))
		}

		found, _ := s.store.Read(t.Context(), kv.Prefix(""))
		whole, bare := &discarding{ResponseWriter: httptest.NewRecorder()}, &discarding{ResponseWriter: httptest.NewRecorder()}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		sendEntries(whole, found)
		runtime.ReadMemStats(&after)
		s.put(t, "small", "1")
		later, _ := s.store.Read(t.Context(), kv.Prefix(""))
		sendChanges(bare, later, found.Revision)
		if used := after.TotalAlloc - before.TotalAlloc; whole.bytes < size || used > size/8 || bare.bytes == 0 || bare.bytes > 100 {
			t.Errorf("it took %d bytes of memory to send %d; one change took %d", used, whole.bytes, bare.bytes)
		}
	})
}

func TestAWatchTellsOfEachChangeOnceEvenBetweenItsRequests(t *testing.T) {
	withStore(t, func(t *testing.T, s *served) {
		var got []string
		for changes, err := range s.WatchPrefix(t.Context(), "w/") {
			got = append(got, fmt.Sprint(err))
			for _, c := range changes {
				got[len(got)-1] += fmt.Sprintf(" %s=%s/%t", c.Key, c.Value, c.Deleted)
			}
			if len(got) == 3 {
				break
			} else if len(got) == 1 {
				s.put(t, "w/again", "1")
				s.put(t, "w/gone", "")
				s.put(t, "w/same", "1")
			} else {
				_, _ = s.Delete(t.Context(), "w/gone")
				_, _ = s.Delete(t.Context(), "w/again")
				s.put(t, "w/again", "1")
			}
		}
		if got, want := strings.Join(got, "; "), "<nil>; <nil> w/again=1/false w/gone=/false w/same=1/false; <nil> w/again=1/false w/gone=/true"; got != want {
			t.Errorf("got %s", got)
		}
	})
}

func TestTheReadOnlyListenerDoesNotServeTheStore(t *testing.T) {
	h := newPublicHandler(newHandler(newFake(), newKeeper(), quiet), Access{Loopback: true})
	for _, path := range []string{"/v1/kv", "/v1/kv/a"} {
		if w := ask(h, "GET", "http://localhost"+path, ""); w.Code != http.StatusNotFound || !strings.Contains(w.Body.String(), `"code":"no-route"`) {
			t.Errorf("%s: got %d %s", path, w.Code, w.Body)
		}
	}
}
