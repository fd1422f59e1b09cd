package sleep_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/sleep"
)

func TestASleepEndsWithItsTimeOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		for _, step := range []struct {
			ask, takes time.Duration
			err        error
		}{
			{time.Second, time.Second, nil},
			{-time.Second, 0, nil},
			{time.Hour, 2 * time.Second, context.DeadlineExceeded},
			{0, 0, context.DeadlineExceeded},
		} {
			start := time.Now()
			if err := sleep.For(ctx, step.ask); !errors.Is(err, step.err) || time.Since(start) != step.takes {
				t.Errorf("For(%v) = %v after %v, want %v after %v", step.ask, err, time.Since(start), step.err, step.takes)
			}
		}
	})
}
