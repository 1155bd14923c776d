package ring

import (
	"slices"

	jump "github.com/dgryski/go-jump"
	"github.com/zeebo/xxh3"
)

const (
	slotBits = 14
	slots    = 1 << slotBits
)

func areSlots(lasts []uint64) bool {
	return len(lasts) == slots && slices.Equal(lasts, equalArcs(slots))
}

// bucketOf returns the holder of the bucket that jump hashing gives a slot, or
// nil if that bucket is vacant.
func (p *planner) bucketOf(a *arc) *holder {
	slot := a.first >> (64 - slotBits)
	// Jump hashing wants keys that look random, which slot numbers do not.
	key := xxh3.Hash([]byte{byte(slot >> 8), byte(slot)})
	return p.buckets[jump.Hash(key, len(p.buckets))]
}

// joinJump gives h the lowest free bucket numbers, and the slots that hash to
// them. Jump hashing can only drop its last bucket, so a leaver's stay, vacant,
// and their slots are dealt out evenly; h gets its part of those too.
func (p *planner) joinJump(h *holder) {
	for range int(h.weight) {
		if i := slices.Index(p.buckets, nil); i >= 0 {
			p.buckets[i] = h
		} else {
			p.buckets = append(p.buckets, h)
		}
	}
	if len(p.arcs) == 0 {
		p.divide(slots, h)
		return
	}
	for _, d := range p.holders {
		if d == h {
			continue
		}
		d.tokens = slices.DeleteFunc(d.tokens, func(a *arc) bool {
			if p.bucketOf(a) == h {
				a.give(h)
			}
			return a.owner() == h
		})
	}
	if slices.Contains(p.buckets, nil) {
		orphan := func(a *arc) bool { return p.bucketOf(a) == nil }
		p.collect(h, func(d *donor) *arc { return d.draw(&d.tokens, &p.random, orphan) })
	}
}

func (p *planner) vacate(h *holder) {
	for i := range p.buckets {
		if p.buckets[i] == h {
			p.buckets[i] = nil
		}
	}
}

func (p *planner) bucketIDs() []NodeID {
	if len(p.buckets) == 0 {
		return nil
	}
	return holderIDs(p.buckets)
}
