package ring

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	deltaFormat = 1

	// Bounds travel as byte strings, so that the format does not depend on how
	// a ring orders its keys.
	maxBound  = 16 << 10
	maxTables = 1 << 16

	// The fewest bytes that each item takes.
	minTableSize  = 5
	minMemberSize = minNodeSize + 7
	minRangeSize  = 10

	idsPerChunk = 1024 // decoded lists share allocations of this many ids
)

// MarshalBinary encodes the delta. The first byte is the format's version.
func (d Delta) MarshalBinary() ([]byte, error) {
	w := deltaWriter{refs: make(map[NodeID]int, len(d.ids))}
	w.writer = make(writer, 0, 128+8*len(d.ids)+64*len(d.members)+32*len(d.ranges))
	w.int(deltaFormat)
	w.fixed(uint64(d.Cluster))
	w.number(d.Base)
	w.number(d.Epoch)

	w.int(int(d.settings.Strategy))
	w.int(d.settings.Replicas)
	w.number(uint64(d.settings.Grace))
	w.number(uint64(d.settings.Throttle))
	w.int(len(d.tables))
	for _, t := range d.tables {
		w.table(t)
	}

	w.int(len(d.ids))
	for i, id := range d.ids {
		w.fixed(uint64(id))
		w.refs[id] = i + 1
	}
	w.list(d.buckets)
	w.int(len(d.members))
	for _, m := range d.members {
		w.member(m)
	}
	w.int(len(d.ranges))
	for _, r := range d.ranges {
		w.rangeOf(r)
	}
	return w.writer, nil
}

// UnmarshalBinary decodes a delta, using memory in proportion to len(data).
// Whether it makes a sound topology is for [Topology.Apply] to say.
func (d *Delta) UnmarshalBinary(data []byte) error {
	r := deltaReader{reader: newReader(data, deltaFormat)}
	next := Delta{Cluster: ClusterID(r.fixed()), Base: r.uint64(), Epoch: r.uint64()}

	next.settings = Settings{
		Strategy: Strategy(r.number(math.MaxUint8)),
		Replicas: r.int(maxReplicas),
		Grace:    time.Duration(r.number(math.MaxInt64)),
		Throttle: int64(r.number(math.MaxInt64)),
	}
	next.tables = readList(r.count(maxTables, minTableSize), r.table)

	r.ids = readList(r.count(maxTotalWeight, 8), func() NodeID { return NodeID(r.fixed()) })
	next.ids = r.ids
	next.buckets = readList(r.count(maxTotalWeight, 1), r.ref)
	next.members = readList(r.count(len(r.ids), minMemberSize), r.member)
	next.ranges = readList(r.count(maxRanges, minRangeSize), r.rangeOf)
	if err := r.finish("topology"); err != nil {
		return err
	}
	*d = next
	return nil
}

func readList[T any](n int, read func() T) []T {
	if n == 0 {
		return nil
	}
	list := make([]T, n)
	for i := range list {
		list[i] = read()
	}
	return list
}

// deltaWriter names a member by its place in the delta's ids, counted from 1,
// which takes one or two bytes rather than eight. 0 is nobody.
type deltaWriter struct {
	writer
	refs map[NodeID]int
	end  string // of the range before
}

type deltaReader struct {
	*reader
	ids   []NodeID
	end   string
	chunk []NodeID
}

func (r *deltaReader) uint64() uint64 { return r.number(math.MaxUint64) }

func (r *deltaReader) ref() NodeID {
	if i := r.int(len(r.ids)); i > 0 {
		return r.ids[i-1]
	}
	return 0
}

func (w *deltaWriter) list(ids []NodeID) {
	w.int(len(ids))
	for _, id := range ids {
		w.int(w.refs[id])
	}
}

func (r *deltaReader) list() []NodeID {
	n := r.count(maxHolders, 1)
	if n == 0 {
		return nil
	}
	if n > len(r.chunk) {
		r.chunk = make([]NodeID, min(idsPerChunk, len(r.rest)))
	}
	list := r.chunk[:n:n]
	r.chunk = r.chunk[n:]
	for i := range list {
		list[i] = r.ref()
	}
	return list
}

func (w *deltaWriter) table(t Table) {
	w.number(uint64(t.ID))
	w.text(t.Name)
	w.int(int(t.Ring))
	w.int(int(t.Strategy))
	w.int(t.Replicas)
}

func (r *deltaReader) table() Table {
	return Table{
		ID:       uint32(r.number(math.MaxUint32)),
		Name:     r.text(maxLabel),
		Ring:     uint16(r.number(math.MaxUint16)),
		Strategy: Strategy(r.number(math.MaxUint8)),
		Replicas: r.int(maxReplicas),
	}
}

func (w *deltaWriter) member(m revised) {
	w.node(m.Node)
	w.int(w.refs[m.ID])
	w.number(m.Boot)
	w.bool(m.Volatile)
	w.bool(m.Down)
	w.int(int(m.Phase))
	w.bool(m.Voter)
	w.number(m.revision)
}

func (r *deltaReader) member() revised {
	m := Member{
		Node:     r.node(),
		ID:       r.ref(),
		Boot:     r.uint64(),
		Volatile: r.bool(),
		Down:     r.bool(),
		Phase:    Phase(r.number(math.MaxUint8)),
		Voter:    r.bool(),
	}
	return revised{m, r.uint64()}
}

// rangeOf leaves a Start empty if it is the End before it, and a Home empty if
// it equals InSync. Neither can be empty otherwise.
func (w *deltaWriter) rangeOf(r Range) {
	if r.Start == w.end {
		r.Start = ""
	}
	if slices.Equal(r.Home, r.InSync) {
		r.Home = nil
	}
	w.end = r.End
	w.text(r.Start)
	w.text(r.End)
	w.number(r.Term)
	w.number(r.Revision)
	w.list(r.InSync)
	w.list(r.Learners)
	w.list(r.Home)
}

func (r *deltaReader) rangeOf() Range {
	next := Range{
		Span:     Span{Start: cmp.Or(r.text(maxBound), r.end), End: r.text(maxBound)},
		Term:     r.uint64(),
		Revision: r.uint64(),
		InSync:   r.list(),
		Learners: r.list(),
		Home:     r.list(),
	}
	if next.Home == nil {
		next.Home = next.InSync
	}
	r.end = next.End
	return next
}
