package procnet

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
)

// The range lies below the ports that Linux and macOS hand out by themselves,
// so no outgoing connection takes the port of a host that is down.
const (
	lowestPort = 12000
	blockSize  = PortsPerHost + 1
	blockCount = 20000 / blockSize
)

// portBlock is a run of loopback ports. Listening on the port just below it is
// a lock that other runs respect, and that the kernel frees after a crash.
type portBlock struct {
	first netip.AddrPort
	lock  net.Listener
}

func loopbackPort(port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port))
}

func reservePorts() (*portBlock, error) {
	var err error
	start := rand.IntN(blockCount)
	for i := range blockCount {
		var block *portBlock
		if block, err = reserveBlock(lowestPort + (start+i)%blockCount*blockSize); err == nil {
			return block, nil
		}
	}
	return nil, fmt.Errorf("no free ports on loopback: %w", err)
}

func reserveBlock(base int) (*portBlock, error) {
	lock, err := net.Listen("tcp4", loopbackPort(base).String())
	if err != nil {
		return nil, err
	}
	block := &portBlock{first: loopbackPort(base + 1), lock: lock}
	for i := range PortsPerHost {
		if err := checkFree(loopbackPort(base + 1 + i).String()); err != nil {
			block.release()
			return nil, err
		}
	}
	return block, nil
}

func checkFree(addr string) error {
	// A child forked meanwhile would keep these sockets open until it execs.
	forking.RLock()
	defer forking.RUnlock()
	tcp, err := net.Listen("tcp4", addr)
	if err != nil {
		return err
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp4", addr)
	if err != nil {
		return err
	}
	return udp.Close()
}

func (b *portBlock) release() { b.lock.Close() }
