package ring

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

const (
	ringIDSize = 2
	boundSize  = ringIDSize + 8 // a ring id and a position

	defaultTable = "default"
)

// Table is a named set of rows on a ring. A cluster has one, "default".
type Table struct {
	ID       uint32
	Name     string
	Ring     uint16
	Strategy Strategy
	Replicas int
}

// AppendRowKey appends to dst the key under which a partition key's row is
// stored and routed. Row keys sort by ring and then by position, so a range's
// rows lie together:
//
//	ring id (2 bytes) | xxh3 of key (8 bytes) | uvarint table id | uvarint len(key) | key
//
// The layout belongs to this package: take a row key apart with PartitionKey.
func (t Table) AppendRowKey(dst []byte, key string) []byte {
	dst = appendBound(dst, t.Ring, xxh3.HashString(key))
	dst = binary.AppendUvarint(dst, uint64(t.ID))
	dst = binary.AppendUvarint(dst, uint64(len(key)))
	return append(dst, key...)
}

// PartitionKey returns the part of rowKey that is the partition key, or false
// if rowKey is malformed or belongs to another table.
func (t Table) PartitionKey(rowKey []byte) ([]byte, bool) {
	if len(rowKey) < boundSize || binary.BigEndian.Uint16(rowKey) != t.Ring {
		return nil, false
	}
	rest := rowKey[boundSize:]
	id, n := binary.Uvarint(rest)
	if n <= 0 || id != uint64(t.ID) {
		return nil, false
	}
	rest = rest[n:]
	size, n := binary.Uvarint(rest)
	if n <= 0 || size > uint64(len(rest)-n) {
		return nil, false
	}
	return rest[n:][:size:size], true
}

// Span returns the span of the table's whole ring.
func (t Table) Span() Span {
	return Span{
		Start: string(appendBound(nil, t.Ring, 0)),
		End:   string(binary.BigEndian.AppendUint16(nil, t.Ring+1)),
	}
}

// appendBound appends the prefix of all row keys at a position of a hashed ring.
func appendBound(dst []byte, ring uint16, position uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16(dst, ring), position)
}

// positions returns the first and last position in a span of a hashed ring.
func (s Span) positions() (first, last uint64) {
	var end uint64 // a ring's end, 2^64, wraps to 0
	if len(s.End) == boundSize {
		end = binary.BigEndian.Uint64([]byte(s.End[ringIDSize:]))
	}
	return binary.BigEndian.Uint64([]byte(s.Start[ringIDSize:])), end - 1
}
