package backup

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/onehop-go/onehop/ring"
)

// describe returns what it takes to make a table again.
func describe(topo *ring.Topology, t ring.Table) table {
	def := table{Name: t.Name, Ring: t.Ring, Strategy: t.Strategy, Replicas: t.Replicas, SplitSize: t.SplitSize, Cache: t.Cache}
	from, to := topo.RangesOf(t)
	for i := from; i < to; i++ {
		switch r := topo.Range(i); {
		case t.Strategy == ring.Fixed:
			def.Partitions++
		case r.Pinned && t.Strategy == ring.Ordered:
			def.CutKeys = append(def.CutKeys, []byte(t.Describe(r.Start)))
		case r.Pinned:
			def.CutHashes = append(def.CutHashes, t.Position([]byte(r.Start)))
		}
	}
	if len(def.CutHashes) > 0 {
		def.Partitions = evenParts(def.CutHashes)
	}
	for _, x := range topo.IndexesOf(t.ID) {
		def.Indexes = append(def.Indexes, index{x.Name, x.Field, x.Global, x.Async})
	}
	return def
}

// evenParts returns the most equal parts of a ring whose cuts are all among
// some sorted ones. A dynamic table can start with those, and needs an order for each other.
func evenParts(cuts []uint64) int {
	const maxParts = 1 << 16 // that a table may start with
	parts := uint64(min(len(cuts)+1, maxParts))
	for i := uint64(1); i < parts; i++ {
		cut, _ := bits.Div64(i, 0, parts)
		if _, found := slices.BinarySearch(cuts, cut); !found {
			parts, i = parts-1, 0
		}
	}
	return int(parts)
}

// spec describes the table on a ring of its own.
func (t *table) spec() ring.TableSpec {
	plain := ring.TableSpec{Name: t.Name, Strategy: t.Strategy, Replicas: t.Replicas, Partitions: t.Partitions, SplitSize: t.SplitSize, Cache: t.Cache}
	cut := plain
	for _, key := range t.CutKeys {
		cut.SplitAt = append(cut.SplitAt, string(key))
	}
	if cut.Validate() != nil { // too many for one order, so they are pinned one by one
		return plain
	}
	return cut
}

// settings is the same for two tables that behave alike.
func (t *table) settings() string {
	parts := []string{t.Strategy.String(), fmt.Sprint("replicas ", t.Replicas)}
	if t.Strategy == ring.Fixed {
		parts = append(parts, fmt.Sprint("partitions ", t.Partitions))
	}
	if t.SplitSize != 0 {
		parts = append(parts, fmt.Sprint("split size ", t.SplitSize))
	}
	if t.Cache {
		parts = append(parts, "cache")
	}
	return strings.Join(parts, ", ")
}

// makeTables creates the tables that the cluster lacks, and notes how the others differ from the backup's.
func (r *restoration) makeTables(ctx context.Context, topo *ring.Topology) error {
	anchors := map[uint16]string{} // for a ring of the backup, a table of it that the cluster has
	for _, t := range r.Tables {
		have, exists := topo.Table(t.Name)
		if !exists {
			continue
		}
		if def := describe(topo, have); def.settings() != t.settings() {
			r.note("table %q keeps its settings (%s); in the backup it had others (%s)", t.Name, def.settings(), t.settings())
		}
		if anchor, ok := topo.Table(anchors[t.Ring]); !ok {
			anchors[t.Ring] = t.Name
		} else if anchor.Ring != have.Ring {
			r.note("tables %q and %q are not co-located, as they were in the backup", anchor.Name, t.Name)
		}
	}
	for _, t := range r.Tables {
		if _, exists := topo.Table(t.Name); exists {
			continue
		}
		spec := t.spec()
		if anchor, ok := anchors[t.Ring]; ok {
			spec = ring.TableSpec{Name: t.Name, Like: anchor, Cache: t.Cache}
		} else {
			anchors[t.Ring] = t.Name
		}
		if err := r.order(ctx, func(ctx context.Context) error { return r.cluster.CreateTable(ctx, spec) }); err != nil {
			return fmt.Errorf("%w, creating table %q", err, t.Name)
		}
	}
	return nil
}

// pinCuts makes those of a table's pinned cuts that it lacks.
func (r *restoration) pinCuts(ctx context.Context, topo *ring.Topology, t *table) error {
	have, _ := topo.Table(t.Name)
	if have.Strategy != t.Strategy {
		return nil
	}
	pin := func(at string, split func(context.Context) error) error {
		if topo.Range(topo.Locate([]byte(at))).Start == at {
			return nil
		}
		return r.order(ctx, split)
	}
	for _, key := range t.CutKeys {
		if err := pin(have.KeyStart(string(key)), func(ctx context.Context) error { return r.cluster.Split(ctx, t.Name, string(key)) }); err != nil {
			return err
		}
	}
	for _, hash := range t.CutHashes {
		if err := pin(have.SpanFrom(hash).Start, func(ctx context.Context) error { return r.cluster.SplitAtHash(ctx, t.Name, hash) }); err != nil {
			return err
		}
	}
	return nil
}

// missingIndexes returns the backup's indexes that the cluster has yet to build.
func (r *restoration) missingIndexes(topo *ring.Topology) (missing []ring.IndexSpec, err error) {
	for _, t := range r.Tables {
		for _, x := range t.Indexes {
			want, all := x.spec(t.Name), topo.Indexes()
			i := slices.IndexFunc(all, func(have ring.Index) bool { return have.Table == t.Name && have.Name == x.Name })
			switch {
			case i >= 0 && all[i].IndexSpec != want:
				return nil, fmt.Errorf("table %q has an index %q that differs from the backup's; drop it first", t.Name, x.Name)
			case i < 0 || !all[i].Ready:
				missing = append(missing, want)
			}
		}
	}
	return missing, nil
}
