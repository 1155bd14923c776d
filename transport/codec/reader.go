package codec

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Reader decodes values from memory without allocating. The first failure
// sticks, so a message's fields can be read in a row and checked once.
// Call Reset before use, and do not copy a Reader afterwards.
type Reader struct {
	in  input
	dec *msgpack.Decoder
	err error
}

// Reset starts on new data.
func (r *Reader) Reset(data []byte) {
	r.in, r.err = input{data: data}, nil
	if r.dec == nil {
		r.dec = msgpack.NewDecoder(&r.in)
	}
}

// Fail records err, unless it is nil or an error is recorded already.
func (r *Reader) Fail(err error) {
	if err != nil && r.err == nil {
		r.err = err
	}
}

// Err returns the first failure so far.
func (r *Reader) Err() error { return r.err }

// Rest takes all that is unread, without copying it.
func (r *Reader) Rest() []byte { return r.take(r.unread()) }

// More reports whether there is input left and nothing has failed.
func (r *Reader) More() bool { return r.err == nil && r.unread() > 0 }

// End returns the first failure. Input left unread is one.
func (r *Reader) End() error {
	if r.More() {
		return fmt.Errorf("%d bytes follow the message", r.unread())
	}
	return r.err
}

// Len reads the length of an array.
func (r *Reader) Len() int {
	n, err := r.dec.DecodeArrayLen()
	r.Fail(err)
	return r.bounded(n)
}

// Fields reads the start of an array that must have n elements.
func (r *Reader) Fields(n int) {
	if got := r.Len(); got != n {
		r.Fail(fmt.Errorf("message has %d fields, not %d", got, n))
	}
}

// unsigned reads what nearly every field is, where the library takes five calls to.
func (r *Reader) unsigned() (n uint64, ok bool) {
	rest := r.in.data[r.in.at:]
	switch {
	case len(rest) > 0 && rest[0] <= msgpcode.PosFixedNumHigh:
		r.in.at++
		return uint64(rest[0]), true
	case len(rest) > 8 && rest[0] >= msgpcode.Uint8 && rest[0] <= msgpcode.Uint64:
		size := 1 << (rest[0] - msgpcode.Uint8)
		r.in.at += 1 + size
		return binary.BigEndian.Uint64(rest[1:]) >> (64 - 8*size), true
	}
	return 0, false
}

// Uint reads an unsigned integer.
func (r *Reader) Uint() uint64 {
	if n, ok := r.unsigned(); ok {
		return n
	}
	n, err := r.dec.DecodeUint64()
	r.Fail(err)
	return n
}

// Int reads a signed integer.
func (r *Reader) Int() int64 {
	if n, ok := r.unsigned(); ok {
		return int64(n)
	}
	n, err := r.dec.DecodeInt64()
	r.Fail(err)
	return n
}

// Bool reads a boolean.
func (r *Reader) Bool() bool {
	b, err := r.dec.DecodeBool()
	r.Fail(err)
	return b
}

// Bytes reads a string or binary value. The result is part of the input.
func (r *Reader) Bytes() []byte {
	if in := &r.in; r.unread() >= 2 && in.data[in.at] == msgpcode.Bin8 {
		in.at += 2
		return r.take(int(in.data[in.at-1]))
	}
	n, err := r.dec.DecodeBytesLen()
	r.Fail(err)
	return r.take(n)
}

func (r *Reader) unread() int { return len(r.in.data) - r.in.at }

// bounded vets a declared length: every element takes a byte at least.
func (r *Reader) bounded(n int) int {
	if n > r.unread() {
		r.Fail(io.ErrUnexpectedEOF)
	}
	if n < 0 || r.err != nil { // the library reports nil as -1
		return 0
	}
	return n
}

func (r *Reader) take(n int) []byte {
	from := r.in.at
	r.in.at += r.bounded(n)
	return r.in.data[from:r.in.at:r.in.at]
}

// input is a bytes.Reader whose data can be sliced in place.
type input struct {
	data []byte
	at   int
}

func (in *input) Read(p []byte) (int, error) {
	if in.at == len(in.data) {
		return 0, io.ErrUnexpectedEOF
	}
	n := copy(p, in.data[in.at:])
	in.at += n
	return n, nil
}

func (in *input) ReadByte() (byte, error) {
	if in.at == len(in.data) {
		return 0, io.ErrUnexpectedEOF
	}
	in.at++
	return in.data[in.at-1], nil
}

func (in *input) UnreadByte() error {
	in.at--
	return nil
}
