package ring

import (
	"fmt"
	"slices"
)

// Split cuts range i of an Ordered or Dynamic ring in two, at a boundary from
// [Table.Cut]. The halves keep the term, the holders and the home; later indexes
// shift. A cut that a user chose should be pinned.
func (d *Draft) Split(i int, at string, pinned bool) error {
	t, upper := d.TableAt(i), d.Range(i)
	switch {
	case !t.Strategy.splits():
		return fixedCuts(t)
	case at == upper.Start:
		return fmt.Errorf("a range of table %q starts at %.64q already; choose another key", t.Name, t.Describe(at))
	case !t.isBound(at) || !upper.Contains([]byte(at)):
		return fmt.Errorf("%.32x is no boundary inside range %d; take it from Cut, for a row of that range", at, i)
	case d.Len() >= maxRanges:
		return errTooManyRanges
	}
	d.revise(i).End = at
	upper.Start, upper.Revision, upper.Pinned = at, d.header.epoch, pinned
	ring, within := d.find(i)
	s := &d.sketches[ring]
	s.refs = slices.Insert(s.refs, within+1, s.store(upper))
	d.recount()
	return nil
}

// Merge joins range i of an Ordered or Dynamic ring with the next, in a new term
// and at i's home. Both must have the same in-sync list, and no learners.
func (d *Draft) Merge(i int) error {
	t, lower := d.TableAt(i), d.Range(i)
	ring, within := d.find(i)
	s := &d.sketches[ring]
	if !t.Strategy.splits() {
		return fixedCuts(t)
	}
	if within+1 == s.len() {
		return fmt.Errorf("the last range of table %q has none after it to merge with; choose an earlier one", t.Name)
	}
	upper := s.at(within + 1)
	if !slices.Equal(lower.InSync, upper.InSync) || len(lower.Learners)+len(upper.Learners) > 0 {
		return fmt.Errorf("the ranges of table %q that meet at %.64q are on different nodes, or moving; give them one home and let them settle", t.Name, t.Describe(upper.Start))
	}
	r := d.revise(i)
	r.End, r.Term, r.Planned = upper.End, d.header.epoch, max(lower.Planned, upper.Planned)
	s.refs = slices.Delete(s.refs, within+1, within+2)
	d.recount()
	return nil
}

func fixedCuts(t Table) error {
	return fmt.Errorf("table %q is cut by its strategy, %v; only range and dynamic tables split and merge", t.Name, t.Strategy)
}
