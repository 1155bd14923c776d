package vnode

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	fetchTimeout = 2 * time.Second
	fetchPause   = 20 * time.Millisecond // after a fetch that brought too little
	maxSources   = 4
)

// view is the topology that the node acts on, and what it knows of newer ones.
type view struct {
	current  atomic.Pointer[adopted]
	cluster  atomic.Uint64
	adopting chan struct{} // a lock that is held across a sync
	saved    saved         // guarded by adopting
	lagging  wait.Signal

	mu     sync.Mutex
	wanted uint64
	source ring.NodeID // has the wanted epoch; 0 if nobody is known to
}

type adopted struct {
	topo     *ring.Topology // nil before the node has met its cluster
	replaced chan struct{}
}

func (v *view) init() {
	v.current.Store(&adopted{replaced: make(chan struct{})})
	v.adopting, v.lagging = make(chan struct{}, 1), wait.NewSignal()
}

func (n *Node) topology() *ring.Topology { return n.view.current.Load().topo }

// adopt acts on a topology if it is newer, and only once it is on disk.
func (n *Node) adopt(t *ring.Topology) error {
	n.view.adopting <- struct{}{}
	defer func() { <-n.view.adopting }()
	old := n.view.current.Load()
	if t.Epoch() <= old.topo.Epoch() || old.topo != nil && old.topo.Cluster() != t.Cluster() {
		return nil
	}
	if err := n.checkFolder(t); err != nil {
		return err
	}
	err := n.saveTopology(old.topo, t)
	if err == nil && t.Generation() > 0 {
		err = n.ledger.Abandon(t.Generation())
	}
	if err != nil {
		return err
	}
	n.view.cluster.Store(uint64(t.Cluster()))
	n.replicas.Apply(t)
	n.view.current.Store(&adopted{t, make(chan struct{})})
	close(old.replaced)
	n.log.Debug("adopted a topology", "epoch", t.Epoch())

	var addrs []string
	for _, m := range t.Members() {
		addrs = append(addrs, m.Addr)
	}
	n.gossip.SetCluster(t.Cluster())
	n.gossip.Remember(addrs)
	n.gossip.Announce(t.Epoch())
	n.pruneLinks()
	n.reporter.alert()
	return nil
}

// followLoop adopts what the ledger agrees, and heeds what gossip says.
func (n *Node) followLoop() {
	var told *ring.Topology
	var reign uint64 // names this node's spell as the steward; 0 outside one
	for {
		agreed, gossiped := n.ledger.Changed(), n.gossip.Changed()
		t, err := n.ledger.Topology(), n.ledger.Err()
		if err == nil {
			err = n.adopt(t)
		}
		if err != nil {
			n.fail(err)
			return
		}
		leader := n.ledger.Leader()
		if n.reporter.follow(leader); leader != n.self.ID {
			reign = 0
		} else if t != nil && (t != told || reign == 0) {
			reign = cmp.Or(reign, newID())
			n.reporter.noteReign(reign)
			n.broadcast(told, t, reign)
			told = t
		}
		n.behind(n.gossip.Newest())
		n.reporter.alert()
		select {
		case <-n.ctx.Done():
			return
		case <-agreed:
		case <-gossiped:
		}
	}
}

// behind notes that an epoch exists, and who has it if that is known.
func (n *Node) behind(epoch uint64, source ring.NodeID) {
	if epoch <= n.topology().Epoch() {
		return
	}
	v := &n.view
	v.mu.Lock()
	if v.wanted = max(v.wanted, epoch); source != 0 {
		v.source = source
	}
	v.mu.Unlock()
	v.lagging.Send()
}

// await returns once the node has adopted an epoch.
func (n *Node) await(ctx context.Context, epoch uint64, source ring.NodeID) error {
	for waited := time.Duration(0); ; waited += fetchPause {
		now := n.view.current.Load()
		switch {
		case now.topo != nil && now.topo.Epoch() >= epoch:
			return nil
		case waited > fetchTimeout:
			return fmt.Errorf("node %s cannot get epoch %d", n.cfg.Name, epoch)
		}
		n.behind(epoch, source)
		if !wait.AtMost(ctx, fetchPause, now.replaced) {
			return ctx.Err()
		}
	}
}

// fetchLoop gets topologies from peers, by the same call that clients use.
func (n *Node) fetchLoop() {
	for turn := 0; ; turn++ {
		select {
		case <-n.ctx.Done():
			return
		case <-n.view.lagging:
		}
		n.view.mu.Lock()
		wanted, source := n.view.wanted, n.view.source
		n.view.wanted, n.view.source = 0, 0
		n.view.mu.Unlock()
		have := n.topology()
		if wanted <= have.Epoch() {
			continue
		}
		ctx, cancel := context.WithTimeout(n.ctx, fetchTimeout)
		got, err := protocol.Fetch(ctx, have, slices.Values(n.sources(have, source, turn)))
		if cancel(); err == nil {
			n.clock.Advance(got.Time)
			if err := n.adopt(got.Topology); err != nil {
				n.fail(err)
			}
		}
		if got.Topology.Epoch() < wanted && wait.For(n.ctx, fetchPause) {
			n.behind(n.gossip.Newest())
		}
	}
}

func (n *Node) sources(have *ring.Topology, first ring.NodeID, turn int) (links []*transport.Link) {
	ids := []ring.NodeID{first}
	if epoch, holder := n.gossip.Newest(); epoch > have.Epoch() {
		ids = append(ids, holder)
	}
	if have != nil {
		for i, members := 0, have.Members(); i < min(maxSources, len(members)); i++ {
			ids = append(ids, members[(turn+i)%len(members)].ID)
		}
	}
	for _, id := range ids {
		if id != 0 && id != n.self.ID {
			links = append(links, n.link(n.control, id))
		}
	}
	return links
}

func (n *Node) handleTopology(_ context.Context, req protocol.TopologyRequest) (protocol.TopologyReply, error) {
	t := n.topology()
	if t == nil {
		return protocol.TopologyReply{}, protocol.ErrNotFounded
	}
	reply := protocol.TopologyReply{Cluster: t.Cluster(), Time: n.clock.Now()}
	if t.Epoch() > req.Epoch {
		reply.Delta = new(t.Since(req.Epoch))
	}
	return reply, nil
}
