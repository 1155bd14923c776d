// Package transport carries requests and replies between clients and nodes:
// length-bounded frames with msgpack bodies, after a versioned handshake, with
// many callers on one connection. Bad input closes its own connection and
// harms nothing else. Applications need it only for [Network].
package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/onehop-go/onehop/transport/codec"
)

// Kind says what a frame holds. Kinds below [FirstKind] are this package's.
type Kind uint8

const (
	kindReply Kind = iota
	kindError
	kindPing
	kindPong

	// FirstKind is the lowest kind of request that a [Server] can handle.
	FirstKind Kind = 16
)

const (
	kindAt     = 4 // after the body's length
	callAt     = 5
	headerSize = 9
	maxBody    = 64 << 20
	// A node may have thousands of connections that say little, so a buffer
	// is small until a read fills it.
	firstReadSize = 2 << 10
	readSize      = 64 << 10
	// A buffer that a large frame has grown past this is let go afterwards.
	maxKeptBuffer = 4 << 20
)

// ErrMalformed means that a peer broke the protocol.
var ErrMalformed = errors.New("malformed frame")

// Message is a frame's body.
type Message interface{ Encode(*codec.Writer) }

// encoded is a body that is msgpack already.
type encoded []byte

func (e encoded) Encode(w *codec.Writer) { w.Buf = append(w.Buf, e...) }

type frame struct {
	kind Kind
	call uint32
	body []byte
}

func appendFrame(w *codec.Writer, kind Kind, call uint32, body Message) (size int) {
	start := len(w.Buf)
	w.Buf = binary.BigEndian.AppendUint32(append(w.Buf, 0, 0, 0, 0, byte(kind)), call)
	body.Encode(w)
	size = len(w.Buf) - start - headerSize
	binary.BigEndian.PutUint32(w.Buf[start:], uint32(size))
	return size
}

// frameReader cuts a stream into frames, many to a system call.
type frameReader struct {
	src io.Reader

	buf      []byte
	from, to int // the unread part of buf
}

// next returns a frame if a whole one is buffered. Its body is valid until fill.
func (r *frameReader) next() (f frame, ok bool, err error) {
	unread := r.buf[r.from:r.to]
	if len(unread) < headerSize {
		return f, false, nil
	}
	size := binary.BigEndian.Uint32(unread)
	if size > maxBody {
		return f, false, fmt.Errorf("%w: it claims %d bytes, and the limit is %d", ErrMalformed, size, maxBody)
	}
	end := headerSize + int(size)
	if len(unread) < end {
		return f, false, nil
	}
	r.from += end
	return frame{Kind(unread[kindAt]), binary.BigEndian.Uint32(unread[callAt:]), unread[headerSize:end]}, true, nil
}

// fill reads once. The buffer grows with what has arrived, not with what a header claims.
func (r *frameReader) fill() error {
	unread := r.buf[r.from:r.to]
	// A long frame is read only to its end, or the start of the next would have to be moved.
	limit := readSize
	if len(unread) >= headerSize {
		limit = max(limit, headerSize+int(binary.BigEndian.Uint32(unread)))
	}
	switch {
	case r.buf == nil:
		r.buf = make([]byte, firstReadSize)
	case len(unread) == len(r.buf), r.to == len(r.buf) && r.to < readSize, len(unread) == 0 && len(r.buf) > maxKeptBuffer:
		r.buf = make([]byte, min(max(readSize, 4*len(unread)), limit+limit/8))
		copy(r.buf, unread)
	case r.from > 0:
		copy(r.buf, unread)
	}
	n, err := r.src.Read(r.buf[len(unread):min(limit, len(r.buf))])
	r.from, r.to = 0, len(unread)+n
	if n > 0 {
		return nil
	}
	return err
}
