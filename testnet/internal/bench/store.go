package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/muster/muster/testnet/internal/bench/load"
	"github.com/muster/muster/testnet/internal/procnet"
)

const (
	storeVoters     = 3
	storeKeys       = 1000
	storeValueBytes = 256
	manyClients     = 64
)

// spell is how long each rate is measured at a time.
func (b *bench) spell() time.Duration { return b.Window / 10 }

// startLoad runs the load generator on the outsider, which no fault strikes.
func (j *job) startLoad() (*load.Remote, error) {
	theirIn, ourOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirIn.Close()
	ourIn, theirOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, ourOut.Close())
	}
	defer theirOut.Close()
	p, err := j.Outsider.Start(procnet.Command{Args: []string{j.bench.StoreLoad, j.system}, Stdin: theirIn, Stdout: theirOut, Stderr: os.Stderr})
	if err != nil {
		return nil, errors.Join(err, ourOut.Close(), ourIn.Close())
	}
	go func() { <-p.Done(); ourIn.Close() }() // It ends with the cluster at the latest.
	return load.NewRemote(load.Pipes{Reader: ourIn, WriteCloser: ourOut}), nil
}

func (j *job) sockets(members ...int) []string {
	var sockets []string
	for _, i := range members {
		sockets = append(sockets, j.System.Socket(j.Hosts[i]))
	}
	return sockets
}

// raceStores is one round of one system.
func raceStores(ctx context.Context, j *job) error {
	generator, err := j.startLoad()
	if err != nil {
		return err
	}
	defer generator.Close()
	if err := j.Rest(ctx, leaderRest); err != nil {
		return err
	}
	leader, err := j.Leader(ctx)
	if err != nil {
		return err
	}
	// With the leader first, it has the same share of the clients in every system.
	sockets := j.sockets(append([]int{leader}, j.AllBut(leader)...)...)
	if err := generator.Fill(ctx, sockets, storeKeys, storeValueBytes); err != nil {
		return err
	}

	took, err := generator.Delays(ctx, sockets, j.bench.spell())
	if err != nil {
		return err
	}
	for _, d := range took {
		j.sample("Write sent until a watcher on another member has it", d)
	}
	for _, kind := range []struct {
		name string
		run  func(context.Context, []string, int, time.Duration) (load.Count, error)
	}{{"Writes", generator.Write}, {"Consistent reads", generator.Read}} {
		for _, clients := range []int{1, manyClients} {
			count, cost, err := j.costOf(func() (load.Count, error) { return kind.run(ctx, sockets, clients, j.bench.spell()) })
			if err != nil {
				return err
			}
			row := fmt.Sprintf("%s, %d at a time", kind.name, clients)
			j.spread(storeRates, row, "", count.PerSecond())
			j.spread(storeCosts, row, " µs", cost)
		}
	}
	return errors.Join(generator.Check(ctx, sockets), j.Crashed())
}

// costOf returns run's count, and the microseconds of processor time that all members together spent on each call.
func (j *job) costOf(run func() (load.Count, error)) (load.Count, float64, error) {
	before, err := j.usage()
	if err != nil {
		return load.Count{}, 0, err
	}
	count, err := run()
	if err != nil {
		return count, 0, errors.Join(err, j.Crashed())
	}
	after, err := j.usage()
	var spent time.Duration
	for i := range after {
		spent += after[i].cpu - before[i].cpu
	}
	return count, float64(spent.Microseconds()) / float64(count.Calls), err
}
