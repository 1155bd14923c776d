package transport

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/onehop-go/onehop/transport/codec"
)

const (
	flushSize = 64 << 10
	// With this much unsent, a connection's requests are left unread.
	maxUnsent  = 4 << 20
	maxBacklog = 64 << 20 // see Responder.Congested
)

// session is the answering end of one connection.
type session struct {
	outbox   // its mu guards calls, reading and supervision
	ctx      context.Context
	handlers *[256]Handler
	running  sync.WaitGroup
	ended    chan error // from the last reader

	calls   int  // unanswered
	reading bool // the reader is amid a buffer, and will write the replies after it
	supervision

	// These are the reader's.
	frames frameReader
	body   codec.Reader
	tasks  []Task
	then   Task
	signed time.Time // the last sign of life
}

// read is the connection's reader, until the connection ends or a task holds it up.
func (c *session) read() {
	for midFrame := false; ; {
		c.flush(midFrame)
		err := c.frames.fill()
		for midFrame = true; err == nil; midFrame = false {
			f, ok, bad := c.frames.next()
			if err = bad; !ok {
				break
			}
			c.body.Reset(f.body)
			if bad := c.dispatch(c.handlers[f.kind], f, &c.body); bad != nil {
				err = fmt.Errorf("%w: kind %d: %w", ErrMalformed, f.kind, bad)
			}
		}
		if c.runThen(); err != nil {
			c.ended <- err
			return
		}
		if !c.runTasks() {
			return
		}
	}
}

func (c *session) dispatch(h Handler, f frame, body *codec.Reader) error {
	c.mu.Lock()
	if c.unsent >= flushSize {
		c.mu.Unlock()
		c.runThen() // the caller may hold up the reader from here on
		c.mu.Lock()
		c.drain()
	}
	c.reading = true
	if f.kind == kindPing {
		c.add(kindPong, 0, encoded(nil))
		c.mu.Unlock()
		return nil
	}
	c.calls++
	calls := c.calls
	c.mu.Unlock()
	switch {
	case h == nil:
		return errors.New("no such request")
	case calls > maxCalls:
		return fmt.Errorf("more than %d calls in flight", maxCalls)
	}
	return h(body, Responder{c, f.call})
}

// flush writes the replies to one buffer of requests. Amid a long frame there
// are none, and the caller gets a sign of life instead, now and then.
func (c *session) flush(midFrame bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if midFrame && time.Since(c.signed) >= tick/2 {
		c.signed = time.Now()
		c.add(kindPong, 0, encoded(nil))
	}
	c.reading = false
	c.drain()
}

// drain is where a caller that does not read its replies holds up its own requests, and nobody else's.
func (c *session) drain() {
	for c.writing && c.unsent >= maxUnsent {
		c.written.Wait()
	}
	if c.unsent > 2*flushSize && c.unsent < maxUnsent {
		c.post() // more than a socket may take at once
	} else {
		c.write()
	}
}

// Responder answers one request, from any goroutine, without blocking.
type Responder struct {
	c    *session
	call uint32
}

// Reply answers with m, which it does not keep.
func (r Responder) Reply(m Message) { r.send(kindReply, m) }

// Fail answers with an error.
func (r Responder) Fail(err error) { r.send(kindError, encodeError(err)) }

// Go runs f in a goroutine of its own, with a context that ends with the
// connection. The server waits for it.
func (r Responder) Go(f func(context.Context)) { r.c.running.Go(func() { f(r.c.ctx) }) }

// Then returns the task that the reader will run once it is through the requests
// at hand, and while their bodies are still valid. If there is none yet, it makes
// one. The task must not block. Only a [Handler] may call Then, with one kind of task.
func (r Responder) Then(create func() Task) Task {
	if r.c.then == nil {
		r.c.then = create()
	}
	return r.c.then
}

func (c *session) runThen() {
	if t := c.then; t != nil {
		c.then = nil
		t.Run()
	}
}

// Congested reports whether so much is waiting for the caller to read it that
// a large reply should be put off.
func (r Responder) Congested() bool {
	r.c.mu.Lock()
	defer r.c.mu.Unlock()
	return r.c.unsent >= maxBacklog
}

func (r Responder) send(kind Kind, m Message) {
	c := r.c
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls--
	c.add(kind, r.call, m)
	if !c.reading {
		c.post()
	}
}
