package ring

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// Draft is the next topology under construction. Its reads see its edits, and
// Done checks them all. It is for one goroutine.
type Draft struct {
	base    *Topology
	header  header
	roster  roster
	ranges  []Range  // nil until a range is edited: most drafts end unchanged
	plan    *planner // placements not yet in ranges, so that a run of them reads the ranges once
	changed bool
	err     error
}

// Edit begins the topology that follows t.
func (t *Topology) Edit() *Draft {
	d := &Draft{base: t, header: t.header, roster: t.roster}
	d.header.epoch++
	return d
}

// Member returns the member with the id.
func (d *Draft) Member(id NodeID) (Member, bool) { return d.roster.member(id) }

// Members returns the members, sorted by name and then id. Later edits leave
// the slice as it is. Do not write to it.
func (d *Draft) Members() []Member { return d.roster.members }

// Len returns the number of ranges.
func (d *Draft) Len() int {
	d.flush()
	if d.ranges == nil {
		return d.base.Len()
	}
	return len(d.ranges)
}

// Range returns range i, counted in key order.
func (d *Draft) Range(i int) Range {
	d.flush()
	if d.ranges == nil {
		return d.base.Range(i)
	}
	return d.ranges[i]
}

// Floor is [Topology.Floor] for the draft's members.
func (d *Draft) Floor(int) int { return d.roster.floor(d.header.settings.Replicas) }

// SetMember adds a member, or replaces the one with its id. It moves no range:
// later placements take a new weight or zone into account.
func (d *Draft) SetMember(m Member) {
	old, known := d.roster.member(m.ID)
	if known && old == m {
		return
	}
	if known {
		d.flush() // the planner has the old weight and zone
	}
	d.roster = newRoster(append(d.roster.except(m.ID), revised{m, d.header.epoch}))
	d.changed = true
}

// RemoveMember removes a member. Done fails if a range still names it.
func (d *Draft) RemoveMember(id NodeID) {
	if _, ok := d.roster.member(id); ok {
		d.roster = newRoster(d.roster.except(id))
		d.changed = true
	}
}

// SetReplicas records who holds range i. A new primary begins a new term.
func (d *Draft) SetReplicas(i int, inSync, learners []NodeID) {
	old := d.Range(i)
	if slices.Equal(old.InSync, inSync) && slices.Equal(old.Learners, learners) {
		return
	}
	r := d.revise(i)
	r.InSync, r.Learners = slices.Clip(slices.Clone(inSync)), slices.Clip(slices.Clone(learners))
	if r.Primary() != old.Primary() {
		r.Term = d.header.epoch
	}
}

// Renew begins a new term for range i under the same primary.
func (d *Draft) Renew(i int) { d.revise(i).Term = d.header.epoch }

// Place gives a member its part of the ring, as a primary and as a backup. It
// edits Home alone, and may split ranges, which shifts their indexes; both
// halves keep the term and the holders. Placing a member again does nothing.
func (d *Draft) Place(id NodeID) {
	if m, ok := d.placeable(id); ok && !d.planner().has(id) {
		d.plan.join(id, m.Node)
	}
}

// Unplace takes a member out of every Home and shares its part among the
// others, which may split ranges too. The last placed member stays.
func (d *Draft) Unplace(id NodeID) { d.planner().leave(id) }

// Inherit puts heir in old's place in every Home. If heir has a place already,
// old's is shared out as by Unplace.
func (d *Draft) Inherit(old, heir NodeID) {
	if _, ok := d.placeable(heir); !ok || old == heir {
		return
	}
	if d.planner().has(heir) {
		d.plan.leave(old)
		return
	}
	d.plan.rename(old, heir)
	d.flush() // the planner has old's weight and zone
}

// NextGeneration lifts the epoch, and every range's term, above any that the
// present generation can reach.
func (d *Draft) NextGeneration() {
	d.header.epoch = (d.base.Generation()+1)*epochsPerGeneration + 1
	for i := range d.Len() {
		d.Renew(i)
	}
}

// Changed reports whether any edit has had an effect, or will make Done fail.
func (d *Draft) Changed() bool {
	d.flush()
	return d.changed || d.err != nil
}

// Done returns the next topology, or the reason why the edits do not make one.
func (d *Draft) Done() (*Topology, error) {
	if d.err != nil {
		return nil, d.err
	}
	count := d.Len()
	return build(d.header, d.roster, count, func(yield func(Range) bool) {
		for i := range count {
			if !yield(d.Range(i)) {
				return
			}
		}
	})
}

// placeable returns a member that the planner can safely be given. If there is
// none with the id, it makes Done fail.
func (d *Draft) placeable(id NodeID) (Member, bool) {
	m, ok := d.roster.member(id)
	if !ok {
		d.err = fmt.Errorf("ring: cannot place %v, which is no member; call SetMember first", id)
	} else if err := m.Validate(); err != nil {
		d.err = err
	}
	return m, d.err == nil
}

// revise returns range i for editing.
func (d *Draft) revise(i int) *Range {
	d.flush()
	d.unpack()
	d.changed = true
	d.ranges[i].Revision = d.header.epoch
	return &d.ranges[i]
}

func (d *Draft) unpack() {
	if d.ranges == nil {
		d.ranges = make([]Range, d.base.Len())
		for i := range d.ranges {
			d.ranges[i] = d.base.Range(i)
		}
	}
}

func (d *Draft) planner() *planner {
	if d.plan == nil {
		d.unpack()
		d.plan = newPlanner(d.header.settings.Strategy, d.header.settings.Replicas)
		node := func(id NodeID) Node {
			m, _ := d.roster.member(id) // one removed before it is unplaced needs no weight or zone
			return m.Node
		}
		d.plan.load(len(d.ranges), d.header.buckets, node, func(i int) (uint64, []NodeID) {
			_, last := d.ranges[i].positions()
			return last, d.ranges[i].Home
		})
	}
	return d.plan
}

// flush writes pending placements into the ranges.
func (d *Draft) flush() {
	if d.plan == nil {
		return
	}
	ranges, changed := d.plan.rewrite(d.ranges, d.header.epoch)
	buckets := d.plan.bucketIDs()
	d.changed = d.changed || changed || !slices.Equal(buckets, d.header.buckets)
	d.ranges, d.header.buckets, d.plan = ranges, buckets, nil
}

// rewrite returns the ranges that the planner was loaded from as it has cut and
// placed them since, and whether any differs. Those that do get the revision.
func (p *planner) rewrite(old []Range, revision uint64) (ranges []Range, changed bool) {
	ranges = make([]Range, 0, len(p.arcs))
	rest := old[0]
	for _, a := range p.sorted() {
		r := rest
		if _, last := rest.positions(); a.last < last {
			r.End = string(binary.BigEndian.AppendUint64([]byte(r.Start[:ringIDSize]), a.last+1))
			r.Revision, rest.Revision, rest.Start = revision, revision, r.End
			changed = true
		} else if old = old[1:]; len(old) > 0 {
			rest = old[0]
		}
		if !slices.EqualFunc(a.home, r.Home, func(h *holder, id NodeID) bool { return h.id == id }) {
			r.Home, r.Revision = holderIDs(a.home), revision
			changed = true
		}
		ranges = append(ranges, r)
	}
	return ranges, changed
}
