package store

import "unsafe"

const (
	// MaxWarm is how many keys one call to Warm looks at.
	MaxWarm = 64

	cacheLine   = 64
	warmEntries = 6             // on each side of where a key is likely to be in its leaf
	warmBytes   = 3 * cacheLine // of a record: its key, and a usual row
	warmRecords = 16            // ahead of a scan, which may end early
)

// Warm takes the two steps of a lookup that miss the processor's cache, to the
// leaf and to the record, for all the keys at once. Their waits then overlap.
func (m *memory) Warm(keys [][]byte) {
	keys = keys[:min(len(keys), MaxWarm)]
	var spots [MaxWarm][]byte
	m.eachLeaf(keys, func(i int, leaf *node, p probe) {
		guess := leaf.guess(&p)
		near := leaf.entries[max(0, guess-warmEntries):min(guess+warmEntries, len(leaf.entries))]
		spots[i] = unsafe.Slice((*byte)(unsafe.Pointer(&near[0])), uintptr(len(near))*unsafe.Sizeof(near[0]))
	})
	touch(spots[:len(keys)])

	m.eachLeaf(keys, func(i int, leaf *node, p probe) {
		spots[i] = unsafe.Slice(leaf.entries[min(leaf.searchHash(&p), len(leaf.entries)-1)].first, 1)
	})
	touchRecords(spots[:len(keys)])
}

// warm fetches the records of at most warmRecords entries, which lie all over memory.
func warm(entries []entry) {
	var spots [warmRecords][]byte
	for i, e := range entries {
		spots[i] = unsafe.Slice(e.first, 1)
	}
	touchRecords(spots[:len(entries)])
}

// touchRecords takes the first bytes of records.
func touchRecords(spots [][]byte) {
	touch(spots)
	for i, spot := range spots {
		if len(spot) == 1 { // now its size is at hand
			spots[i] = unsafe.Slice(&spot[0], min(record{&spot[0]}.capacity(), warmBytes))
		}
	}
	touch(spots)
}

func (d *disk) Warm(keys [][]byte) { d.recent.Warm(keys) }

// eachLeaf visits, under its shard's lock, each key's leaf unless that is empty.
func (m *memory) eachLeaf(keys [][]byte, visit func(i int, leaf *node, p probe)) {
	for i, key := range keys {
		ringID, hash := position(key)
		s := m.shard(ringID, hash)
		if s == nil {
			continue
		}
		s.mu.Lock()
		n, p := &s.root, newProbe(key, hash)
		for n.children != nil {
			n = &n.children[n.descend(&p)]
		}
		if len(n.entries) > 0 {
			visit(i, n, p)
		}
		s.mu.Unlock()
	}
}

// touch loads a byte of each cache line. Others may be changing them, and nobody looks at the sum.
//
//go:norace
//go:noinline
func touch(spots [][]byte) (sum byte) {
	for _, spot := range spots {
		for at := len(spot) - 1; at > -cacheLine && len(spot) > 0; at -= cacheLine {
			sum += spot[max(0, at)]
		}
	}
	return sum
}
