package vnode

import (
	"context"
	"errors"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode/internal/clock"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

// The requests between nodes, besides those of replication.
const (
	hailMethod    = transport.Method[hail, hail](protocol.FirstPeerKind)
	raftMethod    = transport.Method[raftBatch, struct{}](protocol.FirstPeerKind + 1)
	reportMethod  = transport.Method[report, verdict](protocol.FirstPeerKind + 2)
	reserveMethod = transport.Method[ring.NodeID, reservation](protocol.FirstPeerKind + 3)
	quitMethod    = transport.Method[struct{}, struct{}](protocol.FirstPeerKind + 4)
	surveyMethod  = transport.Method[struct{}, protocol.ClusterStatus](protocol.FirstPeerKind + 5)
)

const (
	hailInterval = 2 * time.Second
	probeTimeout = 500 * time.Millisecond
)

// hail is how a node introduces itself. It spreads epochs and the cluster time.
type hail struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // msgpack reads the tag
	From     ring.NodeID
	Boot     uint64
	Epoch    uint64
	Wish     steward.Wish
	Clock    clock.Reading

	// Set in a broadcast.
	Reign  uint64        // names the steward's spell in office
	Onward []ring.NodeID // whom to tell in turn
}

type raftBatch struct {
	Clock    clock.Reading
	Messages [][]byte
}

func (n *Node) hello() hail {
	return hail{From: n.self.ID, Boot: n.self.Boot, Epoch: n.topology().Epoch(), Wish: n.reporter.currentWish(), Clock: n.clock.Read()}
}

func (n *Node) heard(h hail) {
	if h.From != n.self.ID {
		n.clock.Witness(h.Clock)
		n.behind(h.Epoch, h.From)
	}
}

func (n *Node) handleHail(_ context.Context, h hail) (hail, error) {
	if n.heard(h); h.Reign != 0 {
		n.passOn(h)
	}
	return n.hello(), nil
}

// hailOnce is hail for a caller with no deadline of its own.
func (n *Node) hailOnce(to ring.NodeID, hello hail) error {
	ctx, cancel := context.WithTimeout(n.ctx, probeTimeout)
	defer cancel()
	_, err := n.hail(ctx, to, hello)
	return err
}

func (n *Node) hail(ctx context.Context, to ring.NodeID, hello hail) (hail, error) {
	if to == n.self.ID {
		return n.hello(), nil
	}
	h, err := hailMethod.Call(ctx, n.link(n.control, to), hello)
	if err == nil {
		n.heard(h)
	}
	return h, err
}

// hailLoop keeps the cluster time moving where nothing else is said. It also
// keeps a connection open to every member, whose end shows a crash at once.
func (n *Node) hailLoop() {
	for {
		if t := n.topology(); t != nil {
			if next := successor(t, n.self.ID); next != 0 {
				_ = n.hailOnce(next, n.hello()) // failures are for others to find
			} else if len(t.Members()) == 1 {
				n.clock.Witness(n.clock.Read())
			}
		}
		if !wait.For(n.ctx, hailInterval) {
			return
		}
	}
}

// successor returns the member that is up and whose id follows, round the circle, or 0.
func successor(t *ring.Topology, self ring.NodeID) (next ring.NodeID) {
	for _, m := range t.Members() {
		if m.ID != self && !m.Down && (next == 0 || m.ID-self < next-self) {
			next = m.ID
		}
	}
	return next
}

// gone reports whether an error proves that a node is not at its address.
func gone(err error) bool {
	return errors.Is(err, transport.ErrRefused) || errors.Is(err, transport.ErrWrongNode) || errors.Is(err, transport.ErrWrongCluster)
}

func (n *Node) sendRaft(ctx context.Context, to ring.NodeID, msgs [][]byte) error {
	_, err := raftMethod.Call(ctx, n.link(n.control, to), raftBatch{n.clock.Read(), msgs})
	return err
}

func (n *Node) handleRaft(_ context.Context, b raftBatch) (struct{}, error) {
	n.clock.Witness(b.Clock)
	return struct{}{}, n.ledger.Receive(b.Messages)
}
