package simnet

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"
)

const streamBuffer = 256 << 10 // unread bytes in one direction; then the writer waits

var errReset error = syscall.ECONNRESET

// stream is one end of a connection, with all that is on its way to that end.
// Nothing carries bytes across: a write notes when they are due, and a read
// looks at the clock.
type stream struct {
	socket
	addr    netip.AddrPort
	peer    *stream
	link    *link        // from the peer to here
	inbox   bytes.Buffer // bytes that have landed, then bytes in flight
	landed  int
	flight  []segment
	ended   error // io.EOF or errReset, once that has landed
	writing bool  // as on a real socket, concurrent writes do not interleave
}

// segment is some bytes in flight, or the end of the stream.
type segment struct {
	sent, due time.Time
	size      int
	end       error
}

func newStream(h *Host, port uint16, from *link) *stream {
	c := &stream{addr: netip.AddrPortFrom(h.ip, port), link: from}
	c.init(h)
	h.streams[c] = struct{}{}
	return c
}

func (c *stream) Read(p []byte) (int, error) {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	for {
		now := time.Now()
		if err := c.check(now, c.readDeadline); err != nil {
			return 0, c.fail("read", err)
		}
		c.land(now)
		switch {
		case c.host.state == frozen:
		case c.landed > 0 || len(p) == 0:
			n := copy(p, c.inbox.Next(min(len(p), c.landed)))
			c.landed -= n
			c.host.traffic.Received += int64(n)
			c.peer.writable.wake()
			return n, nil
		case c.ended == io.EOF: //nolint:errorlint // never wrapped
			return 0, io.EOF
		case c.ended != nil:
			return 0, c.fail("read", c.ended)
		}
		c.readable.wait(c.readDeadline, c.nextLanding())
	}
}

func (c *stream) Write(p []byte) (int, error) {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	for c.writing {
		c.writable.wait()
	}
	c.writing = true
	defer func() {
		c.writing = false
		c.writable.wake()
	}()
	for written := 0; ; {
		now := time.Now()
		if err := c.check(now, c.writeDeadline); err != nil {
			return written, c.fail("write", err)
		}
		c.land(now)
		if c.host.state == running {
			if c.ended != nil {
				return written, c.fail("write", errReset)
			}
			n := c.peer.carry(now, p[written:])
			c.host.traffic.Sent += int64(n)
			if written += n; written == len(p) {
				return written, nil
			}
		}
		c.writable.wait(c.writeDeadline, c.nextLanding())
	}
}

// carry sends as much of p towards c as there is room for.
func (c *stream) carry(now time.Time, p []byte) int {
	n := min(len(p), streamBuffer-c.inbox.Len())
	if n == 0 {
		return 0
	}
	c.inbox.Write(p[:n])
	if last := len(c.flight) - 1; last >= 0 && c.flight[last].sent.Equal(now) {
		c.flight[last].size += n
	} else {
		c.launch(segment{sent: now, size: n})
	}
	return n
}

// end sends the end of the stream towards c, behind any bytes.
func (c *stream) end(how error) {
	c.launch(segment{sent: time.Now(), end: how})
	c.writable.wake()
}

func (c *stream) launch(s segment) {
	if c.closed {
		return
	}
	s.due = s.sent.Add(c.host.net.latency(c.link))
	c.flight = append(c.flight, s)
	c.readable.wakeAt(c.nextLanding())
}

// nextLanding is when the oldest segment arrives; zero if there is none or it is held.
func (c *stream) nextLanding() time.Time {
	switch {
	case len(c.flight) == 0 || c.link.cut:
		return time.Time{}
	case c.flight[0].due.Before(c.link.reopen):
		return c.link.reopen
	}
	return c.flight[0].due
}

// land takes in the segments that have arrived by now, in order.
func (c *stream) land(now time.Time) {
	for due := c.nextLanding(); !due.IsZero() && !due.After(now); due = c.nextLanding() {
		c.landed += c.flight[0].size
		if c.ended == nil {
			c.ended = c.flight[0].end
		}
		if len(c.flight) == 1 {
			c.flight = c.flight[:0] // the usual case keeps its array
		} else {
			c.flight = c.flight[1:]
		}
	}
}

func (c *stream) dropFlight() {
	c.flight = nil
	c.inbox.Truncate(c.landed)
}

func (c *stream) Close() error {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	if c.closed {
		return c.fail("close", net.ErrClosed)
	}
	c.close(io.EOF)
	return nil
}

func (c *stream) close(how error) {
	c.shut()
	delete(c.host.streams, c)
	if c.host.state == frozen {
		c.host.unsaid = append(c.host.unsaid, c)
	} else {
		c.peer.end(how)
	}
}

func (c *stream) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.addr) }
func (c *stream) RemoteAddr() net.Addr { return c.peer.LocalAddr() }

func (c *stream) fail(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
