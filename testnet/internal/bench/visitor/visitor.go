// Package visitor is the client that uses a service from another host. It runs
// as a process of its own there, and prints what it is told.
package visitor

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// The kinds of visit, which are the first argument of Run.
const (
	// HTTP takes a URL. Each answer is the body.
	HTTP = "http"
	// DNS takes a server and a name. Each answer is the addresses, with spaces between them.
	DNS = "dns"
	// Rate takes a time, a server, a number of addresses, and names that each have
	// so many. It asks for that time as fast as it is answered, and prints one Count.
	Rate = "rate"
)

const (
	// Every is the time from one question to the next, however long answers take.
	Every = 5 * time.Millisecond
	// patience ends a question before TCP would send it again.
	patience = 500 * time.Millisecond
	// ednsSize lifts the limit of three addresses that Consul puts on a plain answer.
	ednsSize = 1232
)

// Run makes a visit until ctx ends, and writes what a Diary reads.
func Run(ctx context.Context, args []string, out io.Writer) error {
	switch {
	case len(args) == 2 && args[0] == HTTP:
		keepAsking(ctx, out, func(ctx context.Context) (string, error) { return get(ctx, args[1]) })
	case len(args) == 3 && args[0] == DNS:
		keepAsking(ctx, out, func(ctx context.Context) (string, error) { return resolve(ctx, args[1], args[2]) })
	case len(args) > 4 && args[0] == Rate:
		d, err := time.ParseDuration(args[1])
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, d)
		defer cancel()
		return countAnswers(ctx, out, args[2], args[3], args[4:])
	default:
		return fmt.Errorf("cannot visit %q: give http URL, dns SERVER NAME, or rate TIME SERVER ADDRESSES NAMES", args)
	}
	return nil
}

func keepAsking(ctx context.Context, out io.Writer, ask func(context.Context) (string, error)) {
	lines := log.New(out, "", 0) // It writes whole lines, one at a time.
	var questions sync.WaitGroup
	defer questions.Wait()
	for tick := time.Tick(Every); ctx.Err() == nil; <-tick {
		questions.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			if answer, err := ask(ctx); err == nil {
				lines.Printf(answerFormat, time.Now().UnixNano(), answer)
			}
		})
	}
}

// web makes a new connection for each request, since an old one cannot follow an address.
var web = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func get(ctx context.Context, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := web.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("status %d", resp.StatusCode)
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func question(name string) *dns.Msg {
	return new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA).SetEdns0(ednsSize, false)
}

func resolve(ctx context.Context, server, name string) (string, error) {
	reply, err := dns.ExchangeContext(ctx, question(name), server)
	if err != nil {
		return "", err
	}
	var addrs []string
	for _, record := range reply.Answer {
		if a, ok := record.(*dns.A); ok {
			addrs = append(addrs, a.A.String())
		}
	}
	slices.Sort(addrs)
	return strings.Join(addrs, " "), nil
}
