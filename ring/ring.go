package ring

import (
	"errors"
	"fmt"
	"slices"
)

// Ring maps keys to nodes, with no cluster. It never changes: Add and Remove
// return another. The zero Ring has no nodes, and is there to unmarshal into.
type Ring struct {
	strategy Strategy
	balanced bool
	nodes    []Node
	arcs     lookup
	buckets  []NodeID // of a jump ring: an index into nodes plus 1, or 0 where vacant
}

// An Option changes how New builds a ring.
type Option func(*Ring)

// Balanced allocates Ketama's tokens, as a cluster does, rather than hashing
// them. No node then owns over 1.01 times its share, but the ring depends on the
// order in which nodes came and went: processes share it by MarshalBinary.
// It makes no difference to Jump.
func Balanced() Option { return func(r *Ring) { r.balanced = true } }

// New returns a ring of one or more nodes with distinct names.
//
// A plain Ketama ring depends only on the set of names and weights, so processes
// agree on it without talking. Jump and Balanced rings add the nodes in order.
func New(s Strategy, nodes []Node, opts ...Option) (*Ring, error) {
	r := &Ring{strategy: s}
	for _, opt := range opts {
		opt(r)
	}
	return r.grow(nodes...)
}

// Owner returns the node that a key belongs to. It allocates nothing.
func (r *Ring) Owner(key string) (n Node) {
	// Kept small enough to inline: returning a Node from a call costs more than the lookup.
	if r.nodes != nil {
		n = r.nodes[r.arcs.owner(key)]
	}
	return n
}

// Nodes returns the nodes in the order that they were added.
func (r *Ring) Nodes() []Node { return slices.Clone(r.nodes) }

// Add returns the ring with one more node. Keys move only to that node.
func (r *Ring) Add(n Node) (*Ring, error) { return r.grow(n) }

// Remove returns the ring without the named node. Only that node's keys move.
func (r *Ring) Remove(name string) (*Ring, error) {
	i := slices.IndexFunc(r.nodes, func(n Node) bool { return n.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("ring: there is no node %q to remove; Nodes lists the names", name)
	}
	if len(r.nodes) == 1 {
		return nil, fmt.Errorf("ring: %q is the last node; add another before removing it", name)
	}
	return r.next(slices.Delete(r.Nodes(), i, i+1), func(p *planner) {
		p.leave(idAt(i))
		for _, h := range p.holders {
			if h.id > idAt(i) {
				h.id--
			}
		}
	}), nil
}

func (r *Ring) grow(added ...Node) (*Ring, error) {
	nodes := slices.Concat(r.nodes, added)
	if err := checkRing(r.strategy, nodes); err != nil {
		return nil, err
	}
	return r.next(nodes, func(p *planner) {
		for i := len(r.nodes); i < len(nodes); i++ {
			p.join(idAt(i), nodes[i])
		}
	}), nil
}

// idAt is what the planner calls the node at an index.
func idAt(index int) NodeID { return NodeID(index + 1) }

// hashed reports whether the ring follows from its nodes alone.
func (r *Ring) hashed() bool { return r.strategy == Ketama && !r.balanced }

// next returns the ring of the given nodes that change makes out of r.
func (r *Ring) next(nodes []Node, change func(*planner)) *Ring {
	next := &Ring{strategy: r.strategy, balanced: r.balanced, nodes: nodes}
	if r.hashed() {
		next.arcs = newLookup(hashTokens(nodes))
		return next
	}
	p := newPlanner(r.strategy, 1)
	p.partitions = defaultPartitions
	home := make([]NodeID, 1)
	p.load(len(r.arcs.owners), r.buckets, func(id NodeID) Node { return r.nodes[id-1] }, func(i int) (uint64, []NodeID) {
		home[0] = idAt(int(r.arcs.owners[i]))
		return r.arcs.lasts[i], home
	})
	change(p)

	lasts, owners := make([]uint64, len(p.arcs)), make([]uint16, len(p.arcs))
	for i, a := range p.sorted() {
		lasts[i], owners[i] = a.last, uint16(a.owner().id-1)
	}
	next.arcs, next.buckets = newLookup(lasts, owners), p.bucketIDs()
	return next
}

func checkRing(s Strategy, nodes []Node) error {
	if err := s.validate(); err != nil {
		return err
	}
	if s.splits() {
		return fmt.Errorf("ring: the %v strategy cuts where the data is, which takes a cluster; use ketama, jump or fixed", s)
	}
	if len(nodes) == 0 {
		return errors.New("ring: there are no nodes; give at least one")
	}
	names, total := make(map[string]bool, len(nodes)), 0
	for _, n := range nodes {
		if err := n.Validate(); err != nil {
			return err
		}
		if names[n.Name] {
			return fmt.Errorf("ring: two nodes are named %q; give each a name of its own", n.Name)
		}
		names[n.Name] = true
		total += n.weight()
	}
	return checkTotalWeight(total)
}
