package ring

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/zeebo/xxh3"
)

const (
	ringIDSize = 2
	boundSize  = ringIDSize + 8 // of a hashed ring: its id and a position

	// On an Ordered ring a zero byte in a key is escaped, so that the key's end
	// sorts before anything that could follow it.
	escapedZero = "\x00\xff"
	keyEnd      = "\x00\x01"
)

// AppendRowKey appends to dst the key under which a partition key's row is
// stored and routed. Row keys sort by ring and then by position, so a range's
// rows lie together:
//
//	hashed:  ring id (2 bytes) | xxh3 of key (8 bytes) | uvarint table id | uvarint len(key) | key
//	ordered: ring id (2 bytes) | escaped key | 0x00 0x01 | uvarint table id
//
// A row with a sort key has that after it. The layout belongs to this package:
// take a row key apart with Split.
func (t Table) AppendRowKey(dst []byte, key string) []byte {
	if t.Strategy == Ordered {
		return binary.AppendUvarint(appendKeyBound(dst, t.Ring, key), uint64(t.ID))
	}
	dst = appendBound(dst, t.Ring, xxh3.HashString(key))
	dst = binary.AppendUvarint(dst, uint64(t.ID))
	dst = binary.AppendUvarint(dst, uint64(len(key)))
	return append(dst, key...)
}

// PartitionKey returns the partition key in rowKey, as [Table.Split] does.
func (t Table) PartitionKey(rowKey []byte) ([]byte, bool) {
	key, _, ok := t.Split(rowKey)
	return key, ok
}

// Split returns the partition key and the sort key in rowKey, or false if it is
// malformed or belongs to another table. Both may be parts of rowKey.
func (t Table) Split(rowKey []byte) (key, sort []byte, ok bool) {
	id, key, sort, ok := t.split(rowKey)
	if !ok || id != uint64(t.ID) {
		return nil, nil, false
	}
	if t.Strategy == Ordered {
		key = unescape(key)
	}
	return key, sort, true
}

// split takes apart a row key of any table on t's ring. It does not unescape.
func (t Table) split(rowKey []byte) (table uint64, key, sort []byte, ok bool) {
	bound := t.boundLen(rowKey)
	if bound == 0 {
		return 0, nil, nil, false
	}
	table, n := binary.Uvarint(rowKey[bound:])
	if n <= 0 {
		return 0, nil, nil, false
	}
	rest := rowKey[bound+n:]
	if t.Strategy == Ordered {
		end := bound - len(keyEnd)
		return table, rowKey[ringIDSize:end:end], rest, true
	}
	size, n := binary.Uvarint(rest)
	if n <= 0 || size > uint64(len(rest)-n) {
		return 0, nil, nil, false
	}
	return table, rest[n:][:size:size], rest[n:][size:], true
}

// PartitionSpan returns the span of all the table's rows with a partition key.
func (t Table) PartitionSpan(key string) Span {
	prefix := string(t.AppendRowKey(nil, key))
	return Span{prefix, PrefixEnd(prefix)}
}

// KeyStart returns the boundary of an Ordered table that has the rows of all
// lesser partition keys before it, and all others after.
func (t Table) KeyStart(key string) string { return string(appendKeyBound(nil, t.Ring, key)) }

// PrefixEnd returns the least string that is greater than all those that start
// with prefix, or "" if there is none.
func PrefixEnd(prefix string) string {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			return prefix[:i] + string([]byte{prefix[i] + 1})
		}
	}
	return ""
}

// Cut returns the greatest boundary at or before a row of t's ring, so that a
// split there keeps together all rows of one partition key, in every table of
// the ring. For a malformed row key it returns the ring's start.
func (t Table) Cut(rowKey []byte) string {
	if n := t.boundLen(rowKey); n > 0 {
		return string(rowKey[:n])
	}
	return t.Span().Start
}

// Describe returns a boundary as people know it: the key on an Ordered ring,
// and otherwise the hash in hexadecimal. The ring's end, which is no key or
// hash, is empty. A key may hold any bytes: quote it for a terminal.
func (t Table) Describe(boundary string) string {
	b := []byte(boundary)
	switch n := t.boundLen(b); {
	case n == 0:
		return ""
	case t.Strategy == Ordered:
		return string(unescape(b[ringIDSize : n-len(keyEnd)]))
	default:
		return hex.EncodeToString(b[ringIDSize:n])
	}
}

// Span returns the span of the table's whole ring.
func (t Table) Span() Span {
	s := Span{End: string(binary.BigEndian.AppendUint16(nil, t.Ring+1))}
	if t.Strategy == Ordered {
		s.Start = string(appendKeyBound(nil, t.Ring, ""))
	} else {
		s.Start = string(appendBound(nil, t.Ring, 0))
	}
	return s
}

// boundLen returns the length of the boundary of t's ring that b starts with,
// or 0 if there is none.
func (t Table) boundLen(b []byte) int {
	if len(b) < ringIDSize || binary.BigEndian.Uint16(b) != t.Ring {
		return 0
	}
	if t.Strategy != Ordered {
		if len(b) < boundSize {
			return 0
		}
		return boundSize
	}
	for n := ringIDSize; ; {
		zero := bytes.IndexByte(b[n:], 0)
		if n += zero + len(keyEnd); zero < 0 || n > len(b) {
			return 0
		}
		if b[n-1] == keyEnd[1] {
			return n
		}
		if b[n-1] != escapedZero[1] {
			return 0
		}
	}
}

func (t Table) isBound(s string) bool {
	return s != "" && len(s) <= maxBound && t.boundLen([]byte(s)) == len(s)
}

// appendBound appends the prefix of all row keys at a position of a hashed ring.
func appendBound(dst []byte, ring uint16, position uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16(dst, ring), position)
}

// appendKeyBound appends the prefix of all row keys of a key on an Ordered ring.
func appendKeyBound(dst []byte, ring uint16, key string) []byte {
	dst = binary.BigEndian.AppendUint16(dst, ring)
	for {
		before, after, found := strings.Cut(key, "\x00")
		if dst = append(dst, before...); !found {
			return append(dst, keyEnd...)
		}
		dst, key = append(dst, escapedZero...), after
	}
}

func unescape(key []byte) []byte {
	if bytes.IndexByte(key, 0) < 0 {
		return key
	}
	return bytes.ReplaceAll(key, []byte(escapedZero), []byte{0})
}

// positions returns the first and last position in a span of a hashed ring.
func (s Span) positions() (first, last uint64) {
	var end uint64 // a ring's end, 2^64, wraps to 0
	if len(s.End) == boundSize {
		end = binary.BigEndian.Uint64([]byte(s.End[ringIDSize:]))
	}
	return binary.BigEndian.Uint64([]byte(s.Start[ringIDSize:])), end - 1
}
