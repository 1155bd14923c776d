package ring

import (
	"encoding/binary"
	"math"
)

// SpanFrom returns the part of a hashed table's ring from a position, which is
// a key's hash, to the end. An Ordered table has no such positions.
func (t Table) SpanFrom(position uint64) Span {
	return Span{string(appendBound(nil, t.Ring, position)), t.Span().End}
}

// Position returns the position of a row key or boundary of a hashed table's
// ring, and the greatest position for anything else.
func (t Table) Position(rowKey []byte) uint64 {
	if t.Strategy == Ordered || t.boundLen(rowKey) == 0 {
		return math.MaxUint64
	}
	return binary.BigEndian.Uint64(rowKey[ringIDSize:])
}
