package codec

import (
	"encoding/binary"
	"math"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Writer appends values to Buf. Memory cannot fail, so nor can it.
type Writer struct {
	Buf []byte
	enc *msgpack.Encoder
}

// NewWriter returns an empty Writer.
func NewWriter() *Writer {
	w := new(Writer)
	w.enc = msgpack.NewEncoder((*output)(w))
	return w
}

// Fields starts an array of n elements.
func (w *Writer) Fields(n int) { _ = w.enc.EncodeArrayLen(n) }

// Uint writes an unsigned integer, as the library would, but without its calls through an interface.
func (w *Writer) Uint(n uint64) {
	switch {
	case n <= uint64(msgpcode.PosFixedNumHigh):
		w.Buf = append(w.Buf, byte(n))
	case n <= math.MaxUint8:
		w.Buf = append(w.Buf, msgpcode.Uint8, byte(n))
	case n <= math.MaxUint16:
		w.Buf = binary.BigEndian.AppendUint16(append(w.Buf, msgpcode.Uint16), uint16(n))
	case n <= math.MaxUint32:
		w.Buf = binary.BigEndian.AppendUint32(append(w.Buf, msgpcode.Uint32), uint32(n))
	default:
		w.Buf = binary.BigEndian.AppendUint64(append(w.Buf, msgpcode.Uint64), n)
	}
}

// Int writes a signed integer.
func (w *Writer) Int(n int64) {
	if n >= 0 {
		w.Uint(uint64(n))
	} else {
		_ = w.enc.EncodeInt(n)
	}
}

// Bool writes a boolean.
func (w *Writer) Bool(b bool) { _ = w.enc.EncodeBool(b) }

// Bytes writes a binary value.
func (w *Writer) Bytes(b []byte) {
	w.length(len(b))
	w.Buf = append(w.Buf, b...)
}

// String writes a string's bytes as a binary value: a key need not be UTF-8.
func (w *Writer) String(s string) {
	w.length(len(s))
	w.Buf = append(w.Buf, s...)
}

func (w *Writer) length(n int) {
	if n <= math.MaxUint8 {
		w.Buf = append(w.Buf, msgpcode.Bin8, byte(n))
	} else {
		_ = w.enc.EncodeBytesLen(n)
	}
}

type output Writer

func (o *output) Write(p []byte) (int, error) {
	o.Buf = append(o.Buf, p...)
	return len(p), nil
}

func (o *output) WriteByte(b byte) error {
	o.Buf = append(o.Buf, b)
	return nil
}
