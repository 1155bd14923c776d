package ring

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
)

const (
	maxRanges  = 1 << 22            // above what the heaviest ring reaches under churn
	maxHolders = 64                 // in sync and learning, for one range
	maxEpoch   = math.MaxUint64 / 2 // so that no later epoch overflows
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("ring: invalid topology: "+format, args...)
}

// build checks the parts of a topology and packs them. Every Topology comes from
// here, so its methods and the planner trust what they read. There should be
// about count ranges.
func build(h header, members roster, count int, ranges iter.Seq[Range]) (*Topology, error) {
	if err := cmp.Or(h.validate(), members.validate(h.epoch)); err != nil {
		return nil, err
	}
	eligible, err := h.eligible(members)
	if err != nil {
		return nil, err
	}
	t := &Topology{
		header:  h,
		roster:  members,
		records: make([]record, 0, count),
		ids:     make([]NodeID, 0, count*min(h.settings.Replicas, len(members.members))+count/8),
	}
	lasts, primaries := make([]uint64, 0, count), make([]uint16, 0, count)
	var bounds strings.Builder
	bounds.Grow(count*boundSize + ringIDSize)

	rest := h.tables[0].Span()
	for r := range ranges {
		if err := cmp.Or(checkSpan(r.Span, rest), t.checkRange(r, eligible)); err != nil {
			return nil, invalid("range %d: %w", t.Len(), err)
		}
		if t.Len() == maxRanges {
			return nil, invalid("more than %d ranges", maxRanges)
		}
		_, last := r.positions()
		lasts, primaries = append(lasts, last), append(primaries, uint16(members.index[r.InSync[0]]))
		bounds.WriteString(r.Start)
		t.pack(r)
		rest.Start = r.End
	}
	if rest.Start != rest.End {
		return nil, invalid("no range holds the keys from %x", rest.Start)
	}
	if h.settings.Strategy == Jump && !areSlots(lasts) {
		return nil, invalid("the ranges are not the slots of a jump ring")
	}
	bounds.WriteString(rest.End)
	t.bounds, t.arcs = bounds.String(), newLookup(lasts, primaries)
	return t, nil
}

func (t *Topology) pack(r Range) {
	rec := record{
		term:     r.Term,
		revision: r.Revision,
		offset:   uint32(len(t.ids)),
		inSync:   uint8(len(r.InSync)),
		learners: uint8(len(r.Learners)),
	}
	t.ids = append(append(t.ids, r.InSync...), r.Learners...)
	if !slices.Equal(r.Home, r.InSync) {
		rec.home = uint8(len(r.Home))
		t.ids = append(t.ids, r.Home...)
	}
	t.records = append(t.records, rec)
}

func (h header) validate() error {
	switch {
	case h.cluster == 0:
		return invalid("the cluster has no id")
	case h.epoch == 0 || h.epoch > maxEpoch:
		return invalid("epoch %d is out of bounds", h.epoch)
	case h.settings != h.settings.withDefaults():
		return invalid("a setting is missing")
	case !slices.Equal(h.tables, []Table{h.settings.table()}):
		return invalid("it has other tables than %q; upgrade this program", defaultTable)
	case h.settings.Strategy != Jump && len(h.buckets) > 0:
		return invalid("a %v ring has buckets", h.settings.Strategy)
	case len(h.buckets) > maxTotalWeight:
		return invalid("more than %d buckets", maxTotalWeight)
	}
	return h.settings.Validate()
}

// eligible reports, by index in the roster, who may be in a Home: on a jump
// ring, only members with a bucket.
func (h header) eligible(members roster) ([]bool, error) {
	eligible := slices.Repeat([]bool{h.settings.Strategy != Jump}, len(members.members))
	for number, id := range h.buckets {
		if i, ok := members.index[id]; ok {
			eligible[i] = true
		} else if id != 0 {
			return nil, invalid("bucket %d belongs to %v, which is no member", number, id)
		}
	}
	return eligible, nil
}

// checkSpan checks that s is a first piece of rest, the part of a hashed ring
// that no range holds yet.
func checkSpan(s, rest Span) error {
	if s.Start != rest.Start {
		return fmt.Errorf("it starts at %x, not at %x", s.Start, rest.Start)
	}
	if s.End <= s.Start || s.End != rest.End && (s.End > rest.End || len(s.End) != boundSize) {
		return fmt.Errorf("it cannot end at %x", s.End)
	}
	return nil
}

func (t *Topology) checkRange(r Range, eligible []bool) error {
	switch {
	case r.Term == 0 || r.Term > r.Revision || r.Revision > t.epoch:
		return fmt.Errorf("it has term %d and revision %d at epoch %d", r.Term, r.Revision, t.epoch)
	case len(r.InSync) == 0 || len(r.InSync)+len(r.Learners) > maxHolders:
		return fmt.Errorf("it has %d copies in sync and %d learners", len(r.InSync), len(r.Learners))
	case len(r.Home) == 0 || len(r.Home) > t.settings.Replicas:
		return fmt.Errorf("it has %d homes for %d replicas", len(r.Home), t.settings.Replicas)
	}
	for i, id := range r.Home {
		if m, ok := t.roster.index[id]; !ok || !eligible[m] || slices.Contains(r.Home[:i], id) {
			return fmt.Errorf("its home %v is no placed member, or is named twice", id)
		}
	}
	var buffer [2 * maxReplicas]NodeID
	holders := append(append(buffer[:0], r.InSync...), r.Learners...)
	for i, id := range holders {
		if slices.Contains(holders[:i], id) {
			return fmt.Errorf("its holder %v is named twice", id)
		}
		if slices.Contains(r.Home, id) {
			continue // known by now to be a member
		}
		if _, ok := t.roster.index[id]; !ok {
			return fmt.Errorf("its holder %v is no member", id)
		}
	}
	return nil
}
