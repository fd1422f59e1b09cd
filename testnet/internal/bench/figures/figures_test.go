package figures

import (
	"testing"
	"time"

	"github.com/muster/muster/testnet/internal/bench/cluster"
)

func TestAMedianIsNotMadeFromAWaitThatRanOut(t *testing.T) {
	for want, samples := range map[string][]time.Duration{
		"over 120 s": {cluster.Timeout, time.Second},
		"2.50 s":     {cluster.Timeout, time.Second, 2 * time.Second, 3 * time.Second},
	} {
		if got := Duration(Median(samples)); got != want {
			t.Errorf("the median of %v is %s, want %s", samples, got, want)
		}
	}
}
