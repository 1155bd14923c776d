package ring

import (
	"math"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"
)

const (
	extraCellBits = 3  // eight or more cells to an arc, so that few hold two cuts
	maxCellBits   = 17 // 256 KiB: a larger table loses to cache misses what it saves
)

// lookup finds who owns a position, for a Ring and a Topology alike. A table of
// cells answers for nearly all positions, from one cache line and with no branch
// that is hard to predict; the cuts do the rest.
//
// A cell describes the positions that share their top bits. Its low bits are
// their first owner. Its high bits, to be compared with a position's next bits,
// say where the next cell's first owner takes over; they are 0 if the owner
// changes more than once, or at the very start.
type lookup struct {
	cuts
	owners    []uint16 // for each arc, the index of its node
	cells     []uint16
	cellShift uint8 // leaves of a position its cell's number and 16 more bits
	ownerMask uint16
	md5       bool // keys are hashed as by libmemcached
}

func newLookup(lasts []uint64, owners []uint16) lookup { return newCuts(lasts).ownedBy(owners) }

func (c cuts) ownedBy(owners []uint16) lookup {
	lasts := c.lasts
	var firsts uint64
	for _, last := range lasts {
		firsts |= last + 1
	}
	exact := 64 - bits.TrailingZeros64(firsts) // the bits that tell all arcs apart
	width := min(exact, bits.Len(uint(len(lasts)))+extraCellBits, maxCellBits)
	l := lookup{
		cuts:      c,
		owners:    owners,
		cells:     make([]uint16, 1<<width),
		cellShift: uint8(64 - width - 16),
		ownerMask: 1<<bits.Len16(slices.Max(owners)) - 1,
	}

	arc := 0
	for i := range l.cells {
		last := uint64(i)<<(64-width) | math.MaxUint64>>width
		owner, change, changes := owners[arc], last, 0
		for ; lasts[arc] <= last && arc+1 < len(lasts); arc++ {
			if owners[arc+1] != owners[arc] {
				change = lasts[arc]
				changes++
			}
		}
		if changes > 1 {
			change = 0
		}
		l.cells[i] = uint16(change>>l.cellShift)&^l.ownerMask | owner
	}
	return l
}

// owner returns the index of the node that owns a key.
func (l *lookup) owner(key string) uint16 {
	var position uint64
	if l.md5 {
		position = memcachedPosition(key)
	} else {
		position = xxh3.HashString(key)
	}
	if i, sure := l.cellFor(position); sure {
		return l.cells[i] & l.ownerMask
	}
	return l.owners[l.find(position)]
}

// cellFor returns the cell whose first owner has the position, if the table can tell.
func (l *lookup) cellFor(position uint64) (i uint64, sure bool) {
	top := position >> (l.cellShift & 63)
	i = top >> 16
	cell, within := l.cells[i], uint16(top)
	past := (uint64(cell) - uint64(within)) >> 63
	return i + past, min(cell, cell^within) > l.ownerMask
}
