package bench

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/sleep"
)

// during runs measure, and then stops the load that it started in g. Load that
// fails before then is an error, since the figures would flatter.
func during(ctx context.Context, measure func(ctx context.Context, g *errgroup.Group) error) error {
	finished := errors.New("finished")
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		if err := measure(ctx, g); err != nil {
			return err
		}
		return finished
	})
	if err := g.Wait(); !errors.Is(err, finished) {
		return err
	}
	return nil
}

// every calls f with 0, 1 and so on, until it fails or ctx ends.
func every(ctx context.Context, gap time.Duration, f func(n int) error) error {
	for n := 0; ; n++ {
		if err := f(n); err != nil {
			return err
		}
		if err := sleep.For(ctx, gap); err != nil {
			return err
		}
	}
}
