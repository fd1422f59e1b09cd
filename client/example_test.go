package client_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

// trial stands in for client.New, with an agent of the example's own.
func trial() (c *client.Client, stop func()) {
	dir, err := os.MkdirTemp("", "muster")
	if err != nil {
		log.Fatal(err)
	}
	socket := filepath.Join(dir, "sock")
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := agent.Run(ctx, agent.Config{Name: "db1", Bind: "127.0.0.1:17947", Socket: socket}); err != nil {
			log.Fatal(err)
		}
	}()
	if c, err = client.New(client.Socket(socket)); err != nil {
		log.Fatal(err)
	}
	for ev := range c.Follow(ctx) {
		if ev.Leader != nil && ev.Leader.Self {
			break
		}
	}
	return c, func() { c.Close(); cancel(); <-done; os.RemoveAll(dir) }
}

func ExampleClient_Members() {
	c, stop := trial()
	defer stop()

	list, err := c.Members(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range list.Members {
		fmt.Println(m.Name, "is", m.Status)
	}
	// Output: db1 is alive
}

func ExampleClient_Lead() {
	c, stop := trial()
	defer stop()

	err := c.Lead(context.Background(), "scheduler", func(ctx context.Context, token uint64) error {
		// Work until ctx ends, and send token with each write.
		fmt.Println("scheduling on this host alone")
		return ctx.Err()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: scheduling on this host alone
}

func ExampleClient_Follow() {
	c, stop := trial()
	defer stop()

	for ev, err := range c.Follow(context.Background(), api.EventLeader) {
		if err != nil {
			log.Print(err) // The agent is away. A new snapshot comes when it is back.
		} else if ev.Leader.Leader != nil {
			fmt.Println(*ev.Leader.Leader, "leads")
			break
		}
	}
	// Output: db1 leads
}

func ExampleClient_KeepReady() {
	c, stop := trial()
	defer stop()

	// A server would keep the lease for as long as it serves.
	serving, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	if err := c.KeepReady(serving, "app", 300*time.Millisecond); serving.Err() == nil {
		log.Fatal(err)
	}
	for ev := range c.Follow(context.Background(), api.EventReady) {
		if ev.Member != nil && !ev.Member.Ready || len(ev.Members) > 0 && !ev.Members[0].Ready {
			fmt.Println("not ready, since the app has gone")
			break
		}
	}
	// Output: not ready, since the app has gone
}
