package vnode

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
)

func (n *Node) newPool() *transport.Pool {
	p := transport.NewPool(n.cfg.Env.Network)
	p.Broken = n.broken
	return p
}

// addrOf prefers gossip, which knows of a new address before the ledger can.
func (n *Node) addrOf(id ring.NodeID) string {
	peer, _ := n.gossip.Lookup(id)
	if t := n.topology(); t != nil && !peer.Alive {
		if m, ok := t.Member(id); ok {
			return m.Addr
		}
	}
	return peer.Addr
}

func (n *Node) link(pool *transport.Pool, id ring.NodeID) *transport.Link {
	return pool.Link(n.addrOf(id), transport.Identity{Cluster: n.identity().Cluster, Node: id})
}

func (n *Node) pruneLinks() {
	for _, pool := range []*transport.Pool{n.control, n.replication, n.bulk, n.relays} {
		pool.Retain(func(l *transport.Link) bool {
			return l.Addr != "" && l.Addr == n.addrOf(l.Want.Node) && l.Want.Cluster == n.identity().Cluster
		})
	}
}

// broken finds a crash within milliseconds, long before gossip does: the
// connection ends, and dialling again is refused.
func (n *Node) broken(l *transport.Link, err error) {
	switch {
	case gone(err):
		n.ledger.Suspect(l.Want.Node)
		if n.reporter.suspect(l.Want.Node) && !errors.Is(err, transport.ErrRefused) {
			n.log.Warn("a member's address is in other hands", "error", err)
		}
	case !errors.Is(err, transport.ErrNotSent):
		l.Ready()
	}
}

// host is the node as its replicas see it.
type host struct{ *Node }

func (h host) Link(id ring.NodeID, bulk bool) *transport.Link {
	if bulk {
		return h.link(h.bulk, id)
	}
	return h.link(h.replication, id)
}

func (h host) Await(ctx context.Context, epoch uint64, from ring.NodeID) error {
	if err := h.await(ctx, epoch, from); err != nil {
		return err
	}
	return h.awaitRecord(ctx)
}

func (h host) Behind(epoch uint64) { h.behind(epoch, 0) }
func (h host) Alert()              { h.reporter.alert() }
func (h host) Fail(err error)      { h.fail(err) }

// local is the network of the node's own client: a pipe in memory leads to the node itself.
type local struct {
	transport.Network
	n *Node
}

func (l local) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if addr != l.n.self.Addr {
		return l.Network.Dial(ctx, addr)
	}
	near, far := net.Pipe()
	l.n.running.Go(func() { l.n.server.ServeConn(l.n.ctx, far) })
	return near, nil
}

func (l local) Resolve(_ context.Context, self string) ([]string, error) { return []string{self}, nil }

// handoff is the listener through which gossip gets its share of the node's port.
type handoff struct {
	addr    net.Addr
	streams chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func newHandoff(addr net.Addr) *handoff {
	return &handoff{addr: addr, streams: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handoff) give(c net.Conn) {
	select {
	case h.streams <- c:
	case <-h.closed:
		c.Close()
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case c := <-h.streams:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handoff) Addr() net.Addr { return h.addr }

func (h *handoff) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}
