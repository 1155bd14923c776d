package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const (
	maxMessageDepth = 16
	// A one-byte value can decode to a struct of a hundred bytes.
	maxMessageValues = 1 << 20
)

// Marshal appends a message by reflection.
func Marshal[T any](w *Writer, message T) error { return w.enc.Encode(message) }

// Unmarshal decodes a message from a peer by reflection, within bounds.
func Unmarshal[T any](data []byte) (message T, err error) {
	values, err := count(data, maxMessageDepth)
	if err != nil {
		return message, err
	}
	if values > maxMessageValues {
		return message, fmt.Errorf("message holds %d values; the limit is %d", values, maxMessageValues)
	}
	dec := msgpack.GetDecoder()
	defer msgpack.PutDecoder(dec)
	dec.Reset(bytes.NewBuffer(data))
	err = dec.Decode(&message)
	return message, err
}

var errForeign = errors.New("a nested value needs package codec's Marshal or Unmarshal")

// Nest has a field of a message be one binary value of all that write writes,
// with no buffer between. The encoder must be that of [Marshal].
func Nest(enc *msgpack.Encoder, write func(*Writer)) error {
	out, ok := enc.Writer().(*output)
	if !ok {
		return errForeign
	}
	const lengthSize = 4
	out.Buf = binary.BigEndian.AppendUint32(append(out.Buf, msgpcode.Bin32), 0)
	start := len(out.Buf)
	write((*Writer)(out))
	binary.BigEndian.PutUint32(out.Buf[start-lengthSize:], uint32(len(out.Buf)-start))
	return nil
}

// Nested returns a binary value as part of the input of [Unmarshal], whose decoder it takes.
func Nested(dec *msgpack.Decoder) ([]byte, error) {
	in, ok := dec.Buffered().(*bytes.Buffer)
	if !ok {
		return nil, errForeign
	}
	n, err := dec.DecodeBytesLen()
	if err == nil && n > in.Len() {
		err = io.ErrUnexpectedEOF
	}
	return in.Next(max(0, n)), err
}
