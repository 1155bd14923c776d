package replica

import (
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
	for i, rng := range t.Ranges() {
		s.replicas[i] = c.carry(rng)
	}
	c.placeLoadedMarks()
	err := s.journal.commit(c.batch)
	s.journal.mu.Unlock()
	if s.check(err) != nil {
		return
	}

	s.busy.take()
	for _, p := range s.peers {
		p.stream.awaited.Store(false)
	}
	for i, r := range s.replicas {
		if r != nil && r.primary != nil {
			s.resume(r, len(r.InSync) >= t.Floor(i))
		}
	}
	for _, r := range c.split {
		s.order(r, &entry{kind: barrier, key: []byte(r.Start)}, nil)
	}
	s.wakePeers()
	if c.promoted {
		s.outlastLeases(t.Epoch())
	}
	s.throttle.SetLimit(rate.Limit(t.Settings().Throttle))
	s.purging.send()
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

// carry returns this node's copy of a range, made from the one it had before.
func (c *change) carry(rng ring.Range) *replica {
	var was ring.Range
	var parent *replica
	if c.old != nil {
		if i := c.old.Locate([]byte(rng.Start)); i >= 0 {
			was, parent = c.old.Range(i), c.olds[i]
		}
	}
	if was.Revision == rng.Revision {
		return parent
	}
	if !c.wants(rng) && (c.old == nil || c.wants(was)) {
		c.unwanted.add(rng.Span)
	}

	leads := c.current && rng.Primary() == c.Self
	if parent != nil && parent.primary != nil && (!leads || parent.Term != rng.Term) {
		parent.primary.dismiss(rng.Span, "it is no longer the primary")
	}
	if parent == nil && !rng.Holds(c.Self) {
		return nil
	}
	r := &replica{Range: rng}
	switch {
	case parent != nil:
		r.marks, r.applied, r.expiry = within(rng.Span, parent.marks), parent.applied, parent.expiry
	case c.old != nil && leads && !c.Store.Durable():
		// A cache's range starts again empty, whatever is left from an earlier stay.
		c.batch.DeleteSpan([]byte(rng.Start), []byte(rng.End))
	default:
		r.expiry.note(1) // unknown, so it is due
	}
	switch {
	case !rng.Holds(c.Self):
		c.journal.disown(c.batch, r.marks)
		return nil
	case !leads:
	case parent != nil && parent.primary != nil && parent.Term == rng.Term:
		r.primary = c.inherit(rng, parent.primary)
		if rng.Span != parent.Span && len(r.primary.pending) > 0 {
			c.split = append(c.split, r) // its readers may be waiting on the other half's entries
		}
	default:
		r.primary, c.promoted = c.inherit(rng, new(primary)), true
	}
	return r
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

// placeLoadedMarks gives the marks found on disk to their ranges.
func (c *change) placeLoadedMarks() {
	for _, m := range c.journal.loaded {
		if r := c.at([]byte(m.key)); r != nil {
			r.marks, r.applied = append(r.marks, m), m.order
		} else {
			c.journal.disown(c.batch, []mark{m})
		}
	}
	c.journal.loaded = nil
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
	s.commit(r)
	s.takeOver(r)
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
