package address

import (
	"slices"
	"testing"
)

func FuzzPeers(f *testing.F) {
	for _, list := range []string{"db1,db2:7000", " 192.0.2.1:1 ,,", "::1", "[fe80::1%eth0]:7946", "[::1", "db1:0", "db1:65536", "http://db1", ":7946"} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		_, _, _ = Split(list)
		peers, err := Peers([]string{list})
		if err != nil {
			return
		}
		if again, err := Peers(peers); err != nil || !slices.Equal(again, peers) {
			t.Fatalf("%q reads back as %q, %v", peers, again, err)
		}
	})
}
