package replica

import (
	"math"
	"slices"

	"github.com/onehop-go/onehop/ring"
)

// waiter wants to know when everything ordered before it is committed.
type waiter interface {
	// finish is called once, under locks. A failure says why the entries may
	// or may not commit. Writable says whether enough copies are in sync.
	finish(failure string, writable bool)
}

// outcomes is a waiter for goroutines. It needs room for all that it waits for.
type outcomes chan string

func (c outcomes) finish(failure string, _ bool) { c <- failure }

// wait returns the first failure of n.
func (c outcomes) wait(done <-chan struct{}, n int) (failure string) {
	for ; n > 0 && failure == ""; n-- {
		select {
		case failure = <-c:
		case <-done:
			return "it was interrupted"
		}
	}
	return failure
}

// pending is an entry that is not yet committed, or a reader behind one.
type pending struct {
	seq    uint64
	key    string
	waiter waiter // may be nil
	tick   int64
	reply  int // bytes of remembered results
}

func (p pending) rowKey() string { return p.key }

// order makes some entries of one position the next step of a range's history,
// here and at its followers, and tells w when it commits. Every copy has all of
// a step or none. If the store fails it returns false, and w hears nothing. The
// caller holds the range's lock.
func (s *Set) order(r *replica, w waiter, step ...entry) bool {
	it, ok := s.publish(r, step...)
	if !ok {
		return false
	}
	e := &step[len(step)-1]
	p := r.primary
	if len(p.followers) == 0 && len(p.pending) == 0 {
		if p.phase == serving {
			p.committed = e.order.Seq
		}
		if w != nil {
			w.finish("", p.writable)
		}
		return true
	}
	if s.disk != nil {
		s.disk.enqueue(item{key: it.key, order: it.order})
	}
	s.pump.want()
	reply := 0
	for _, res := range e.results {
		reply += len(res.value)
	}
	p.pending = append(p.pending, pending{e.order.Seq, it.key, w, p.lastTick, reply})
	s.commit(r) // its only followers may be learners
	s.watch(r)
	return true
}

// publish numbers a step's entries, applies them here, and queues them for the other copies.
func (s *Set) publish(r *replica, step ...entry) (it item, ok bool) {
	p, j := r.primary, &s.journal
	p.lastTick = s.ticks.Load()
	for i := range step {
		e := &step[i]
		e.order, e.commit = ring.Version{Term: r.Term, Seq: s.seq.Add(1)}, p.committed
		if e.row.Version == (ring.Version{}) { // a repair keeps the row's own
			e.row.Version = e.order
		}
		if e.action == remove {
			p.lastDelete = e.order.Seq
		}
		if e.chore {
			s.foundChore(r, e.key, e.row)
		}
	}

	j.mu.Lock()
	last := &step[len(step)-1]
	shared := slices.ContainsFunc(p.followers, func(f follower) bool { return f.stream != s.disk })
	if shared {
		it = newItem(j.items, step...)
	} else if s.disk != nil {
		it = item{key: string(last.key), order: last.order}
	}
	b := s.Store.Batch()
	for i := range step {
		markKey := "" // a lone copy cannot differ from anything
		if e := &step[i]; shared && e == last {
			markKey = it.key
		} else if shared {
			markKey = string(e.key)
		}
		j.apply(b, r, &step[i], markKey)
	}
	err := j.commit(b)
	j.mu.Unlock()
	if s.check(err) != nil {
		return it, false
	}

	p.followers = slices.DeleteFunc(p.followers, func(f follower) bool {
		return f.standing == copying && f.stream.backlog.Load() > maxLearnerBacklog
	})
	for _, f := range p.followers {
		if f.stream != s.disk {
			f.stream.enqueue(it)
		}
	}
	return it, true
}

// await tells w when all that is pending now, which must be something, has committed.
func (s *Set) await(r *replica, key []byte, w waiter) {
	p := r.primary
	p.pending = append(p.pending, pending{p.pending[len(p.pending)-1].seq, string(key), w, s.ticks.Load(), 0})
}

// acknowledge records that a follower has some entries for good.
func (s *Set) acknowledge(st *stream, items []item) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, it := range items {
		r := s.at([]byte(it.key))
		if r == nil || r.primary == nil || r.Term != it.order.Term {
			continue
		}
		r.mu.Lock()
		if f := r.primary.follower(st); f != nil {
			f.matched = it.order.Seq
			s.commit(r)
		}
		r.mu.Unlock()
	}
}

// commit releases the entries that every awaited follower has.
func (s *Set) commit(r *replica) {
	p := r.primary
	matched := uint64(math.MaxUint64)
	for i := range p.followers {
		if f := &p.followers[i]; f.standing > copying {
			matched = min(matched, f.matched)
		}
	}
	n := 0
	for ; n < len(p.pending) && p.pending[n].seq <= matched; n++ {
		if p.phase == serving {
			p.committed = p.pending[n].seq
		}
		if p.pending[n].reply > smallValue {
			s.parked.wake() // a handler may be waiting for room
		}
		if w := p.pending[n].waiter; w != nil {
			w.finish("", p.writable)
		}
	}
	p.pending = dropFirst(p.pending, n)
	if p.stalled && (n > 0 || len(p.pending) == 0) {
		p.stalled = false
		s.parked.wake()
	}
	if p.phase == repairing && len(p.pending) == 0 {
		s.serve(r)
	}
}

// dismiss tells some of those who wait that they will get no answer here.
func (p *primary) dismiss(why string, pick func(*pending) bool) {
	for i := range p.pending {
		if e := &p.pending[i]; e.waiter != nil && pick(e) {
			e.waiter.finish(why, false)
			e.waiter = nil
		}
	}
}

// dropFirst keeps a short queue's room, and does not move a long one.
func dropFirst[T pending | mark](queue []T, n int) []T {
	const short = 32
	if len(queue)-n <= short {
		return slices.Delete(queue, 0, n)
	}
	clear(queue[:n])
	return queue[n:]
}
