// Package codec reads and writes msgpack for the wire and the disk. Hot
// messages use the library's primitive calls through [Writer] and [Reader];
// the rest use its reflection, behind [Check].
package codec

import (
	"errors"
	"fmt"
	"sync"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// ErrTooDeep means that arrays and maps are nested past the limit.
var ErrTooDeep = errors.New("nested too deeply")

var readers = sync.Pool{New: func() any { return new(Reader) }}

// Check reports whether data is exactly one well-formed value, nested at most
// maxDepth deep, whose lengths all lie within data. The library's general
// decoder trusts lengths and recurses freely, so it gets only checked input.
func Check(data []byte, maxDepth int) error {
	_, err := count(data, maxDepth)
	return err
}

// count checks data, and returns how many values it holds at all depths.
func count(data []byte, maxDepth int) (int, error) {
	r := readers.Get().(*Reader)
	defer readers.Put(r)
	defer r.Reset(nil)
	r.Reset(data)
	values := r.skip(maxDepth)
	err := r.End()
	if errors.Is(err, ErrTooDeep) {
		err = fmt.Errorf("%w: the limit is %d levels", err, maxDepth)
	}
	return values, err
}

func (r *Reader) skip(depth int) (values int) {
	code, err := r.dec.PeekCode()
	r.Fail(err)
	inner := 0
	switch {
	case r.err != nil:
	case msgpcode.IsString(code), msgpcode.IsBin(code):
		r.Bytes()
	case msgpcode.IsExt(code):
		_, n, err := r.dec.DecodeExtHeader()
		r.Fail(err)
		r.take(n)
	case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
		inner = r.Len()
		depth--
	case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
		n, err := r.dec.DecodeMapLen()
		r.Fail(err)
		inner = 2 * r.bounded(n)
		depth--
	default:
		r.Fail(r.dec.Skip())
	}
	if depth < 0 {
		r.Fail(ErrTooDeep)
	}
	for ; inner > 0 && r.err == nil; inner-- {
		values += r.skip(depth)
	}
	return values + 1
}
