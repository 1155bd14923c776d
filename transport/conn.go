package transport

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/onehop-go/onehop/transport/codec"
)

const (
	// Past either of these, senders wait, so a slow peer cannot fill our memory.
	maxCalls     = 8192
	maxCallBytes = 32 << 20

	// A lone request up to this size fits the socket's buffer, so its caller
	// can write it without the risk of blocking.
	maxDirectWrite = 16 << 10

	gatherLimit = 200 * time.Microsecond
	gatherBytes = 32 << 10
)

// ErrNotSent marks a failure before a request was queued: the peer never saw it.
var ErrNotSent = errors.New("not sent")

// unsent is an error that reads as its cause, and matches ErrNotSent too.
type unsent struct{ error }

func (u unsent) Unwrap() []error { return []error{u.error, ErrNotSent} }

// Receiver takes the outcome of a call, once, on the connection's reader. It
// must not block. Either body, valid during the call, or err is set.
type Receiver interface {
	Receive(body *codec.Reader, err error)
}

// Ticket names a call in flight.
type Ticket struct {
	number uint32
	serial uint64
}

// A slot stays taken until the reply comes, even if its caller has gone, so a
// late reply can never reach another caller.
type slot struct {
	receiver Receiver
	serial   uint64 // 0 when free
	size     int    // of its frame; 0 if it rides on another call's
	ticks    int    // left until it times out; 0 for never
	rider    uint32 // 1 + the next slot that gets the same reply; 0 for none
}

// Conn is the calling end of a connection. It is safe for concurrent use.
type Conn struct {
	outbox // its mu guards the fields below
	done   chan struct{}
	loops  sync.WaitGroup
	heard  atomic.Bool // bytes have arrived since the last tick

	answered chan struct{} // tells gather of a buffer of replies
	pace     *time.Timer   // gather's

	heardAt  uint64 // the number of writes, when replies last came
	crowded  bool   // there were several
	err      error
	slots    []slot
	free     []uint32
	serial   uint64
	bytes    int
	room     chan struct{} // closed when a slot is freed; nil if nobody waits
	watchdog *time.Timer   // nil while idle
	silence  int           // ticks
	unsent   [64]unsentCall
}

// Dial connects to the node at addr, and checks that it is the one wanted.
func Dial(ctx context.Context, network Network, addr string, want Identity) (*Conn, error) {
	sock, err := network.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { sock.Close() })
	err = greet(sock, want)
	if !stop() {
		err = fmt.Errorf("no greeting: %w", ctx.Err())
	}
	if err != nil {
		sock.Close()
		return nil, fmt.Errorf("%s: %w", addr, err)
	}
	c := &Conn{done: make(chan struct{}), answered: make(chan struct{}, 1), pace: time.NewTimer(gatherLimit)}
	c.init(sock)
	c.loops.Go(func() { c.writeLoop(c.done, c.gather) })
	c.loops.Go(func() { c.fail(c.readLoop()) })
	return c, nil
}

func greet(sock net.Conn, want Identity) error {
	if err := writeGreeting(sock, want); err != nil {
		return err
	}
	got, err := readGreeting(sock)
	if err != nil {
		return err
	}
	return want.match(got)
}

// Send queues a request, waiting for room if it must. Unless it returns an
// error, which matches [ErrNotSent], r gets the outcome: [ErrTimeout] if there
// is none within patience (0 for no limit).
func (c *Conn) Send(ctx context.Context, kind Kind, body Message, r Receiver, patience time.Duration) (Ticket, error) {
	return c.send(ctx, kind, body, r, patience, false, true)
}

// Share is Send for a request that changes nothing. If an equal one is queued
// and not yet written, the two share it: the peer then acts after both were
// made, so its reply is as good for one as for the other.
func (c *Conn) Share(ctx context.Context, kind Kind, body Message, r Receiver, patience time.Duration) (Ticket, error) {
	return c.send(ctx, kind, body, r, patience, true, true)
}

// Queue is Send, or Share, for one of several requests that are made together.
// It leaves the writing to the connection, so that one system call carries them all.
func (c *Conn) Queue(ctx context.Context, kind Kind, body Message, r Receiver, patience time.Duration, share bool) (Ticket, error) {
	return c.send(ctx, kind, body, r, patience, share, false)
}

func (c *Conn) send(ctx context.Context, kind Kind, body Message, r Receiver, patience time.Duration, share, direct bool) (Ticket, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || c.full() {
		if err := c.awaitRoom(ctx, patience); err != nil {
			return Ticket{}, unsent{err}
		}
	}
	alone := c.calls() == 0 && !c.crowded
	if len(c.free) == 0 {
		c.free = append(c.free, uint32(len(c.slots)))
		c.slots = append(c.slots, slot{})
	}
	c.serial++
	t := Ticket{c.free[len(c.free)-1], c.serial}
	c.free = c.free[:len(c.free)-1]
	size := headerSize + appendFrame(c.queued, kind, t.number, body)
	c.slots[t.number] = slot{receiver: r, serial: t.serial, size: size, ticks: int((patience + tick - 1) / tick)}
	if share && !alone && c.ride(t.number) {
		return t, nil
	}
	c.bytes += size
	if c.watchdog == nil {
		c.watchdog = time.AfterFunc(tick, c.watch)
	}
	if direct && alone && size <= maxDirectWrite {
		c.write()
	} else {
		c.post()
	}
	return t, nil
}

// unsentCall is where a shareable frame lies in the queue, until the next write.
type unsentCall struct {
	write    uint64
	from, to int
}

// ride takes the newest frame back if an equal one is queued, and joins its call to that one.
func (c *Conn) ride(number uint32) bool {
	buf, s := c.queued.Buf, &c.slots[number]
	from := len(buf) - s.size
	body := buf[from+headerSize:]
	twin := &c.unsent[xxh3.Hash(body)%uint64(len(c.unsent))]
	if twin.write != c.writes || twin.to == 0 || buf[twin.from+kindAt] != buf[from+kindAt] || !bytes.Equal(buf[twin.from+headerSize:twin.to], body) {
		*twin = unsentCall{c.writes, from, len(buf)}
		return false
	}
	first := &c.slots[binary.BigEndian.Uint32(buf[twin.from+callAt:])]
	c.queued.Buf, s.size, s.rider, first.rider = buf[:from], 0, first.rider, number+1
	return true
}

// gather makes writes fewer and larger, since one costs as much as twenty
// requests. While the last is unanswered the peer has work, so the next may
// wait a little. Then it yields for as long as that brings in more senders.
func (c *Conn) gather() {
	unanswered, size := c.backlog()
	if unanswered && size < gatherBytes {
		c.pace.Reset(gatherLimit)
		select {
		case <-c.answered:
		case <-c.pace.C:
		}
		c.pace.Stop()
	}
	for before := -1; size != before && size < gatherBytes; _, size = c.backlog() {
		before = size
		runtime.Gosched()
	}
	select {
	case <-c.answered:
	default:
	}
}

func (c *Conn) backlog() (unanswered bool, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heardAt != c.writes, len(c.queued.Buf)
}

func (c *Conn) calls() int { return len(c.slots) - len(c.free) }
func (c *Conn) full() bool { return c.calls() >= maxCalls || c.bytes >= maxCallBytes }

func (c *Conn) awaitRoom(ctx context.Context, patience time.Duration) error {
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, patience, ErrTimeout)
		defer cancel()
	}
	for c.err == nil && ctx.Err() == nil && c.full() {
		if c.room == nil {
			c.room = make(chan struct{})
		}
		room := c.room
		c.mu.Unlock()
		select {
		case <-room:
		case <-c.done:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	if c.err != nil {
		return c.err
	}
	return context.Cause(ctx)
}

// Cancel gives up a call. If it returns false it is too late: the receiver
// has been called, or is about to be.
func (c *Conn) Cancel(t Ticket) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &c.slots[t.number]
	if s.serial != t.serial || s.receiver == nil {
		return false
	}
	s.receiver = nil
	return true
}

// fail ends the connection and every call on it. The first cause stands.
func (c *Conn) fail(cause error) {
	c.mu.Lock()
	if c.err != nil {
		c.mu.Unlock()
		return
	}
	c.err = fmt.Errorf("connection to %v: %w", c.sock.RemoteAddr(), cause)
	close(c.done)
	if c.watchdog != nil {
		c.watchdog.Stop()
	}
	waiting := c.detach(func(*slot) bool { return true })
	c.mu.Unlock()
	c.sock.Close()
	for _, r := range waiting {
		r.Receive(nil, c.err)
	}
}

// detach takes the receivers out of the slots that pick chooses. The caller holds mu.
func (c *Conn) detach(pick func(*slot) bool) (taken []Receiver) {
	for i := range c.slots {
		if s := &c.slots[i]; s.receiver != nil && pick(s) {
			taken = append(taken, s.receiver)
			s.receiver = nil
		}
	}
	return taken
}

// Close ends the connection and every call on it.
func (c *Conn) Close() {
	c.fail(net.ErrClosed)
	c.loops.Wait()
}
