package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/onehop-go/onehop/transport/codec"
)

const (
	flushSize = 64 << 10
	// With this much unsent, a connection's requests are left unread.
	maxUnsent   = 4 << 20
	maxBacklog  = 64 << 20 // see Responder.Congested
	acceptPause = 50 * time.Millisecond
)

// Handler takes a request on its connection's reader, so it must not block.
// It reads the body, which is valid during the call, and sees to it that the
// request is answered once. An error closes the connection.
type Handler func(body *codec.Reader, r Responder) error

// Server is the answering end of connections. Set its fields and handlers before serving.
type Server struct {
	Identity func() Identity
	Logger   *slog.Logger
	// Foreign takes over streams that do not start as onehop's do. Optional.
	Foreign func(net.Conn)

	handlers [256]Handler
	running  sync.WaitGroup
}

// Handle registers the handler for a kind of request.
func (s *Server) Handle(kind Kind, h Handler) { s.handlers[kind] = h }

// Serve answers l's connections until ctx ends. It then closes l and them,
// and waits for its goroutines.
func (s *Server) Serve(ctx context.Context, l net.Listener) {
	defer s.running.Wait()
	context.AfterFunc(ctx, func() { l.Close() })
	for ctx.Err() == nil {
		sock, err := l.Accept()
		if err == nil {
			s.running.Go(func() { s.ServeConn(ctx, sock) })
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(acceptPause): // out of descriptors, most likely
			s.Logger.Warn("cannot accept a connection", "error", err)
		}
	}
	l.Close()
}

// ServeConn answers one connection until it or ctx ends.
func (s *Server) ServeConn(ctx context.Context, sock net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { sock.Close() })

	_ = sock.SetDeadline(time.Now().Add(handshakeTimeout)) // fails only if closed, as the read will
	first := make([]byte, 1)
	if _, err := io.ReadFull(sock, first); err != nil {
		return
	}
	whole := peeked{sock, io.MultiReader(bytes.NewReader(first), sock)}
	if first[0] != magic[0] && s.Foreign != nil && keep() {
		_ = sock.SetDeadline(time.Time{})
		s.Foreign(whole)
		return
	}
	if err := s.welcome(whole); err != nil {
		s.Logger.Warn("refused a connection", "from", sock.RemoteAddr(), "reason", err)
		return
	}
	_ = sock.SetDeadline(time.Time{})

	c := &session{ctx: ctx}
	c.init(sock)
	c.running.Go(func() { c.writeLoop(ctx.Done()) })
	if err := c.readLoop(&s.handlers); errors.Is(err, ErrMalformed) {
		s.Logger.Warn("closed a connection", "from", sock.RemoteAddr(), "reason", err)
	}
	cancel()
	c.running.Wait()
}

// welcome answers even a caller that it refuses, so that both sides can say why.
func (s *Server) welcome(sock net.Conn) error {
	want, err := readGreeting(sock)
	self := s.Identity()
	return errors.Join(err, writeGreeting(sock, self), want.match(self))
}

// peeked is a connection with its first byte put back.
type peeked struct {
	net.Conn
	whole io.Reader
}

func (p peeked) Read(b []byte) (int, error) { return p.whole.Read(b) }

// session is the answering end of one connection.
type session struct {
	outbox
	ctx     context.Context
	running sync.WaitGroup
	calls   int  // unanswered
	reading bool // the reader is amid a buffer, and will write the replies after it
}

func (c *session) readLoop(handlers *[256]Handler) error {
	frames := frameReader{src: c.sock}
	var body codec.Reader
	for {
		if err := frames.fill(); err != nil {
			return err
		}
		for n := 0; ; n++ {
			f, ok, err := frames.next()
			if err != nil {
				return err
			}
			if !ok {
				c.flush(n == 0)
				break
			}
			body.Reset(f.body)
			if err := c.dispatch(handlers[f.kind], f, &body); err != nil {
				return fmt.Errorf("%w: kind %d: %w", ErrMalformed, f.kind, err)
			}
		}
	}
}

func (c *session) dispatch(h Handler, f frame, body *codec.Reader) error {
	c.mu.Lock()
	if len(c.queued.Buf) >= flushSize {
		c.drain()
	}
	c.reading = true
	if f.kind == kindPing {
		appendFrame(c.queued, kindPong, 0, encoded(nil))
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
// are none, and the caller gets a sign of life instead.
func (c *session) flush(midFrame bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if midFrame {
		appendFrame(c.queued, kindPong, 0, encoded(nil))
	}
	c.reading = false
	c.drain()
}

func (c *session) drain() {
	for c.writing && len(c.queued.Buf) >= maxUnsent {
		c.written.Wait()
	}
	c.write()
}

// Responder answers one request, from any goroutine, without blocking.
type Responder struct {
	c    *session
	call uint32
}

// Reply answers with m, which it does not keep.
func (r Responder) Reply(m Message) { r.send(kindReply, m) }

// Congested reports whether so much is waiting for the caller to read it that
// a large reply should be put off.
func (r Responder) Congested() bool {
	r.c.mu.Lock()
	defer r.c.mu.Unlock()
	return len(r.c.queued.Buf) >= maxBacklog
}

func (r Responder) send(kind Kind, m Message) {
	c := r.c
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls--
	appendFrame(c.queued, kind, r.call, m)
	if !c.reading {
		c.post()
	}
}
