package transport

import (
	"errors"
	"time"
)

// One timer serves all calls on a connection. It counts ticks, not time, so a
// process that was paused does not wake up and blame its peer.
const (
	tick       = 100 * time.Millisecond
	pingAfter  = 3  // silent ticks
	closeAfter = 10 // silent ticks
)

// ErrTimeout means that a call got no reply in time. The peer may still act on it.
var ErrTimeout = errors.New("no reply in time")

// errSilent stands in for TCP, which takes minutes to notice a peer that is
// cut off, and never notices one that is frozen.
var errSilent = errors.New("the peer has stopped answering")

func (c *Conn) watch() {
	c.mu.Lock()
	if c.err != nil || c.calls() == 0 {
		c.watchdog, c.silence = nil, 0
		c.mu.Unlock()
		return
	}
	if c.silence++; c.heard.Swap(false) {
		c.silence = 0
	}
	if c.silence == pingAfter {
		c.add(kindPing, 0, encoded(nil))
		c.post()
	}
	dead := c.silence >= closeAfter
	late := c.detach(func(s *slot) bool { s.ticks--; return s.ticks == 0 })
	c.watchdog.Reset(tick)
	c.mu.Unlock()

	for _, r := range late {
		r.Receive(nil, ErrTimeout)
	}
	if dead {
		c.fail(errSilent)
	}
}
