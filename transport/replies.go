package transport

import (
	"fmt"

	"github.com/onehop-go/onehop/transport/codec"
)

// delivery is a reply and who is waiting for it.
type delivery struct {
	frame
	to Receiver
}

// inbox is the state of whoever reads the socket: the read loop, or a borrower.
type inbox struct {
	frames frameReader
	body   codec.Reader
	due    []delivery
}

func (c *Conn) readLoop() error {
	for {
		lendable, err := c.receive()
		if err != nil {
			return err
		}
		if lendable {
			c.lend()
		}
	}
}

// receive reads once, and delivers the replies that have come whole.
func (c *Conn) receive() (lendable bool, err error) {
	if err := c.frames.fill(); err != nil {
		return false, err
	}
	c.heard.Store(true)
	lendable, err = c.match()
	for _, d := range c.due { // all of them, as nobody else now will
		if c.body.Reset(d.body); d.kind == kindError {
			d.to.Receive(nil, decodeError(&c.body))
		} else {
			d.to.Receive(&c.body, nil)
		}
		if bad := c.body.End(); bad != nil {
			err = fmt.Errorf("%w: %w", ErrMalformed, bad)
		}
	}
	c.answered.Send()
	clear(c.due)
	c.due = c.due[:0]
	return lendable, err
}

// match frees the slots of a whole buffer of replies under one hold of the lock.
func (c *Conn) match() (lendable bool, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		f, ok, err := c.frames.next()
		switch {
		case !ok:
			c.crowded = len(c.due) > 1
			if c.room != nil && !c.full() {
				close(c.room)
				c.room = nil
			}
			return c.loan.wanted, err
		case f.kind == kindPong:
			continue
		case f.kind > kindError || f.call >= uint32(len(c.slots)) || c.slots[f.call].size == 0:
			return false, fmt.Errorf("%w: kind %d for call %d answers nothing", ErrMalformed, f.kind, f.call)
		}
		if s := &c.slots[f.call]; s.write >= c.writes {
			c.convoy(s.write).count(s.slow, -1)
		}
		for next := f.call + 1; next != 0; {
			s := &c.slots[next-1]
			if s.receiver != nil {
				c.due = append(c.due, delivery{f, s.receiver})
			}
			c.free, c.bytes = append(c.free, next-1), c.bytes-s.size
			next, *s = s.rider, slot{}
		}
	}
}
