package resolver_test

import (
	"log"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/muster/muster/client/resolver"
)

// On a host with no agent, name the read-only API of any member or two.
func Example() {
	r := resolver.New(resolver.Port(9000), resolver.Token(os.Getenv("HTTP_TOKEN")))
	r.AddEndpoint("db1:7947")
	r.AddEndpoint("db2:7947")
	conn, err := grpc.NewClient("muster:///leader", grpc.WithResolvers(r), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
}
