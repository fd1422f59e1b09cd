package main

import (
	"context"
	"errors"
	"log"
	"net"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/client"
	"github.com/muster/muster/examples/tickets/ticketspb"
)

type server struct {
	ticketspb.UnimplementedTicketsServer
	store store
	turn  atomic.Pointer[turn] // Nil unless this server holds the lock.
}

// turn is one spell of holding the lock. Its holder counts in memory, which is
// only right while nobody else counts.
type turn struct {
	token uint64
	last  atomic.Uint64
}

// serve listens from the start, so that callers can connect as soon as the lock moves here.
func serve(ctx context.Context, addr string, st store) error {
	agent, err := client.New()
	if err != nil {
		return err
	}
	defer agent.Close()
	ln, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	s, rpc := &server{store: st}, grpc.NewServer()
	ticketspb.RegisterTicketsServer(rpc, s)

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return rpc.Serve(ln) })
	g.Go(func() error {
		defer rpc.Stop()
		for {
			if err := agent.Lead(ctx, "tickets", s.hold); !errors.Is(err, client.ErrLockLost) {
				return err
			}
		}
	})
	return g.Wait()
}

func (s *server) hold(ctx context.Context, token uint64) error {
	// From this write on, the store refuses every earlier holder.
	last, err := s.store.raise(token, 0)
	if err != nil {
		return err
	}
	t := &turn{token: token}
	t.last.Store(last)
	s.turn.Store(t)
	defer s.turn.Store(nil)
	log.Printf("serving with token %d", token)
	<-ctx.Done()
	return nil
}

func (s *server) Next(context.Context, *ticketspb.NextRequest) (*ticketspb.Ticket, error) {
	t := s.turn.Load()
	if t == nil {
		return nil, status.Error(codes.Unavailable, "this server does not hold the lock")
	}
	number := t.last.Add(1)
	// A pause here can outlast the lock. Then only the token prevents a repeat.
	if _, err := s.store.raise(t.token, number); err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	return &ticketspb.Ticket{Number: number}, nil
}
