package simnet

import (
	"sync"
	"time"
)

// signal is a condition variable with an alarm. A bubble counts a wait on it
// as durable. All its methods need the network's lock.
type signal struct {
	cond  sync.Cond
	timer *time.Timer
	due   time.Time // zero while the alarm is off
}

func (s *signal) init(n *Network) { s.cond.L = &n.mu }

// wait returns when woken, and no later than the earliest non-zero time given.
// It may return early, so callers check again.
func (s *signal) wait(until ...time.Time) {
	for _, t := range until {
		s.wakeAt(t)
	}
	s.cond.Wait()
}

func (s *signal) wake() { s.cond.Broadcast() }

// wakeAt brings the alarm forward to t, unless t is zero.
func (s *signal) wakeAt(t time.Time) {
	if t.IsZero() || !s.due.IsZero() && !t.Before(s.due) {
		return
	}
	s.due = t
	if s.timer == nil {
		s.timer = time.AfterFunc(time.Until(t), s.ring)
	} else {
		s.timer.Reset(time.Until(t))
	}
}

func (s *signal) ring() {
	s.cond.L.Lock()
	defer s.cond.L.Unlock()
	s.due = time.Time{}
	s.wake()
}

// stop wakes all waiters for the last time.
func (s *signal) stop() {
	if s.timer != nil {
		s.timer.Stop()
	}
	s.due = time.Time{}
	s.wake()
}
