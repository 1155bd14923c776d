package replica

import (
	"sync/atomic"

	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
)

// A call waits this many ticks for an obstacle to clear. Then its client is
// told, and looks for a newer topology elsewhere.
const parkTicks = 5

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
	if c.obstacle = obstacle; now-c.parkedAt >= parkTicks {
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

func (s *Set) retryLoop() {
	for s.parked.news.Wait(s.ctx) {
		for _, c := range s.parked.calls.take() {
			s.execute(c)
		}
	}
}
