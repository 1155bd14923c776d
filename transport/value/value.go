// Package value reads the values in documents, and puts them in one order:
//
//	missing < null < false < true < numbers < text < times < bytes < arrays < objects
//
// Integers and floats are compared exactly, so 1 equals 1.0; NaN is the least
// number. Text and bytes are compared byte by byte, and arrays and objects by
// their msgpack. Sort keys, index terms and queries all use this order, through
// an encoding that sorts in the same way: see [Value.Append].
package value

import (
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Kind is the type of a value. Kinds are listed in their order.
type Kind uint8

// The kinds of value.
const (
	KindMissing Kind = iota
	KindNull
	KindBool
	KindNumber
	KindText
	KindTime
	KindBytes
	KindArray
	KindObject
	KindOther // a msgpack extension that is no time
)

// A form says how a number's bits are read.
type form uint8

const (
	unsigned form = iota
	negative      // an int64 below zero
	floating
)

// A Value is a document or a part of one, and may share its memory. The zero
// Value is a missing field.
type Value struct {
	kind  Kind
	form  form
	nanos uint32 // of a time
	bits  uint64 // a boolean, a number, or a time's seconds
	data  []byte // text or bytes; the msgpack of the kinds after them
}

// Null returns null.
func Null() Value { return Value{kind: KindNull} }

// Bool returns false or true.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBool, bits: 1}
	}
	return Value{kind: KindBool}
}

// Int returns an integer.
func Int(n int64) Value {
	if n < 0 {
		return Value{kind: KindNumber, form: negative, bits: uint64(n)}
	}
	return Uint(uint64(n))
}

// Uint returns an integer.
func Uint(n uint64) Value { return Value{kind: KindNumber, bits: n} }

// Float returns a float.
func Float(f float64) Value {
	return Value{kind: KindNumber, form: floating, bits: math.Float64bits(f)}
}

// ParseNumber returns the number that text spells in decimal, as in 7, -0.5 or 1e3.
func ParseNumber(text string) (Value, bool) {
	if strings.Trim(text, "0123456789+-.eE") != "" { // ParseFloat takes words too, such as "inf"
		return Value{}, false
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return Int(n), true
	}
	if n, err := strconv.ParseUint(strings.TrimPrefix(text, "+"), 10, 64); err == nil {
		return Uint(n), true
	}
	f, err := strconv.ParseFloat(text, 64)
	return Float(f), err == nil
}

// Text returns a string.
func Text(s string) Value { return Value{kind: KindText, data: []byte(s)} }

// Time returns an instant, without its zone.
func Time(t time.Time) Value {
	return Value{kind: KindTime, bits: uint64(t.Unix()), nanos: uint32(t.Nanosecond())}
}

// Bytes returns a binary value, which shares b.
func Bytes(b []byte) Value { return Value{kind: KindBytes, data: b} }

// Kind returns v's type.
func (v Value) Kind() Kind { return v.kind }

// Scalar reports whether v is null, a boolean, a number, text, a time or bytes.
func (v Value) Scalar() bool { return KindNull <= v.kind && v.kind <= KindBytes }

// Bool reports whether v is true.
func (v Value) Bool() bool { return v.kind == KindBool && v.bits != 0 }

// Int returns v if it is an integer, not a float, and fits.
func (v Value) Int() (int64, bool) {
	return int64(v.bits), v.kind == KindNumber && (v.form == negative || v.form == unsigned && v.bits <= math.MaxInt64)
}

// Uint returns v if it is an integer, not a float, and fits.
func (v Value) Uint() (uint64, bool) { return v.bits, v.kind == KindNumber && v.form == unsigned }

// Float returns the float nearest to v, if v is a number.
func (v Value) Float() (float64, bool) {
	switch {
	case v.kind != KindNumber:
		return 0, false
	case v.form == unsigned:
		return float64(v.bits), true
	case v.form == negative:
		return float64(int64(v.bits)), true
	}
	return math.Float64frombits(v.bits), true
}

// Time returns v in UTC, if it is a time.
func (v Value) Time() (time.Time, bool) {
	return time.Unix(int64(v.bits), int64(v.nanos)).UTC(), v.kind == KindTime
}

// Data returns the content of text or bytes, and the msgpack of an array or an
// object. It must not be changed.
func (v Value) Data() []byte { return v.data }

// AppendDecimal appends the shortest spelling of v, which must be a number. That
// is the partition key that it names, so 1.50 and 15e-1 name the same row.
func (v Value) AppendDecimal(dst []byte) []byte {
	switch v.form {
	case unsigned:
		return strconv.AppendUint(dst, v.bits, 10)
	case negative:
		return strconv.AppendInt(dst, int64(v.bits), 10)
	}
	return jsontext.AppendFloat(dst, math.Float64frombits(v.bits), 64)
}

// String returns text as it is, and any other value in a form for people.
func (v Value) String() string {
	switch v.kind {
	case KindMissing:
		return "missing"
	case KindNull:
		return "null"
	case KindBool:
		return strconv.FormatBool(v.Bool())
	case KindNumber:
		var text [32]byte
		return string(v.AppendDecimal(text[:0]))
	case KindText:
		return string(v.data)
	case KindTime:
		t, _ := v.Time()
		return t.Format(time.RFC3339Nano)
	}
	return hex.EncodeToString(v.data)
}
