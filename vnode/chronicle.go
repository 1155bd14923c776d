package vnode

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
)

const chronicleMethod = transport.Method[[]protocol.Change, []protocol.Change](protocol.FirstPeerKind + 12)

const (
	maxChanges = 50
	maxReasons = 8 // of one change
)

// chronicle is the latest topology changes and their reasons. It is kept in
// memory, by the voters, since the next steward will be one of them.
type chronicle struct {
	news wait.Signal // the topology may be adopted before its reasons are recorded

	mu      sync.Mutex
	changes []protocol.Change // by epoch; replaced, never edited
}

func (c *chronicle) read() []protocol.Change {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changes
}

// merge adds changes, and returns those that it had besides.
func (c *chronicle) merge(changes []protocol.Change) (others []protocol.Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, had := range c.changes {
		if !slices.ContainsFunc(changes, func(ch protocol.Change) bool { return ch.Epoch == had.Epoch }) {
			others = append(others, had)
		}
	}
	all := slices.Concat(others, changes)
	slices.SortFunc(all, func(a, b protocol.Change) int { return cmp.Compare(a.Epoch, b.Epoch) })
	c.changes = all[max(0, len(all)-maxChanges):]
	return others
}

// chronicle records a change that this node's steward has made.
func (n *Node) chronicle(epoch uint64, reasons []string) {
	if more := len(reasons) - maxReasons; more > 0 {
		reasons = append(slices.Clone(reasons[:maxReasons]), fmt.Sprintf("and %d more", more))
	}
	n.monitor.chronicle.merge([]protocol.Change{{Epoch: epoch, Time: time.UnixMilli(n.clock.Now()).UTC(), Reasons: reasons}})
	n.monitor.chronicle.news.Send()
}

func (n *Node) handleChronicle(_ context.Context, changes []protocol.Change) ([]protocol.Change, error) {
	return n.monitor.chronicle.merge(changes), nil
}

// chronicleLoop has the steward compare its chronicle with the other voters'
// after each change. One that misses an exchange gets it all in the next.
func (n *Node) chronicleLoop() {
	told := map[ring.NodeID]uint64{} // the epoch of the last change that each voter has
	for {
		now := n.view.current.Load()
		if now.topo != nil && n.ledger.Leader() == n.self.ID {
			told = n.shareChronicle(now.topo, told)
		}
		select {
		case <-n.ctx.Done():
			return
		case <-now.replaced:
		case <-n.monitor.chronicle.news:
		}
	}
}

func (n *Node) shareChronicle(t *ring.Topology, before map[ring.NodeID]uint64) map[ring.NodeID]uint64 {
	changes := n.monitor.chronicle.read()
	if len(changes) == 0 {
		return before
	}
	last := changes[len(changes)-1].Epoch
	told := map[ring.NodeID]uint64{}
	var voters []ring.Member
	for _, m := range t.Members() {
		if before[m.ID] == last {
			told[m.ID] = last
		} else if m.Voter && !m.Down && m.ID != n.self.ID {
			voters = append(voters, m)
		}
	}
	for id, others := range ask(n, chronicleMethod, voters, changes) {
		told[id] = last
		n.monitor.chronicle.merge(others)
	}
	return told
}
