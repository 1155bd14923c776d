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

func (c *Conn) readLoop() error {
	frames := frameReader{src: c.in}
	var body codec.Reader
	var due []delivery
	for {
		err := frames.fill()
		if err != nil {
			return err
		}
		c.heard.Store(true)
		due, err = c.match(&frames, due[:0])
		for _, d := range due { // all of them, as nobody else now will
			if body.Reset(d.body); d.kind == kindError {
				d.to.Receive(nil, decodeError(&body))
			} else {
				d.to.Receive(&body, nil)
			}
			if bad := body.End(); bad != nil {
				err = fmt.Errorf("%w: %w", ErrMalformed, bad)
			}
		}
		c.answered.Send()
		if clear(due); err != nil {
			return err
		}
	}
}

// match frees the slots of a whole buffer of replies under one hold of the lock.
func (c *Conn) match(frames *frameReader, due []delivery) ([]delivery, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		f, ok, err := frames.next()
		switch {
		case !ok:
			c.crowded = len(due) > 1
			if c.room != nil && !c.full() {
				close(c.room)
				c.room = nil
			}
			return due, err
		case f.kind == kindPong:
			continue
		case f.kind > kindError || f.call >= uint32(len(c.slots)) || c.slots[f.call].size == 0:
			return due, fmt.Errorf("%w: kind %d for call %d answers nothing", ErrMalformed, f.kind, f.call)
		}
		if s := &c.slots[f.call]; s.write >= c.writes {
			c.convoy(s.write).count(s.slow, -1)
		}
		for next := f.call + 1; next != 0; {
			s := &c.slots[next-1]
			if s.receiver != nil {
				due = append(due, delivery{f, s.receiver})
			}
			c.free, c.bytes = append(c.free, next-1), c.bytes-s.size
			next, *s = s.rider, slot{}
		}
	}
}
