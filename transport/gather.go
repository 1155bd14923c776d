package transport

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"time"

	"github.com/zeebo/xxh3"
)

const (
	gatherLimit = time.Millisecond // an idle Go program's timers are no finer
	gatherBytes = 32 << 10
)

// gather makes writes fewer and larger, since one costs as much as twenty
// requests. While some of the last is unanswered the peer has work, so the next may
// wait a little. Then it yields for as long as that brings in more senders.
func (c *Conn) gather() {
	unanswered, size := c.backlog()
	if unanswered && size < gatherBytes {
		c.pace.Reset(gatherLimit)
		for unanswered && size < gatherBytes {
			select {
			case <-c.answered:
				unanswered, size = c.backlog()
			case <-c.pace.C:
				unanswered = false
			}
		}
		c.pace.Stop()
	}
	for before := -1; size != before && size < gatherBytes; _, size = c.backlog() {
		before = size
		runtime.Gosched()
	}
}

func (c *Conn) backlog() (unanswered bool, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last, next := c.convoy(c.writes), c.convoy(c.writes+1)
	return last.quick > 0 || last.slow > 0 && next.quick == 0, c.unsent
}

// convoy is the calls that leave in one write.
type convoy struct {
	write       uint64
	quick, slow int // unanswered
}

func (v *convoy) count(slow bool, change int) int {
	n := &v.quick
	if slow {
		n = &v.slow
	}
	*n += change
	return *n
}

// convoy returns the latest write's or the next one's.
func (c *Conn) convoy(write uint64) *convoy {
	v := &c.convoys[write%2]
	if v.write != write {
		*v = convoy{write: write}
	}
	return v
}

// unsentCall is where a shareable frame lies in the queue, until the next write.
type unsentCall struct {
	write    uint64
	segment  int
	from, to int
}

// ride takes the newest frame back if an equal one is queued, and joins its call to that one.
func (c *Conn) ride(number uint32) bool {
	buf, s := c.queued.Buf, &c.slots[number]
	from := len(buf) - s.size
	body := buf[from+headerSize:]
	twin := &c.shareable[xxh3.Hash(body)%uint64(len(c.shareable))]
	if twin.write != c.writes || twin.segment != len(c.sealed) || twin.to == 0 || buf[twin.from+kindAt] != buf[from+kindAt] || !bytes.Equal(buf[twin.from+headerSize:twin.to], body) {
		*twin = unsentCall{c.writes, len(c.sealed), from, len(buf)}
		return false
	}
	first := &c.slots[binary.BigEndian.Uint32(buf[twin.from+callAt:])]
	c.unsent -= s.size
	c.queued.Buf, s.size, s.rider, first.rider = buf[:from], 0, first.rider, number+1
	return true
}
