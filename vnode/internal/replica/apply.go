package replica

import (
	"errors"
	"slices"

	"golang.org/x/time/rate"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// Apply moves to a newer topology, which must be durable already: refusing
// older terms is a promise that has to outlive a restart.
func (s *Set) Apply(t *ring.Topology) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := change{Set: s, old: s.topo, olds: s.replicas, batch: s.Store.Batch()}
	s.topo, s.replicas = t, make([]*replica, t.Len())
	me, _ := t.Member(s.Self)
	c.current = me.Boot == s.Boot

	s.journal.mu.Lock()
	s.journal.followIndexes(c.batch, t)
	for _, r := range s.held {
		if i := t.Locate([]byte(r.Start)); i >= 0 && t.Range(i).Revision == r.Revision {
			s.replicas[i] = r
		}
	}
	for i, rng := range t.RangesSince(c.old.Epoch()) {
		s.replicas[i] = c.carry(rng)
	}
	before := s.held
	s.held = nil
	for _, r := range s.replicas {
		if r != nil {
			s.held = append(s.held, r)
		}
	}
	var err error
	if c.old == nil {
		err = c.restore()
	} else {
		c.moveProgress(before)
	}
	c.dropTables()
	err = errors.Join(err, s.journal.commit(c.batch))
	s.journal.mu.Unlock()
	if s.check(err) != nil {
		return
	}

	s.busy.take()
	for _, p := range s.peers {
		p.stream.awaited.Store(false)
	}
	for _, r := range s.held {
		if r.primary != nil {
			s.resume(r, len(r.InSync) >= t.Floor(t.Locate([]byte(r.Start))))
		}
	}
	for _, r := range c.split {
		s.order(r, nil, entry{kind: barrier, key: []byte(r.Start)})
	}
	s.wakePeers()
	if c.promoted {
		s.outlastLeases(t.Epoch())
	}
	s.throttle.SetLimit(rate.Limit(t.Settings().Throttle))
	s.purging.Send()
	s.building.Send()
	s.parked.wake()
}

// change is one step from a topology to the next.
type change struct {
	*Set
	old      *ring.Topology
	olds     []*replica
	batch    store.Batch
	current  bool // the ledger knows of this start, so the terms that it shows are ours
	promoted bool
	split    []*replica
}

// carry returns this node's copy of a revised range, made from those that it had
// before. A range that has kept its term lies within one old range. Any other
// may overlap several, if epochs with splits and merges were skipped.
func (c *change) carry(rng ring.Range) *replica {
	first := c.locateOld(rng.Start)
	leads := c.current && rng.Primary() == c.Self
	var r, parent *replica
	if rng.Holds(c.Self) {
		r = &replica{Range: rng, leader: rng.Primary()}
	}
	var marks []mark
	wanted := first < 0
	for i := first; i >= 0 && i < len(c.olds) && c.old.Range(i).Start < rng.End; i++ {
		wanted = wanted || c.wants(c.old.Range(i))
		if c.olds[i] == nil {
			continue
		}
		parent = c.olds[i]
		marks = append(marks, within(rng.Span, parent.marks)...)
		if p := parent.primary; p != nil {
			c.succeed(p, rng.Span, leads && parent.Term == rng.Term, parent.Span == rng.Span)
		}
		if r != nil {
			r.applied = later(r.applied, parent.applied)
			r.expiry.note(parent.expiry.due)
		}
	}
	if wanted && !c.wants(rng) {
		c.unwanted.add(rng.Span)
	}
	if !slices.Contains(rng.InSync, c.Self) { // a learner starts over with each revision
		c.journal.disown(c.batch, marks)
		marks = nil
	}
	if r == nil {
		return nil
	}

	slices.SortStableFunc(marks, func(a, b mark) int { return a.order.Compare(b.order) })
	if r.marks = marks; parent != nil && parent.Span == rng.Span {
		r.size = parent.size
	} else if parent != nil { // until it is measured, so that no lesson takes on too much
		r.size = size{bytes: parent.size.bytes, rows: parent.size.rows}
	}
	if parent == nil && leads && !c.Store.Durable() {
		// A cache's range starts again empty, whatever is left from an earlier stay.
		c.journal.deleteSpan(c.batch, rng.Span)
	}
	switch {
	case !leads:
	case parent != nil && parent.primary != nil && parent.Term == rng.Term:
		r.primary = c.inherit(rng, parent.primary)
		if rng.Span != parent.Span {
			r.primary.tenure, r.primary.traffic = nil, traffic{highest: parent.primary.traffic.highest}
			if len(r.primary.pending) > 0 {
				c.split = append(c.split, r) // its readers may be waiting on the other half's entries
			}
		}
	default:
		r.primary, c.promoted = c.inherit(rng, new(primary)), true
	}
	return r
}

func (c *change) locateOld(key string) int {
	if c.old == nil {
		return -1
	}
	return c.old.Locate([]byte(key))
}

// succeed ends what cannot pass from an old primary to the range that now covers a span.
func (c *change) succeed(p *primary, span ring.Span, sameTerm, sameSpan bool) {
	if sameTerm && sameSpan {
		return
	}
	p.tenure.end()
	p.dismiss("it is no longer the primary", func(e *pending) bool {
		_, wholeRange := e.waiter.(outcomes) // a scan, say, which has seen more than its key's part
		return wholeRange || !sameTerm && span.Contains([]byte(e.key))
	})
}

// dropTables clears away what is left of tables that are gone.
func (c *change) dropTables() {
	if c.old != nil && !slices.ContainsFunc(c.old.Tables(), func(t ring.Table) bool {
		_, ok := c.topo.TableByID(t.ID)
		return !ok
	}) {
		return
	}
	for _, r := range c.olds {
		if r != nil && c.topo.Locate([]byte(r.Start)) < 0 {
			if c.journal.disown(c.batch, r.marks); r.primary != nil {
				c.succeed(r.primary, r.Span, false, false)
			}
		}
	}
	end := ""
	for i, rng := range c.topo.Ranges() {
		if i > 0 && end != rng.Start { // between two rings
			c.unwanted.add(ring.Span{Start: end, End: c.topo.TableAt(i).Span().Start})
		}
		if end = rng.End; c.replicas[i] != nil {
			c.replicas[i].expiry.note(1) // on a shared ring, the sweep treats their rows as expired
		}
	}
	c.unwanted.add(ring.Span{Start: end, End: lastKey})
}

// wants reports whether this node keeps a range's rows. One that is out of
// sync keeps them while it has a place there, and later fetches only what changed.
func (s *Set) wants(rng ring.Range) bool {
	return rng.Holds(s.Self) || slices.Contains(rng.Home, s.Self)
}

// inherit returns p's state for a new revision. Learners start over: a claim
// holds for one revision, so none can still be recorded.
func (c *change) inherit(rng ring.Range, p *primary) *primary {
	next := *p
	next.pending, next.suspects = within(rng.Span, p.pending), within(rng.Span, p.suspects)
	next.followers = nil
	for _, id := range rng.InSync {
		f := follower{stream: c.disk, fenced: true}
		if id != c.Self {
			f = follower{stream: c.peer(id).stream}
		}
		if old := p.follower(f.stream); old != nil {
			f = *old
		}
		if f.standing, f.lesson = inSync, nil; f.stream != nil {
			next.followers = append(next.followers, f)
		}
	}
	for _, id := range rng.Learners {
		c.peer(id)
	}
	return &next
}

// restore gives the marks and the progress found on disk to their ranges.
func (c *change) restore() error {
	for _, m := range c.journal.loaded {
		if r := c.at([]byte(m.key)); r != nil {
			r.marks, r.applied = append(r.marks, m), m.order
		} else {
			c.journal.disown(c.batch, []mark{m})
		}
	}
	err := c.restoreProgress()
	c.journal.loaded = nil
	return err
}

// resume lets a primary go on under a new topology, which may have dropped
// the follower that it was waiting for.
func (s *Set) resume(r *replica, writable bool) {
	p := r.primary
	p.writable, p.listed = writable, false
	for _, f := range p.followers {
		if f.standing > copying {
			f.stream.awaited.Store(true)
		}
	}
	for _, id := range r.Learners {
		if !writable {
			s.peers[id].hurry()
		}
	}
	s.commit(r)
	s.takeOver(r)
	s.announce(r)
	if len(p.pending) > 0 || len(r.marks) > 0 {
		s.watch(r)
	}
}

// within returns the items whose row keys lie in a span.
func within[T interface{ rowKey() string }](span ring.Span, items []T) (kept []T) {
	for _, item := range items {
		if span.Contains([]byte(item.rowKey())) {
			kept = append(kept, item)
		}
	}
	return kept
}
