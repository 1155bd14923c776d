package replica

import (
	"sync/atomic"

	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	// A call waits this many ticks for an obstacle to clear. Then its client is
	// told, and looks for a newer topology elsewhere.
	parkTicks = 5
	// A lease may take two batches, each just short of stalling. Another attempt
	// would need a lease of its own, and so fare no better.
	leaseTicks = 2 * stallTicks
)

// parked holds calls that have met a passing obstacle, such as a handover.
type parked struct {
	calls  list[*call]
	events atomic.Uint64
	news   wait.Signal
}

// wake has every parked call tried again.
func (p *parked) wake() {
	p.events.Add(1)
	p.news.Send()
}

// park takes the count of events from before the call was tried, so that none is missed.
func (s *Set) park(c *call, obstacle string, seen uint64) {
	now := s.ticks.Load()
	if c.obstacle == "" {
		c.parkedAt = now
	}
	if c.obstacle = obstacle; s.hopeless(obstacle, now-c.parkedAt) {
		c.refuse(protocol.Busy, obstacle)
		return
	}
	c.own()
	c.turn = false
	s.parked.calls.add(c)
	if s.parked.events.Load() != seen {
		s.parked.news.Send()
	}
}

// hopeless reports whether a call has waited long enough for an obstacle.
func (s *Set) hopeless(obstacle string, ticks int64) bool {
	return ticks >= parkTicks && (obstacle != noLease || ticks >= leaseTicks || len(s.Stalled()) > 0)
}

func (s *Set) retryLoop() {
	for s.parked.news.Wait(s.ctx) {
		for _, c := range s.parked.calls.take() {
			s.execute(c)
		}
	}
}
