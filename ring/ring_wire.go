package ring

import (
	"errors"
	"math"
	"slices"
)

const ringFormat = 1

// MarshalBinary encodes the ring, with all that later calls of Add and Remove
// depend on. The first byte is the format's version.
func (r *Ring) MarshalBinary() ([]byte, error) {
	if err := r.check(r.nodes); err != nil {
		return nil, err
	}
	var w writer
	w.int(ringFormat)
	w.int(int(r.strategy))
	w.bool(r.balanced)
	w.bool(r.memcached)
	w.int(r.partitions)
	w.int(len(r.nodes))
	for _, n := range r.nodes {
		w.node(n)
	}
	if r.hashed() {
		return w, nil
	}
	switch r.strategy {
	case Jump:
		w.int(len(r.buckets))
		for _, id := range r.buckets {
			w.number(uint64(id))
		}
	case Ketama:
		w.int(len(r.arcs.lasts))
		for _, last := range r.arcs.lasts {
			w.fixed(last)
		}
	}
	for _, owner := range r.arcs.owners {
		w.int(int(owner))
	}
	return w, nil
}

// UnmarshalBinary sets r, which nothing else may be using, to an encoded ring.
// Damaged data is an error and leaves r as it was.
func (r *Ring) UnmarshalBinary(data []byte) error {
	in := newReader(data, ringFormat)
	next := Ring{recipe: recipe{
		strategy:   Strategy(in.number(math.MaxUint8)),
		balanced:   in.bool(),
		memcached:  in.bool(),
		partitions: in.count(maxPartitions, 1),
	}}
	next.nodes = readList(in.count(maxServers, minNodeSize), in.node)
	if err := next.check(next.nodes); err != nil {
		in.fail(err)
	}
	var lasts []uint64
	var owners []uint16
	if in.err == nil && !next.hashed() {
		lasts, owners = next.readArcs(in)
	}
	if err := in.finish("ring"); err != nil {
		return err
	}
	if next.hashed() {
		next.arcs = next.hash(next.nodes)
	} else {
		next.arcs = newLookup(lasts, owners)
	}
	*r = next
	return nil
}

// readArcs reads the buckets into r, and returns each arc's last position and owner.
func (r *Ring) readArcs(in *reader) (lasts []uint64, owners []uint16) {
	switch r.strategy {
	case Jump:
		r.buckets = readList(in.count(maxTotalWeight, 1), func() NodeID { return NodeID(in.int(len(r.nodes))) })
		lasts = equalArcs(slots)
	case Fixed:
		lasts = equalArcs(r.partitions)
	default:
		lasts = readList(in.count(maxRanges, 8), in.fixed)
	}
	owners = readList(len(lasts), func() uint16 { return uint16(in.int(len(r.nodes) - 1)) })

	distinct := len(slices.Compact(slices.Clone(lasts))) == len(lasts)
	if !distinct || !slices.IsSorted(lasts) || !slices.Contains(lasts, math.MaxUint64) {
		in.fail(errors.New("its arcs do not cover the ring in order"))
	}
	if r.strategy != Fixed && !r.placesAll(owners) {
		in.fail(errors.New("a node has no place on it"))
	}
	return lasts, owners
}

func equalArcs(count int) (lasts []uint64) {
	lasts = make([]uint64, count)
	for i := range lasts {
		lasts[i] = fraction(i+1, count) - 1
	}
	return lasts
}

// placesAll reports whether every node has a place, as the planner assumes: its
// buckets on a jump ring, or else some arc.
func (r *Ring) placesAll(owners []uint16) bool {
	places := make([]int, len(r.nodes)+1) // by the planner's id
	if r.strategy == Jump {
		for _, id := range r.buckets {
			places[id]++
		}
		return slices.EqualFunc(r.nodes, places[1:], func(n Node, buckets int) bool { return buckets == n.weight() })
	}
	for _, owner := range owners {
		places[idAt(int(owner))]++
	}
	return !slices.Contains(places[1:], 0)
}
