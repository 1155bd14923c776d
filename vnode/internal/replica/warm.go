package replica

import (
	"unsafe"

	"github.com/onehop-go/onehop/vnode/internal/store"
)

// Fewer keys than this gain nothing from being warmed together.
const minWarm = 4

// warm fetches the rows under some keys, and the state of their ranges, into the
// processor's cache. Each step is taken for all of them at once, so that their
// waits overlap. The caller holds s.mu.
func (s *Set) warm(keys [][]byte, writing bool) {
	var room [store.MaxWarm]*replica
	held := room[:0]
	for _, key := range keys {
		if r := s.at(key); r != nil {
			held = append(held, r)
		}
	}
	touch(held, writing)
	s.Store.Warm(keys)
}

// touch reads without the ranges' locks, and nobody looks at the sum. It follows
// only a slice's pointer, which is read in one piece.
//
//go:norace
//go:noinline
func touch(replicas []*replica, writing bool) (sum uint64) {
	for _, r := range replicas {
		sum += uint64(r.leader) + uint64(r.size.written) + r.Term
	}
	for _, r := range replicas {
		if p := r.primary; p != nil {
			sum += p.committed + uint64(p.traffic.requests)
		}
		if writing {
			sum += firstByte(r.marks)
		}
	}
	for _, r := range replicas {
		if p := r.primary; p != nil {
			if sum += firstByte(p.followers); writing {
				sum += firstByte(p.pending)
			}
		}
	}
	return sum
}

//go:norace
func firstByte[T mark | follower | pending](s []T) uint64 {
	if first := unsafe.SliceData(s); first != nil {
		return uint64(*(*byte)(unsafe.Pointer(first)))
	}
	return 0
}
