package ring

import (
	"math"
	"math/bits"
)

const (
	extraCellBits = 5  // 32 or more cells to an arc, so that few have two owners
	maxCellBits   = 18 // 512 KiB: a larger table loses to cache misses what it saves

	mixed = math.MaxUint16 // a cell with several owners; above any node's index
)

// lookup finds who owns a position, for a Ring and a Topology alike. A table on
// the top bits answers for most positions with one load; the cuts do the rest.
type lookup struct {
	cuts
	owners    []uint16 // for each arc, the index of its node
	cells     []uint16
	cellShift uint8
}

func newLookup(lasts []uint64, owners []uint16) lookup {
	var firsts uint64
	for _, last := range lasts {
		firsts |= last + 1
	}
	exact := max(64-bits.TrailingZeros64(firsts), 1) // the bits that tell all arcs apart
	width := min(exact, bits.Len(uint(len(lasts)))+extraCellBits, maxCellBits)
	l := lookup{cuts: newCuts(lasts), owners: owners, cells: make([]uint16, 1<<width), cellShift: uint8(64 - width)}

	for i, owner := range owners {
		first := l.first(i)
		cells := l.cells[first>>l.cellShift : lasts[i]>>l.cellShift+1]
		if first<<width != 0 { // the arc before has the start of this cell
			if cells[0] != owner {
				cells[0] = mixed
			}
			cells = cells[1:]
		}
		for c := range cells {
			cells[c] = owner
		}
	}
	return l
}

func (l *lookup) ownerAt(position uint64) uint16 {
	if owner := l.cells[position>>(l.cellShift&63)]; owner != mixed {
		return owner
	}
	return l.owners[l.find(position)]
}
