package ring

import (
	"math/bits"
)

const (
	extraIndexBits = 1  // two or more entries to an arc, so that few span two cuts
	maxIndexBits   = 17 // 512 KiB
)

// cuts divides the 64-bit positions into arcs, and finds the arc of a position.
type cuts struct {
	lasts []uint64 // each arc's last position, ascending, up to the largest uint64
	index []uint32 // by a position's top bits: the first arc that reaches such a position
	shift uint8
}

func newCuts(lasts []uint64) cuts {
	width := min(bits.Len(uint(len(lasts)-1))+extraIndexBits, maxIndexBits)
	c := cuts{lasts: lasts, index: make([]uint32, 1<<width), shift: uint8(64 - width)}
	arc := uint32(0)
	for top := range c.index {
		for lasts[arc] < uint64(top)<<c.shift {
			arc++
		}
		c.index[top] = arc
	}
	return c
}

func (c *cuts) find(position uint64) int {
	i := uint64(c.index[position>>(c.shift&63)])
	// Which side of a cut a hash falls on cannot be predicted, so the first
	// step is arithmetic rather than a branch.
	_, past := bits.Sub64(c.lasts[i], position, 0)
	for i += past; c.lasts[i] < position; {
		i++
	}
	return int(i)
}

// first returns the first position of arc i.
func (c *cuts) first(i int) uint64 {
	if i == 0 {
		return 0
	}
	return c.lasts[i-1] + 1
}

// share returns the part of all positions that lies from first to last.
func share(first, last uint64) float64 { return (float64(last-first) + 1) / (1 << 64) }
