package proxy

import (
	"slices"
	"sync"
)

// A connection keeps a buffer of up to this size for itself.
const maxIdleBuffer = 256 << 10

// largeBuffers are shared by all connections, and freed once none needs them.
var largeBuffers sync.Pool

// grow makes room for n more bytes.
func grow(buf []byte, n int) []byte {
	if size := len(buf) + n; size > max(cap(buf), maxIdleBuffer) {
		if large, ok := largeBuffers.Get().(*[]byte); ok && cap(*large) >= size {
			return append((*large)[:0], buf...)
		}
	}
	return slices.Grow(buf, n)
}

// emptied returns a buffer that nothing points into for reuse, or nil if it is a large one.
func emptied(buf []byte) []byte {
	if cap(buf) <= maxIdleBuffer {
		return buf[:0]
	}
	largeBuffers.Put(new(buf))
	return nil
}
