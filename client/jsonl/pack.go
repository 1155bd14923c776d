package jsonl

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/onehop-go/onehop/transport/protocol"
)

var (
	errTooLarge = fmt.Errorf("the document is larger than %d MiB, the limit for a value; split it", protocol.MaxValue>>20)
	errTooDeep  = fmt.Errorf("the document is nested more than %d deep; flatten it", protocol.MaxDepth)
)

// FromJSON converts one JSON value to a msgpack document.
func FromJSON(text []byte) ([]byte, error) {
	p := newPacker(newSource(bytes.NewReader(text), min(len(text), chunkSize)))
	if err := p.value(0); err != nil {
		return nil, explain(err)
	}
	if _, err := p.in.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more text follows the JSON value; give one value")
	}
	return p.doc.Bytes(), nil
}

// A packer turns JSON tokens into msgpack as they arrive.
type packer struct {
	src *source
	in  *jsontext.Decoder
	doc *bytes.Buffer
	enc *msgpack.Encoder // writes to doc

	text     []byte // the newest string, unquoted, or number; valid until the next token
	unquoted []byte
}

func newPacker(src *source) *packer {
	doc := new(bytes.Buffer)
	return &packer{src: src, in: jsontext.NewDecoder(src), doc: doc, enc: msgpack.NewEncoder(doc)}
}

// peek returns the kind of the next token, which gets its own allowance of text.
func (p *packer) peek() jsontext.Kind {
	p.src.pending = 0
	return p.in.PeekKind()
}

// value packs the next value, which lies within depth containers.
func (p *packer) value(depth int) error {
	var err error
	switch kind := p.peek(); kind {
	case jsontext.KindString:
		err = p.string()
	case jsontext.KindNumber:
		if p.text, err = p.in.ReadValue(); err == nil {
			err = packNumber(p.enc, p.text)
		}
	default:
		if _, err = p.in.ReadToken(); err == nil {
			err = p.structure(kind, depth)
		}
	}
	if err == nil && p.doc.Len() > protocol.MaxValue {
		return errTooLarge
	}
	return err
}

// structure packs the literal or container whose first token was just read.
func (p *packer) structure(kind jsontext.Kind, depth int) error {
	switch {
	case kind == jsontext.KindNull:
		return p.enc.EncodeNil()
	case kind == jsontext.KindTrue, kind == jsontext.KindFalse:
		return p.enc.EncodeBool(kind == jsontext.KindTrue)
	case depth == protocol.MaxDepth:
		return errTooDeep
	case kind == jsontext.KindBeginArray:
		return p.container(arrayHeader, func() error { return p.value(depth + 1) })
	}
	return p.container(mapHeader, func() error {
		if err := p.value(depth + 1); err != nil {
			return err
		}
		return p.value(depth + 1)
	})
}

func (p *packer) string() error {
	quoted, err := p.in.ReadValue()
	if err != nil {
		return err
	}
	p.text = quoted[1 : len(quoted)-1]
	if bytes.IndexByte(quoted, '\\') >= 0 {
		if p.unquoted, err = jsontext.AppendUnquote(p.unquoted[:0], quoted); err != nil {
			return err
		}
		p.text = p.unquoted
	}
	p.doc.Write(stringHeader.append(p.doc.AvailableBuffer(), len(p.text)))
	p.doc.Write(p.text)
	return nil
}

// container calls member until the open object or array ends. JSON tells the
// count last and msgpack first, so one byte is set aside, which is enough for
// most containers; the others move up to make room.
func (p *packer) container(h header, member func() error) error {
	start, n := p.doc.Len(), 0
	p.doc.WriteByte(0)
	for kind := p.peek(); kind != jsontext.KindEndObject && kind != jsontext.KindEndArray; kind = p.peek() {
		if err := member(); err != nil {
			return err
		}
		n++
	}
	if _, err := p.in.ReadToken(); err != nil {
		return err
	}
	var scratch [5]byte
	head := h.append(scratch[:0], n)
	if len(head) > 1 {
		p.doc.Write(head[1:])
		copy(p.doc.Bytes()[start+len(head):], p.doc.Bytes()[start+1:])
	}
	copy(p.doc.Bytes()[start:], head)
	if p.doc.Len() > protocol.MaxValue {
		return errTooLarge
	}
	return nil
}

// A header lists the codes with which msgpack gives one type's length.
type header struct{ fixed, fixedMask, code8, code16, code32 byte }

var (
	stringHeader = header{msgpcode.FixedStrLow, msgpcode.FixedStrMask, msgpcode.Str8, msgpcode.Str16, msgpcode.Str32}
	arrayHeader  = header{msgpcode.FixedArrayLow, msgpcode.FixedArrayMask, 0, msgpcode.Array16, msgpcode.Array32}
	mapHeader    = header{msgpcode.FixedMapLow, msgpcode.FixedMapMask, 0, msgpcode.Map16, msgpcode.Map32}
)

func (h header) append(dst []byte, n int) []byte {
	switch {
	case n <= int(h.fixedMask):
		return append(dst, h.fixed|byte(n))
	case n <= math.MaxUint8 && h.code8 != 0:
		return append(dst, h.code8, byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, h.code16), uint16(n))
	}
	return binary.BigEndian.AppendUint32(append(dst, h.code32), uint32(n))
}
