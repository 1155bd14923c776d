package store

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
)

const (
	ringIDSize = 2
	hashSize   = 8

	shardBits     = 8 // the top of the hash picks the shard, so shards are in key order
	shardsPerRing = 1 << shardBits
	shardShift    = 8*hashSize - shardBits
)

// memory is the engine without a disk: for each ring, a tree for each slice of
// the hash space. Nothing is ever rebuilt whole, so growth causes no pause.
type memory struct {
	rings    atomic.Pointer[[]memoryRing] // sorted by id; replaced, never edited
	_        [56]byte                     // every call reads rings, and every new row writes resident
	resident atomic.Int64
}

type memoryRing struct {
	id     uint16
	shards *[shardsPerRing]shard
}

// A shard is the size of a cache line, so that cores do not fight over neighbours.
type shard struct {
	mu   sync.Mutex
	root node
	_    [8]byte
}

// NewMemory returns an empty store that keeps its rows in memory.
func NewMemory() Store { return newMemory() }

func newMemory() *memory {
	m := new(memory)
	m.rings.Store(new([]memoryRing))
	return m
}

// position reads a key's ring id and hash. Short keys count as padded with
// zeros, so positions are ordered as keys are, whatever the bytes mean.
func position(key []byte) (ringID uint16, hash uint64) {
	if len(key) < ringIDSize+hashSize {
		var padded [ringIDSize + hashSize]byte
		copy(padded[:], key)
		key = padded[:]
	}
	return binary.BigEndian.Uint16(key), binary.BigEndian.Uint64(key[ringIDSize:])
}

// newProbe readies key for the root of its shard.
func newProbe(key []byte, hash uint64) probe {
	const within = 1<<shardShift - 1
	return probe{key: key, hash: hash, low: hash &^ within, high: hash | within}
}

func findRing(rings []memoryRing, id uint16) (int, bool) {
	if int(id) < len(rings) && rings[id].id == id { // ids are mostly dense
		return int(id), true
	}
	return slices.BinarySearchFunc(rings, id, func(r memoryRing, id uint16) int { return int(r.id) - int(id) })
}

// shard returns the shard for a position, or nil if its ring never had a row.
func (m *memory) shard(ringID uint16, hash uint64) *shard {
	rings := *m.rings.Load()
	if i, ok := findRing(rings, ringID); ok {
		return &rings[i].shards[hash>>shardShift]
	}
	return nil
}

func (m *memory) addRing(id uint16) {
	for {
		old := m.rings.Load()
		i, ok := findRing(*old, id)
		if ok {
			return
		}
		rings := slices.Insert(slices.Clone(*old), i, memoryRing{id, new([shardsPerRing]shard)})
		m.rings.CompareAndSwap(old, &rings)
	}
}

func (m *memory) Get(key, buf []byte) (row Row, found bool, _ error) {
	found = m.find(key, func(stored []byte) {
		row.decode(stored)
		row.Value = append(buf[:0], row.Value...)
	})
	return row, found, nil
}

// find reports whether there is a row, and shows it to read, under the shard's lock.
func (m *memory) find(key []byte, read func(stored []byte)) bool {
	ringID, hash := position(key)
	s := m.shard(ringID, hash)
	if s == nil {
		return false
	}
	p := newProbe(key, hash)
	s.mu.Lock()
	run, found, _ := s.root.seek(&p)
	if found {
		_, stored := run[0].parts()
		read(stored)
	}
	s.mu.Unlock()
	return found
}

func (m *memory) Scan(from, to []byte, visit func(key []byte, row Row) bool) error {
	return m.scan(from, to, false, visit)
}

func (m *memory) ScanBack(from, to []byte, visit func(key []byte, row Row) bool) error {
	return m.scan(from, to, true, visit)
}

func (m *memory) scan(from, to []byte, back bool, visit func(key []byte, row Row) bool) error {
	m.entries(from, to, back, func(e entry) bool {
		var row Row
		key, stored := e.parts()
		row.decode(slices.Clip(stored))
		return visit(key, row)
	})
	return nil
}

// entries visits those in [from, to), under their shards' locks.
func (m *memory) entries(from, to []byte, back bool, visit func(entry) bool) {
	if back {
		m.walkBack(from, to, visit)
		return
	}
	m.walk(from, to, func(_ *node, _ probe, run []entry) bool {
		for few := range slices.Chunk(run, warmRecords) {
			if warm(few); slices.ContainsFunc(few, func(e entry) bool { return !visit(e) }) {
				return false
			}
		}
		return true
	})
}

// A leafFunc is handed, under the shard's lock, the run of entries that starts
// where root.seek(&at) leads. It returns whether to go on.
type leafFunc func(root *node, at probe, run []entry) bool

// walk hands the rows in [from, to) to do, a leaf at a time.
func (m *memory) walk(from, to []byte, do leafFunc) {
	firstRing, firstHash := position(from)
	lastRing, lastHash := position(to)
	if to == nil {
		lastRing, lastHash = 1<<16-1, 1<<64-1
	} else if bytes.Compare(from, to) >= 0 {
		return
	}
	for _, r := range *m.rings.Load() {
		if r.id < firstRing || r.id > lastRing {
			continue
		}
		start, lastShard := newProbe(nil, 0), uint64(shardsPerRing-1)
		if r.id == firstRing {
			start = newProbe(from, firstHash)
		}
		if r.id == lastRing {
			lastShard = lastHash >> shardShift
		}
		for i := start.hash >> shardShift; i <= lastShard; i++ {
			var end *probe
			if to != nil && r.id == lastRing && i == lastShard {
				end = &probe{key: to, hash: lastHash}
			}
			if !r.shards[i].walk(start, end, do) {
				return
			}
			start = newProbe(nil, (i+1)<<shardShift)
		}
	}
}

// walk goes from at to end, or to the end of the shard if that is nil. It lets
// go of the lock between leaves, so a long walk holds up nobody.
func (s *shard) walk(at probe, end *probe, do leafFunc) bool {
	for {
		next, more := s.step(at, end, do)
		if !more || next.first == nil {
			return more
		}
		_, hash := position(next.key())
		at = newProbe(next.key(), hash)
	}
}

func (s *shard) step(at probe, end *probe, do leafFunc) (next record, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := at
	run, _, next := s.root.seek(&p)
	if end != nil {
		if len(run) > 0 && end.reachedBy(run[len(run)-1]) {
			i := sort.Search(len(run), func(i int) bool { return end.reachedBy(run[i]) })
			run, next = run[:i], record{}
		}
	}
	return next, len(run) == 0 || do(&s.root, at, run)
}

// reachedBy reports whether e is at or above p's key.
func (p *probe) reachedBy(e entry) bool {
	return e.hash > p.hash || e.hash == p.hash && bytes.Compare(e.key(), p.key) >= 0
}

func (m *memory) Put(key []byte, row Row) {
	var buf [maxRowHeader]byte
	m.set(key, appendRowHeader(buf[:0], row), row.Value)
}

func (m *memory) set(key, header, value []byte) {
	ringID, hash := position(key)
	s := m.shard(ringID, hash)
	if s == nil {
		m.addRing(ringID)
		s = m.shard(ringID, hash)
	}
	p := newProbe(key, hash)
	s.mu.Lock()
	grown := s.root.put(&p, header, value)
	if s.mu.Unlock(); grown != 0 {
		m.resident.Add(grown)
	}
}

func (m *memory) Delete(key []byte) {
	ringID, hash := position(key)
	s := m.shard(ringID, hash)
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := newProbe(key, hash)
	if run, found, _ := s.root.seek(&p); found {
		m.resident.Add(-run[0].footprint())
		p = newProbe(key, hash)
		s.root.remove(&p, 1)
	}
}

func (m *memory) DeleteSpan(from, to []byte) {
	m.deleteRuns(from, to, func(entry) bool { return true })
}

// deleteRuns deletes the rows in [from, to) of each leaf in which all of those may go.
func (m *memory) deleteRuns(from, to []byte, mayGo func(entry) bool) {
	m.walk(from, to, func(root *node, at probe, run []entry) bool {
		var freed int64
		for _, e := range run {
			if freed += e.footprint(); !mayGo(e) {
				return true
			}
		}
		m.resident.Add(-freed)
		root.remove(&at, len(run))
		return true
	})
}

func (m *memory) Resident() int64 { return m.resident.Load() }

// Batch returns the store itself: with no crash to survive, changes apply at once.
func (m *memory) Batch() Batch { return m }

func (*memory) Commit() error                                     { return nil }
func (*memory) SetNote(_, _ []byte)                               {}
func (*memory) DeleteNote([]byte)                                 {}
func (*memory) Notes([]byte, func(key, value []byte) error) error { return nil }
func (*memory) Sync() error                                       { return nil }
func (*memory) Durable() bool                                     { return false }
func (*memory) Close() error                                      { return nil }
