package agent_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/client"
)

// A program runs its own agent, and takes a lock through it. To form a cluster,
// give each copy Keys, Join, Expect and a DataDir.
func Example() {
	socket := filepath.Join(os.TempDir(), fmt.Sprint("muster-", os.Getpid(), ".sock"))
	c, err := client.New(client.Socket(socket))
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	ctx, stop := context.WithCancel(context.Background())
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return agent.Run(ctx, agent.Config{Bind: "127.0.0.1:17946", Socket: socket}) })
	g.Go(func() error {
		defer stop()
		return c.Lead(ctx, "scheduler", func(ctx context.Context, token uint64) error {
			fmt.Println("scheduling on this host alone")
			return nil
		})
	})
	if err := g.Wait(); err != nil {
		log.Fatal(err)
	}
	// Output: scheduling on this host alone
}
