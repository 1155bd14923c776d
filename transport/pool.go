package transport

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/transport/wait"
)

const (
	// A failed dial's error stands this long, however many callers ask.
	redialPause = 10 * time.Millisecond
	retireAfter = 5 * time.Second

	// An unused connection is first withdrawn from its link, and closed later:
	// a caller that took it at the last moment can still send. These count
	// looks, not time, so a process that was paused does not do both at once.
	idleLook      = 10 * time.Second
	withdrawLooks = 3
	closeLooks    = 2
)

// Pool holds one [Link] for each node and address.
type Pool struct {
	network Network
	// Broken, if set before use, hears of each connection that breaks and each
	// dial that fails, whose error matches [ErrNotSent]. It does not hear of one
	// that is closed for being idle. It must not block.
	Broken func(*Link, error)

	mu      sync.Mutex
	links   map[target]*Link
	closed  bool
	running sync.WaitGroup
}

type target struct {
	addr    string
	want    Identity
	retired *Link // set instead for a link that is on its way out
}

// NewPool returns an empty pool on a network.
func NewPool(network Network) *Pool {
	return &Pool{network: network, links: map[target]*Link{}}
}

// Link returns the link to a node at an address. It connects on first use.
func (p *Pool) Link(addr string, want Identity) *Link {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.links[target{addr: addr, want: want}]
	if l == nil {
		l = &Link{Addr: addr, Want: want, pool: p}
		l.ctx, l.cancel = context.WithCancel(context.Background())
		p.links[target{addr: addr, want: want}] = l
	}
	return l
}

// Retain closes and forgets the links that keep turns down, sparing those
// with calls in flight.
func (p *Pool) Retain(keep func(*Link) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t, l := range p.links {
		if !keep(l) && !l.busy() {
			l.cancel()
			delete(p.links, t)
		}
	}
}

// Retire has the next [Pool.Link] to l's address make a new connection, and
// closes l once its callers have had time to move over.
func (p *Pool) Retire(l *Link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := (target{addr: l.Addr, want: l.Want}); p.links[t] == l {
		delete(p.links, t)
		p.links[target{retired: l}] = l
		time.AfterFunc(retireAfter, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.links, target{retired: l})
			l.cancel()
		})
	}
}

// Close closes every link, and waits for their goroutines.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for _, l := range p.links {
		l.cancel()
	}
	p.mu.Unlock()
	p.running.Wait()
}

// Link is a connection that is dialled on demand, once for all callers, and
// again after it breaks. It closes after about a minute without a call, so do
// not keep its [Conn]: ask for it before each call.
type Link struct {
	Addr string
	Want Identity

	pool   *Pool
	ctx    context.Context
	cancel context.CancelFunc
	conn   atomic.Pointer[Conn]
	dial   *dial // the latest, while it stands; guarded by pool.mu
}

type dial struct {
	done chan struct{}
	conn *Conn
	err  error
}

// Ready returns the connection if it is up. Otherwise it returns nil, and
// sees to it that a dial is under way.
func (l *Link) Ready() *Conn {
	conn := l.conn.Load()
	if conn == nil {
		l.start()
	}
	return conn
}

// Conn returns the connection, waiting for a dial if it must. An error matches [ErrNotSent].
func (l *Link) Conn(ctx context.Context) (*Conn, error) {
	if conn := l.conn.Load(); conn != nil {
		return conn, nil
	}
	var err error
	d := l.start()
	select {
	case <-ctx.Done():
		err = fmt.Errorf("connecting to %s: %w", l.Addr, ctx.Err())
	case <-d.done:
		err = d.err
	}
	if err != nil {
		return nil, unsent{err}
	}
	return d.conn, nil
}

func (l *Link) start() *dial {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.dial != nil {
		return l.dial
	}
	l.dial = &dial{done: make(chan struct{})}
	if d := l.dial; p.closed || l.ctx.Err() != nil {
		d.err = net.ErrClosed
		close(d.done)
	} else {
		p.running.Go(func() { l.run(d) })
	}
	return l.dial
}

// run lives as long as one connection, or one failed dial.
func (l *Link) run(d *dial) {
	d.conn, d.err = Dial(l.ctx, l.pool.network, l.Addr, l.Want)
	l.conn.Store(d.conn)
	close(d.done)

	var cause error = unsent{d.err}
	if d.err == nil {
		idle := d.conn.awaitIdle(l.ctx, withdrawLooks)
		l.conn.Store(nil)
		if idle {
			l.forget()
			d.conn.awaitIdle(l.ctx, closeLooks)
			d.conn.Close()
			return
		}
		d.conn.Close()
		cause = d.conn.err
	} else {
		wait.For(l.ctx, redialPause)
	}
	l.forget()
	if l.pool.Broken != nil && l.ctx.Err() == nil {
		l.pool.Broken(l, cause)
	}
}

// forget has the next caller dial again.
func (l *Link) forget() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.dial = nil
}

// awaitIdle returns true once so many looks in a row have found the connection
// unused, and false if it or ctx ends first.
func (c *Conn) awaitIdle(ctx context.Context, looks int) bool {
	seen, _ := c.activity()
	for quiet := 0; quiet < looks; {
		select {
		case <-c.done:
			return false
		case <-ctx.Done():
			return false
		case <-time.After(idleLook):
		}
		quiet++
		if sent, open := c.activity(); sent != seen || open > 0 {
			quiet, seen = 0, sent
		}
	}
	return true
}

// activity counts the calls ever sent, and those in flight.
func (c *Conn) activity() (sent uint64, open int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.serial, c.calls()
}

func (l *Link) busy() bool {
	c := l.conn.Load()
	if c == nil {
		return false
	}
	_, open := c.activity()
	return open > 0
}
