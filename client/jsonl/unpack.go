package jsonl

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
)

// ToJSON converts a msgpack document to one line of JSON, without a line break.
//
// What JSON has no type for becomes a string: bytes in base64, times in
// RFC 3339 and UTC, "NaN", "Infinity" and "-Infinity", and map keys that are
// numbers, booleans or nil. Other extension types, strings that are not UTF-8,
// and map keys that are containers or that collide are errors.
func ToJSON(doc []byte) ([]byte, error) {
	line, err := newUnpacker().line(doc)
	return bytes.TrimSuffix(line, []byte{'\n'}), err
}

// An unpacker turns documents into JSON, reusing its buffers.
type unpacker struct {
	packed string // the document, of which its strings are parts and not copies
	doc    strings.Reader
	in     *msgpack.Decoder
	text   bytes.Buffer
	out    *jsontext.Encoder
}

func newUnpacker() *unpacker {
	u := new(unpacker)
	u.in, u.out = msgpack.NewDecoder(&u.doc), jsontext.NewEncoder(&u.text)
	return u
}

// line returns doc as JSON and a line break, valid until the next call.
func (u *unpacker) line(doc []byte) ([]byte, error) {
	// The decoder trusts lengths, and value recurses.
	if err := codec.Check(doc, protocol.MaxDepth); err != nil {
		return nil, fmt.Errorf("the document is not well-formed msgpack: %w", err)
	}
	u.packed = string(doc)
	u.doc.Reset(u.packed)
	u.text.Reset()
	u.out.Reset(&u.text)
	if err := u.value(false); err != nil {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			err = syntax.Err
		}
		return nil, fmt.Errorf("the document has no JSON form near %q: %w; read it from Go", brief(string(u.out.StackPointer())), err)
	}
	return u.text.Bytes(), nil
}

// value converts the next value, to a string if it serves as a field's name.
func (u *unpacker) value(isName bool) error {
	code, err := u.in.PeekCode()
	switch {
	case err != nil:
		return err
	case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
		return u.container(jsontext.BeginObject, jsontext.EndObject, u.in.DecodeMapLen)
	case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
		return u.container(jsontext.BeginArray, jsontext.EndArray, u.in.DecodeArrayLen)
	case msgpcode.IsString(code), msgpcode.IsBin(code), msgpcode.IsExt(code):
		s, err := u.string(code)
		if err != nil {
			return err
		}
		return u.out.WriteToken(jsontext.String(s))
	}
	text, err := u.appendScalar(u.out.AvailableBuffer(), code)
	if err != nil {
		return err
	}
	if isName && text[0] != '"' {
		return u.out.WriteToken(jsontext.String(string(text)))
	}
	return u.out.WriteValue(text)
}

func (u *unpacker) container(begin, end jsontext.Token, length func() (int, error)) error {
	n, err := length()
	if err != nil {
		return err
	}
	if err := u.out.WriteToken(begin); err != nil {
		return err
	}
	named := begin.Kind() == jsontext.KindBeginObject
	for range n {
		if named {
			if err := u.value(true); err != nil {
				return err
			}
		}
		if err := u.value(false); err != nil {
			return err
		}
	}
	return u.out.WriteToken(end)
}

func (u *unpacker) string(code byte) (string, error) {
	switch {
	case msgpcode.IsBin(code):
		b, err := u.in.DecodeBytes()
		return base64.StdEncoding.EncodeToString(b), err
	case msgpcode.IsExt(code):
		t, err := u.in.DecodeTime()
		if err != nil {
			return "", errors.New("a msgpack extension other than a time")
		}
		return t.UTC().Format(time.RFC3339Nano), nil
	}
	size, err := u.in.DecodeBytesLen()
	if err != nil {
		return "", err
	}
	// The decoder buffers nothing, as the reader can give single bytes.
	s := u.packed[len(u.packed)-u.doc.Len():][:size]
	if !utf8.ValidString(s) {
		return "", errors.New("a string that is not UTF-8")
	}
	_, err = u.doc.Seek(int64(size), io.SeekCurrent)
	return s, err
}

func (u *unpacker) appendScalar(dst []byte, code byte) ([]byte, error) {
	switch code {
	case msgpcode.Nil:
		return append(dst, "null"...), u.in.DecodeNil()
	case msgpcode.True, msgpcode.False:
		b, err := u.in.DecodeBool()
		return strconv.AppendBool(dst, b), err
	case msgpcode.Float:
		f, err := u.in.DecodeFloat32()
		return appendFloat(dst, float64(f), 32), err
	case msgpcode.Double:
		f, err := u.in.DecodeFloat64()
		return appendFloat(dst, f, 64), err
	case msgpcode.Uint64:
		n, err := u.in.DecodeUint64()
		return strconv.AppendUint(dst, n, 10), err
	}
	n, err := u.in.DecodeInt64()
	return strconv.AppendInt(dst, n, 10), err
}
