package replica

import (
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/wait"
)

// Delays are counted in ticks, not measured, so a node that was paused does
// not wake up and blame its peers.
const (
	tick         = 100 * time.Millisecond
	stallTicks   = 10 // before a follower is reported
	overdueTicks = 15 // before callers are told that their writes are in doubt
	quietTicks   = 10 // before a commit mark is sent on its own
)

// watch has the ticks look after a primary.
func (s *Set) watch(r *replica) {
	if !r.primary.listed {
		r.primary.listed = true
		s.busy.add(r)
	}
}

func (s *Set) tickLoop() {
	for wait.For(s.ctx, tick) {
		now := s.ticks.Add(1)
		s.parked.wake()
		s.actors.turnAway(now)
		if s.Own != nil && now%touchTicks == 0 {
			s.eachLed(s.keepInTouch)
		}
		s.mu.RLock()
		for _, r := range s.busy.take() {
			r.mu.Lock()
			s.tend(r, now)
			r.mu.Unlock()
		}
		stalled := false
		s.eachStream(func(st *stream) { stalled = st.tick() || stalled })
		s.mu.RUnlock()
		if stalled {
			s.Node.Alert()
		}
	}
}

func (s *Set) tend(r *replica, now int64) {
	p := r.primary
	p.listed = false
	switch {
	case len(p.pending) > 0:
		if now-p.pending[0].tick >= overdueTicks {
			p.stalled = true
			p.dismiss(overdue, func(*pending) bool { return true })
		}
		s.watch(r)
	case len(r.marks) == 0 || p.phase != serving:
	case now-p.lastTick < quietTicks:
		s.watch(r)
	default: // no later write has come to carry the commit mark, which clears the marks
		s.publish(r, entry{kind: barrier, key: []byte(r.Start)})
		s.pump.want()
	}
}

func (s *Set) eachStream(f func(*stream)) {
	for _, p := range s.peers {
		f(p.stream)
	}
	if s.disk != nil {
		f(s.disk)
	}
}

// Stalled returns the nodes that are holding up this node's ranges. If its
// own disk is, it is among them.
func (s *Set) Stalled() (ids []ring.NodeID) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.eachStream(func(st *stream) {
		if st.stalled() {
			ids = append(ids, st.to)
		}
	})
	return ids
}
