package ring

import (
	"cmp"
	"slices"
)

// An arc is the positions from first to last, and the nodes that should hold it.
type arc struct {
	first, last uint64
	size        float64   // its part of the ring
	home        []*holder // the owner, then the backups
}

func (a *arc) owner() *holder { return a.home[0] }

func largestFirst(a, b *arc) int {
	if c := cmp.Compare(b.size, a.size); c != 0 {
		return c
	}
	return cmp.Compare(a.first, b.first)
}

// A holder is a placed node.
type holder struct {
	id      NodeID
	weight  float64
	zone    int     // equal for nodes that may fail together
	owned   float64 // the part of the ring that it owns
	stored  float64 // the part that it owns or backs up
	tokens  []*arc  // the arcs that it owns
	backups []*arc  // the arcs that it backs up, and some that it no longer does
}

func (h *holder) ownedLoad() float64  { return h.owned / h.weight }
func (h *holder) storedLoad() float64 { return h.stored / h.weight }

func holderIDs(holders []*holder) []NodeID {
	ids := make([]NodeID, len(holders))
	for i, h := range holders {
		if h != nil {
			ids[i] = h.id
		}
	}
	return ids
}

// add gives h a copy of a. The first to get one is the owner.
func (a *arc) add(h *holder) {
	a.home = append(a.home, h)
	h.stored += a.size
	if len(a.home) > 1 {
		h.backups = append(h.backups, a)
		return
	}
	h.owned += a.size
	h.tokens = append(h.tokens, a)
}

// drop takes away the backup at home[i].
func (a *arc) drop(i int) {
	a.home[i].stored -= a.size
	a.home = slices.Delete(a.home, i, i+1)
}

// give makes h the owner of a, which the caller has taken out of the old owner's
// tokens. The old owner stays as a backup until the home is repaired.
func (a *arc) give(h *holder) {
	old, i := a.owner(), slices.Index(a.home, h)
	if i < 0 {
		i = len(a.home)
		a.home = append(a.home, h)
		h.stored += a.size
	}
	a.home[0], a.home[i] = h, old
	old.owned -= a.size
	old.backups = append(old.backups, a)
	h.owned += a.size
	h.tokens = append(h.tokens, a)
}
