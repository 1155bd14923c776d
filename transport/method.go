package transport

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/onehop-go/onehop/transport/codec"
)

// Method is a kind of request together with its message types. Its messages
// go through reflection, which suits all but the hottest paths.
type Method[Request, Reply any] Kind

// Call sends req over l, dialling if it must, and waits for the reply.
func (m Method[Request, Reply]) Call(ctx context.Context, l *Link, req Request) (reply Reply, err error) {
	body, err := msgpack.Marshal(req)
	if err != nil {
		return reply, err
	}
	conn, err := l.Conn(ctx)
	if err != nil {
		return reply, err
	}
	done := make(outcomes, 1)
	ticket, err := conn.Send(ctx, Call{Kind: Kind(m), Body: encoded(body), Receiver: done})
	if err != nil {
		return reply, err
	}
	select {
	case <-ctx.Done():
		conn.Cancel(ticket)
		return reply, ctx.Err()
	case o := <-done:
		if o.err != nil {
			return reply, o.err
		}
		return codec.Unmarshal[Reply](o.body)
	}
}

// Handle has s answer each such request with f, in a goroutine of its own.
// The context ends with the connection.
func (m Method[Request, Reply]) Handle(s *Server, f func(context.Context, Request) (Reply, error)) {
	s.Handle(Kind(m), func(body *codec.Reader, r Responder) error {
		req, err := codec.Unmarshal[Request](body.Rest())
		if err != nil {
			return err
		}
		r.Go(func(ctx context.Context) {
			reply, err := f(ctx, req)
			out := replyBuffers.Get().(*codec.Writer)
			defer recycle(out)
			if err == nil {
				err = codec.Marshal(out, reply)
			}
			if err == nil && len(out.Buf) > flushSize && r.Congested() {
				err = errors.New("the caller is not reading its replies")
			}
			if err != nil {
				r.Fail(err)
				return
			}
			r.Reply(encoded(out.Buf))
		})
		return nil
	})
}

var replyBuffers = sync.Pool{New: func() any { return codec.NewWriter() }}

func recycle(w *codec.Writer) {
	if worthKeeping(w.Buf) {
		w.Buf = w.Buf[:0]
		replyBuffers.Put(w)
	}
}

type outcome struct {
	body []byte
	err  error
}

type outcomes chan outcome

func (c outcomes) Receive(body *codec.Reader, err error) {
	if err != nil {
		c <- outcome{err: err}
		return
	}
	c <- outcome{body: bytes.Clone(body.Rest())}
}

// Error is a handler's error as its caller gets it. Errors with the same
// code, other than 0, match under [errors.Is], so sentinels cross the wire.
type Error struct {
	Code uint64
	Text string
}

func (e *Error) Error() string { return e.Text }

// Is implements the matching by code.
func (e *Error) Is(target error) bool {
	t, ok := target.(*Error)
	return ok && e.Code != 0 && e.Code == t.Code
}

// Encode implements [Message].
func (e *Error) Encode(w *codec.Writer) {
	w.Fields(2)
	w.Uint(e.Code)
	w.String(e.Text)
}

func encodeError(err error) *Error {
	out := &Error{Text: err.Error()}
	if coded, ok := errors.AsType[*Error](err); ok {
		out.Code = coded.Code
	}
	return out
}

func decodeError(r *codec.Reader) *Error {
	r.Fields(2)
	return &Error{r.Uint(), string(r.Bytes())}
}
