package store

import (
	"unsafe"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
)

// Changes to notes are sorted out this many bytes at a time. One by one, each
// would find the map gone from the processor's cache.
const foldBytes = 512 << 10

// notes are the changes to notes that Pebble does not have yet.
type notes struct {
	changes batchrepr.Reader
	folded  int             // how many bytes of them were left by the last fold
	spilled map[string]bool // the notes that Pebble has

	latest map[string][]byte // scratch
	spare  []byte            // scratch
}

// add takes one change, as a batch encodes it.
func (ns *notes) add(change []byte) {
	if ns.changes = append(ns.changes, change...); len(ns.changes) >= 2*ns.folded+foldBytes {
		ns.fold()
	}
}

// fold keeps each note's latest change, and forgets a note that comes and goes
// between two checkpoints, as most do.
func (ns *notes) fold() {
	for rest := ns.changes; len(rest) > 0; {
		change := rest
		kind, key, _, _, _ := rest.Next() // apply has read it before
		if name := unsafe.String(&key[0], len(key)); kind == pebble.InternalKeyKindDelete && !ns.spilled[name] {
			delete(ns.latest, name)
		} else {
			ns.latest[name] = change[:len(change)-len(rest)]
		}
	}
	kept := ns.spare[:0]
	for _, change := range ns.latest {
		kept = append(kept, change...)
	}
	clear(ns.latest) // its keys point into the changes
	if ns.changes, ns.spare, ns.folded = kept, ns.changes, len(kept); cap(ns.spare) > maxKeptBuffer {
		ns.spare = nil
	}
}

// spill moves the changes to a batch for Pebble. Such additions cannot fail.
func (ns *notes) spill(to *pebble.Batch) {
	for ns.fold(); len(ns.changes) > 0; {
		if kind, key, value, _, _ := ns.changes.Next(); kind == pebble.InternalKeyKindDelete {
			delete(ns.spilled, string(key))
			_ = to.Delete(key, nil)
		} else {
			ns.spilled[string(key)] = true
			_ = to.Set(key, value, nil)
		}
	}
	ns.changes, ns.folded = nil, 0
}
