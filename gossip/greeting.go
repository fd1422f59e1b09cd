package gossip

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/gossip/internal/seal"
	"github.com/muster/muster/gossip/internal/wire"
)

var errNotMuster = errors.New("what answers there is not a muster agent")

// caller is the far end of a stream, once it has proved that it has the key.
type caller struct {
	Peer
	hello   *wire.Hello
	header  seal.Header
	cluster uint64
}

// greeting wraps hello for the wire. A nil hello makes the answer to a greeting
// that could not be read.
func (n *Node) greeting(hello *wire.Hello) []byte {
	g := &wire.Greeting{MinVersion: seal.Version, MaxVersion: seal.Version, Label: n.cfg.Label, HasKey: n.keyring != nil}
	if hello != nil {
		hello.Name, hello.Addr = n.cfg.Name, n.cfg.Self.Addr.String()
		hello.Admitted, hello.Started = n.joiner.isAdmitted(), n.started
		g.Sealed = n.sealer.Seal(seal.Stream, 0, n.encode(&wire.Envelope{Content: &wire.Envelope_Hello{Hello: hello}}))
	}
	return marshal(g)
}

// greet opens a dialled stream and waits for the answer. The answer repeats a
// new nonce, so it proves that the process is running now.
func (n *Node) greet(conn net.Conn, hello *wire.Hello) (caller, error) {
	hello.Nonce = rand.Uint64()
	if _, err := conn.Write(appendFrame([]byte{seal.Magic}, n.greeting(hello))); err != nil {
		return caller{}, err
	}
	c, err := n.readGreeting(conn)
	if err == nil && c.hello.GetNonce() != hello.GetNonce() {
		return caller{}, errNotMuster
	}
	return c, err
}

// readGreeting fails with a *refusal if the far end is a muster agent that this
// one cannot talk to.
func (n *Node) readGreeting(r io.Reader) (caller, error) {
	frame, err := readFrame(r, maxGreeting)
	if errors.Is(err, errFrameSize) {
		return caller{}, errNotMuster
	} else if err != nil {
		return caller{}, err
	}
	g := &wire.Greeting{}
	if proto.Unmarshal(frame, g) != nil || g.GetMinVersion() == 0 {
		return caller{}, errNotMuster
	}
	if r := n.mismatch(g); r != nil {
		return caller{}, r
	}
	header, env, err := n.unseal(g.GetSealed())
	if err != nil {
		return caller{}, &refusal{"key-mismatch", "its gossip key does not match this member's; give both the same --key-file"}
	}
	addr, err := netip.ParseAddrPort(env.GetHello().GetAddr())
	if err != nil {
		return caller{}, errNotMuster
	}
	peer := Peer{ID: header.From, Boot: env.GetBoot(), Addr: addr}
	return caller{Peer: peer, hello: env.GetHello(), header: header, cluster: env.GetCluster()}, nil
}

func (n *Node) mismatch(g *wire.Greeting) *refusal {
	switch {
	case g.GetMinVersion() > seal.Version || g.GetMaxVersion() < seal.Version:
		return &refusal{"version-mismatch", fmt.Sprintf("it speaks wire versions %d to %d and this member speaks %d; upgrade the older of the two",
			g.GetMinVersion(), g.GetMaxVersion(), seal.Version)}
	case g.GetLabel() != n.cfg.Label:
		return &refusal{"label-mismatch", fmt.Sprintf("its cluster label is %.64q and this member's is %q; give both the same --cluster, or correct --join",
			g.GetLabel(), n.cfg.Label)}
	case g.GetHasKey() && n.keyring == nil:
		return &refusal{"key-mismatch", "it has a gossip key and this member has none; give both the same --key-file"}
	case !g.GetHasKey() && n.keyring != nil:
		return &refusal{"key-mismatch", "it has no gossip key and this member has one; give both the same --key-file"}
	}
	return nil
}

func otherCluster(theirs, ours uint64) *refusal {
	return &refusal{"cluster-mismatch", fmt.Sprintf(
		"it belongs to cluster %016x and this member to %016x; correct --join, or move one of them by emptying its data directory", theirs, ours)}
}
