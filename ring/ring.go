package ring

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
)

// Ring maps keys to nodes, with no cluster. It never changes: Add and Remove
// return another. The zero Ring has no nodes, and is there to unmarshal into.
type Ring struct {
	recipe
	nodes   []Node
	arcs    lookup
	buckets []NodeID // of a jump ring: an index into nodes plus 1, or 0 where vacant
}

// A recipe is how a ring places its nodes. Add and Remove keep it.
type recipe struct {
	strategy   Strategy
	balanced   bool
	memcached  bool
	partitions int // of a Fixed ring
}

// An Option changes how New builds a ring.
type Option func(*Ring)

// Balanced allocates Ketama's tokens, as a cluster does, rather than hashing
// them. No node then owns over 1.01 times its share, but the ring depends on the
// order in which nodes came and went: processes share it by MarshalBinary.
// It makes no difference to Jump and Fixed.
func Balanced() Option { return func(r *Ring) { r.balanced = true } }

// Partitions sets how many partitions a Fixed ring has, for good: 1,024 by
// default, at most 65,536. Nodes beyond that number own nothing.
func Partitions(n int) Option { return func(r *Ring) { r.partitions = n } }

// New returns a Ketama, Jump or Fixed ring of one or more nodes with distinct names.
//
// A plain Ketama ring depends only on the set of names and weights, so processes
// agree on it without talking. The others add the nodes in order.
func New(s Strategy, nodes []Node, opts ...Option) (*Ring, error) {
	r := &Ring{recipe: recipe{strategy: s}}
	for _, opt := range opts {
		opt(r)
	}
	if s == Fixed {
		r.partitions = cmp.Or(r.partitions, defaultPartitions)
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

// Arcs yields the last position and the owner of each piece of the ring, in
// order. A key's position is its 64-bit xxh3 hash; on a Memcached ring, its point
// times 2^32.
func (r *Ring) Arcs() iter.Seq2[uint64, Node] {
	return func(yield func(uint64, Node) bool) {
		for i, last := range r.arcs.lasts {
			hidden := i > 0 && last == r.arcs.lasts[i-1] // behind an equal token
			if !hidden && !yield(last, r.nodes[r.arcs.owners[i]]) {
				return
			}
		}
	}
}

// Add returns the ring with one more node. Keys move only to that node.
func (r *Ring) Add(n Node) (*Ring, error) { return r.grow(n) }

// Remove returns the ring without the named node. Only that node's keys move.
// On a Memcached ring an address will do for a name.
func (r *Ring) Remove(name string) (*Ring, error) {
	i := slices.IndexFunc(r.nodes, func(n Node) bool { return n.Name == name && name != "" })
	if i < 0 && r.memcached {
		i = slices.IndexFunc(r.nodes, func(n Node) bool { return n.Addr == name })
	}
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
	if err := r.check(nodes); err != nil {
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
func (r recipe) hashed() bool { return r.strategy == Ketama && !r.balanced }

// hash returns the lookup of a hashed ring.
func (r recipe) hash(nodes []Node) lookup {
	if r.memcached {
		return memcachedLookup(nodes)
	}
	return newLookup(hashTokens(nodes))
}

// next returns the ring of the given nodes that change makes out of r.
func (r *Ring) next(nodes []Node, change func(*planner)) *Ring {
	next := &Ring{recipe: r.recipe, nodes: nodes}
	if r.hashed() {
		next.arcs = r.hash(nodes)
		return next
	}
	p := newPlanner(r.strategy, 1)
	p.partitions = r.partitions
	home := make([]NodeID, 1)
	p.load(len(r.arcs.owners), r.buckets, func(id NodeID) Node { return r.nodes[id-1] }, func(i int) (uint64, []NodeID) {
		home[0] = idAt(int(r.arcs.owners[i]))
		return r.arcs.lasts[i], home
	})
	for i, n := range r.nodes {
		if !p.has(idAt(i)) { // there are too few partitions to go round
			p.enrol(idAt(i), n)
		}
	}
	change(p)

	lasts, owners := make([]uint64, len(p.arcs)), make([]uint16, len(p.arcs))
	for i, a := range p.sorted() {
		lasts[i], owners[i] = a.last, uint16(a.owner().id-1)
	}
	next.arcs, next.buckets = newLookup(lasts, owners), p.bucketIDs()
	return next
}

func (r recipe) check(nodes []Node) error {
	if err := r.strategy.validate(); err != nil {
		return err
	}
	switch {
	case r.strategy.splits():
		return fmt.Errorf("ring: the %v strategy cuts where the data is, which takes a cluster; use ketama, jump or fixed", r.strategy)
	case r.strategy != Fixed && r.partitions != 0:
		return fmt.Errorf("ring: the %v strategy takes no partition count; leave it out, or use fixed", r.strategy)
	case r.strategy == Fixed && (r.partitions < 1 || r.partitions > maxPartitions):
		return badPartitions(r.partitions)
	case len(nodes) == 0:
		return errors.New("ring: there are no nodes; give at least one")
	case r.memcached && !r.hashed():
		return errors.New("ring: a memcached ring has no other strategy")
	case r.memcached:
		return checkServers(nodes)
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
