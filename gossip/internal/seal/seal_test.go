package seal

import (
	"bytes"
	"errors"
	"testing"
	"time"
)

var keyA, keyB = bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 16)

func ring(keys ...[]byte) func() [][]byte { return func() [][]byte { return keys } }

func TestOnlyTheSameKeyAndLabelOpenAPacket(t *testing.T) {
	packet := New(1, "prod", ring(keyA)).Seal(Datagram, 2, []byte("beat"))
	header, plain, err := New(2, "prod", ring(keyB, keyA)).Open(packet)
	if err != nil || string(plain) != "beat" || header.From != 1 || header.To != 2 {
		t.Fatalf("got %+v, %q, %v", header, plain, err)
	}
	for name, s := range map[string]*Sealer{
		"key": New(2, "prod", ring(keyB)), "no key": New(2, "prod", ring()), "label": New(2, "test", ring(keyA)),
	} {
		if _, _, err := s.Open(packet); !errors.Is(err, ErrKey) {
			t.Errorf("another %s: %v, want ErrKey", name, err)
		}
	}
}

func TestEveryByteIsAuthenticated(t *testing.T) {
	s := New(1, "", ring(keyA))
	packet := s.Seal(Datagram, 2, []byte("vote"))
	for i := range packet {
		changed := bytes.Clone(packet)
		changed[i] ^= 1
		if _, _, err := s.Open(changed); err == nil {
			t.Errorf("byte %d was changed and the packet still opened", i)
		}
		if _, _, err := s.Open(packet[:i]); err == nil {
			t.Errorf("the first %d bytes opened", i)
		}
	}
}

func TestSealingFollowsRotation(t *testing.T) {
	keys := [][]byte{keyA}
	s := New(1, "", func() [][]byte { return keys })
	s.Seal(Datagram, 2, nil)
	keys = [][]byte{keyB, keyA}
	if _, _, err := New(2, "", ring(keyB)).Open(s.Seal(Datagram, 2, nil)); err != nil {
		t.Errorf("not sealed with the new key: %v", err)
	}
}

func TestACloneIsToldFromTheOriginal(t *testing.T) {
	original, clone := New(1, "", ring(keyA)), New(1, "", ring(keyA))
	own, _, _ := original.Open(original.Seal(Stream, 0, nil))
	cloned, _, _ := original.Open(clone.Seal(Stream, 0, nil))
	if !original.Own(own) || original.Own(cloned) {
		t.Errorf("own %v, cloned %v", original.Own(own), original.Own(cloned))
	}
}

func TestAPacketCountsOnceHoweverLateItIs(t *testing.T) {
	var r Replays
	now := time.Unix(1, 0)
	fresh := func(session, counter uint64) bool { return r.Fresh(now, Header{Session: session, Counter: counter}) }
	if !fresh(1, 5000) || !fresh(1, 7) || !fresh(2, 7) {
		t.Fatal("an overtaken packet, or another session's, was taken for a replay")
	}
	for counter := range uint64(2 * reorder) {
		fresh(1, 6000+counter)
	}
	now = now.Add(generation + time.Second)
	for _, counter := range []uint64{7, 5000, 6000, 6000 + 2*reorder - 1} {
		if fresh(1, counter) {
			t.Errorf("packet %d counted twice", counter)
		}
	}
}

func FuzzOpen(f *testing.F) {
	s := New(1, "", ring(keyA))
	f.Add(s.Seal(Datagram, 2, []byte("beat")))
	f.Add([]byte{Magic, Version})
	f.Fuzz(func(t *testing.T, packet []byte) {
		if _, plain, err := s.Open(packet); err == nil && string(plain) != "beat" {
			t.Errorf("a forged packet opened as %q", plain)
		}
	})
}
