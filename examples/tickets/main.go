// Tickets is a gRPC service that never hands out a number twice. It runs on
// every host, and the one that holds the lock "tickets" serves.
//
//	muster agent --tag tickets=9000 ...
//	tickets serve :9000 /shared/tickets.db
//	tickets next
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/muster/muster/client/resolver"
	"github.com/muster/muster/examples/tickets/ticketspb"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "serve":
		err = serve(ctx, args[1], store(args[2]))
	case len(args) == 1 && args[0] == "next":
		err = next(ctx)
	default:
		log.Fatal("usage: tickets serve ADDRESS FILE, or tickets next")
	}
	if err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

// next prints a ticket from whichever host holds the lock.
func next(ctx context.Context) error {
	conn, err := grpc.NewClient("muster:///lock/tickets",
		grpc.WithResolvers(resolver.New(resolver.PortTag("tickets"))),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	ticket, err := ticketspb.NewTicketsClient(conn).Next(ctx, &ticketspb.NextRequest{}, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	_, err = fmt.Println(ticket.GetNumber())
	return err
}
