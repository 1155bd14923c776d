package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	// Past either of these, senders wait, so a slow peer cannot fill our memory.
	maxCalls     = 8192
	maxCallBytes = 32 << 20

	// A lone request up to this size fits the socket's buffer, so its caller
	// can write it without the risk of blocking.
	maxDirectWrite = 16 << 10
)

// ErrNotSent marks a failure before a request was queued: the peer never saw it.
var ErrNotSent = errors.New("not sent")

// unsent is an error that reads as its cause, and matches ErrNotSent too.
type unsent struct{ error }

func (u unsent) Unwrap() []error { return []error{u.error, ErrNotSent} }

// Receiver takes the outcome of a call, once, from whoever reads the connection.
// It must not block. Either body, valid during the call, or err is set.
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
	write    uint64 // the number of the write that carries it
	slow     bool
	size     int    // of its frame; 0 if it rides on another call's
	ticks    int    // left until it times out; 0 for never
	rider    uint32 // 1 + the next slot that gets the same reply; 0 for none
}

// Conn is the calling end of a connection. It is safe for concurrent use.
type Conn struct {
	inbox
	outbox // its mu guards the fields below
	done   chan struct{}
	loops  sync.WaitGroup
	heard  atomic.Bool // bytes have arrived since the last tick

	answered wait.Signal // has gather look again
	pace     *time.Timer // gather's

	convoys   [2]convoy // the latest write's and the next one's, by their numbers
	crowded   bool      // several replies last came at once
	err       error
	slots     []slot
	free      []uint32
	serial    uint64
	bytes     int
	room      chan struct{} // closed when a slot is freed; nil if nobody waits
	watchdog  *time.Timer   // nil while idle
	silence   int           // ticks
	shareable [64]unsentCall
	loan      loan
}

// A dial allows a second for each round trip, so that it works on any link
// that the watchdog would keep: those of TCP and TLS, and then the greeting's.
const connectTimeout, greetTimeout = 2 * time.Second, time.Second

// Dial connects to the node at addr, and checks that it is the one wanted.
func Dial(ctx context.Context, network Network, addr string, want Identity) (*Conn, error) {
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	sock, err := network.Dial(connecting, addr)
	if err != nil {
		return nil, err
	}
	ctx, cancel = context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { sock.Close() })
	err = greet(sock, want)
	if !stop() {
		err = fmt.Errorf("no greeting, as from a frozen node or the port of a dashboard: %w", ctx.Err())
	}
	if err != nil {
		sock.Close()
		return nil, fmt.Errorf("%s: %w", addr, err)
	}
	c := &Conn{done: make(chan struct{}), answered: wait.NewSignal(), pace: time.NewTimer(gatherLimit), loan: newLoan()}
	c.init(sock)
	c.frames.src = c.in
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

// Call is a request, and what to do with its reply.
type Call struct {
	Kind     Kind
	Body     Message
	Receiver Receiver
	// Patience is how long to wait before [ErrTimeout]; 0 for no limit.
	Patience time.Duration
	// Shared is for a request that changes nothing. If an equal one is queued
	// and not yet written, the two share it: the peer then acts after both were
	// made, so its reply is as good for one as for the other.
	Shared bool
	// Slow is for a request that has to be replicated. Only others like it wait
	// for its reply, to leave together.
	Slow bool
	// Batched says that more follow at once, for the same system call.
	Batched bool
	// Awaited says that the sender has nothing to do but wait for the reply.
	// [Conn.Send] may then read it, and return only after the receiver has it.
	Awaited bool
}

// Send queues a call, waiting for room if it must. Unless it returns an error,
// which matches [ErrNotSent], the call's receiver gets the outcome.
func (c *Conn) Send(ctx context.Context, call Call) (Ticket, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || c.full() {
		if err := c.awaitRoom(ctx, call.Patience); err != nil {
			return Ticket{}, unsent{err}
		}
	}
	return c.send(call, call.Awaited && c.calls() == 0 && outlastsLoan(ctx)), nil
}

// TrySend is [Conn.Send] that never waits. It reports whether the call is queued.
func (c *Conn) TrySend(call Call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	ok := c.err == nil && !c.full()
	if ok {
		c.send(call, false)
	}
	return ok
}

func (c *Conn) send(call Call, mayBorrow bool) Ticket {
	alone := c.calls() == 0 && !c.crowded
	if len(c.free) == 0 {
		c.free = append(c.free, uint32(len(c.slots)))
		c.slots = append(c.slots, slot{})
	}
	c.serial++
	t := Ticket{c.free[len(c.free)-1], c.serial}
	c.free = c.free[:len(c.free)-1]
	size := c.add(call.Kind, t.number, call.Body)
	c.slots[t.number] = slot{receiver: call.Receiver, serial: t.serial, write: c.writes + 1, slow: call.Slow, size: size, ticks: int((call.Patience + tick - 1) / tick)}
	if call.Shared && !alone && c.ride(t.number) {
		return t
	}
	c.bytes += size
	if next := c.convoy(c.writes + 1); next.count(call.Slow, 1) == 1 && !call.Slow && next.slow > 0 {
		c.answered.Send() // gather may be waiting for what this call should not
	}
	if c.watchdog == nil {
		c.watchdog = time.AfterFunc(tick, c.watch)
	}
	direct := !call.Batched && alone && size <= maxDirectWrite
	borrowing := c.loan.claim(direct && mayBorrow)
	if direct {
		c.write()
	} else {
		c.post()
	}
	if borrowing {
		c.borrow()
	}
	return t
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
