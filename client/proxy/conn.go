package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/door"
)

const (
	// A batch that takes this long no longer holds up the commands behind it.
	reliefAfter = 10 * time.Millisecond
	maxRunning  = 4 // batches
	// Past this many bytes of unsent replies, commands wait. There must be room
	// for clients that write a whole pipeline before they read.
	maxUnsent = 64 << 20
	// After its last reply, a connection's input is discarded for this long,
	// since closing a socket with unread input can destroy that reply.
	linger = time.Second
)

// conn is one client's connection.
//
// One goroutine at a time is its reader. It takes the commands that have
// arrived as a batch, runs them and writes their replies, which costs no switch
// of goroutine. If that is slow, a timer starts another reader.
type conn struct {
	ctx     context.Context
	cancel  context.CancelFunc
	from    io.Reader
	to      io.Writer
	client  *client.Client
	metrics *metrics
	relief  *time.Timer // whoever stops it, or is started by it, is the reader
	workers sync.WaitGroup

	// The reader's.
	in      parser
	session session
	ended   error // why there will be no more commands

	mu      sync.Mutex
	changed sync.Cond
	running []*batch // oldest first
	idle    *batch
	unsent  []byte
	spare   []byte
	writing bool
}

var errQuit = errors.New("the client quit")

// serveConn returns once the connection is over, with the client's breach of the protocol, if any.
func (p *Proxy) serveConn(ctx context.Context, sock net.Conn, visit *door.Visit) error {
	standing := &pass{proxy: p, sock: sock, visit: visit, caller: p.guesses.Caller(sock.RemoteAddr())}
	c := &conn{client: p.client, metrics: p.metrics, session: session{id: p.lastID.Add(1), pass: standing}}
	c.from, c.to = transport.Quick(sock)
	c.changed.L = &c.mu
	c.ctx, c.cancel = context.WithCancel(ctx)
	defer c.cancel()
	defer sock.Close()
	context.AfterFunc(c.ctx, func() { sock.Close() })
	if !c.session.begin(c.ctx) {
		return nil
	}
	c.relief = time.AfterFunc(time.Hour, c.work)
	c.relief.Stop()
	c.workers.Add(1)
	c.work()
	c.workers.Wait()

	if half, ok := sock.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil && sock.SetReadDeadline(time.Now().Add(linger)) == nil {
		_, _ = io.Copy(io.Discard, sock)
	}
	if breach, ok := errors.AsType[protocolError](c.ended); ok {
		return breach
	}
	return nil
}

// work reads and runs batches, until the input ends or another reader has taken over.
func (c *conn) work() {
	defer c.workers.Done()
	for c.ended == nil && c.ctx.Err() == nil {
		b := c.read()
		c.admit(b)
		c.workers.Add(1)
		c.relief.Reset(reliefAfter)
		began := time.Now()
		if b.run(c); len(b.commands) > 0 || b.scan != nil {
			c.metrics.batches.Observe(time.Since(began).Seconds())
		}
		c.retire(b)
		if !c.relief.Stop() {
			return
		}
		c.workers.Done()
	}
}

// read waits for a command, and plans it with those that came along.
func (c *conn) read() *batch {
	c.mu.Lock()
	for len(c.running) >= maxRunning {
		c.changed.Wait()
	}
	b := c.idle
	c.idle = nil
	c.mu.Unlock()
	if b == nil {
		b = newBatch()
	}
	for c.ended == nil && !b.full() {
		args, err := c.in.next()
		if args == nil && err == nil {
			err = c.session.allow(c.in.pending())
		} else if err == nil {
			err = c.session.allow(0)
		}
		switch {
		case err != nil:
			b.fail("ERR " + err.Error())
			c.ended = err
		case args != nil:
			if b.plan(&c.session, args); c.session.quit {
				c.ended = errQuit
			}
		case len(b.commands) > 0:
			return b
		default:
			c.ended = c.in.fill(c.from)
		}
	}
	return b
}

// admit puts a batch behind those that are running.
func (c *conn) admit(b *batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, earlier := range c.running {
		b.follow(earlier)
	}
	c.running = append(c.running, b)
}

// awaitTurn returns once all earlier batches have been answered.
func (c *conn) awaitTurn(b *batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.running[0] != b {
		c.changed.Wait()
	}
}

// post queues the replies that b has so far, and reports whether the caller
// must now flush. The caller holds mu.
func (c *conn) post(b *batch) (flush bool) {
	for c.running[0] != b || len(c.unsent) >= maxUnsent {
		c.changed.Wait()
	}
	if len(c.unsent) == 0 {
		c.unsent, b.out = b.out, c.unsent
	} else {
		c.unsent, b.out = append(grow(c.unsent, len(b.out)), b.out...), b.out[:0]
	}
	flush, c.writing = !c.writing, true
	return flush
}

// spill sends the replies of a batch that has more to come.
func (c *conn) spill(b *batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.post(b) {
		c.workers.Go(c.flush)
	}
}

// retire sends a batch's last replies.
func (c *conn) retire(b *batch) {
	c.mu.Lock()
	flush := c.post(b)
	c.running = slices.Delete(c.running, 0, 1)
	if b.reset() {
		c.idle = b
	}
	c.changed.Broadcast()
	c.mu.Unlock()
	if flush {
		c.flush()
	}
}

// flush writes until nothing is queued. If the client has gone, it discards.
func (c *conn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.unsent) > 0 {
		out := c.unsent
		c.unsent, c.spare = c.spare, nil
		c.changed.Broadcast()
		c.mu.Unlock()
		if _, err := c.to.Write(out); err != nil {
			c.cancel()
		}
		c.mu.Lock()
		c.spare = emptied(out)
	}
	c.writing = false
}
