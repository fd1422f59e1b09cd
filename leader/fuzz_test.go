package leader

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/leader/internal/wire"
)

// FuzzReceive gives any message to a leader and to a follower.
func FuzzReceive(f *testing.F) {
	_, bodies := traffic(f)
	seeded := map[string]bool{}
	for _, body := range bodies {
		var env wire.Envelope
		if err := proto.Unmarshal(body, &env); err != nil {
			f.Fatal(err)
		}
		if kind := fmt.Sprintf("%T %v", env.Body, raftIn(body).GetType()); !seeded[kind] {
			seeded[kind] = true
			f.Add(body)
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		s := cluster(t, 3, 3)
		l, follower := s.leader(), s.followers()[0]
		var env wire.Envelope
		if proto.Unmarshal(body, &env) == nil && env.Cluster != 0 {
			env.Cluster = l.state.Cluster // Or it would be dropped at the door.
			body, _ = proto.Marshal(&env)
		}
		for to, from := range map[*node]*node{l: follower, follower: l} {
			now := to.clock()
			to.m.Receive(now, from.ID, body)
			to.m.Effects(now)
			to.m.Effects(now.Add(time.Second))
		}
	})
}
