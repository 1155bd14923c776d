package store

import (
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/onehop-go/onehop/ring"
)

func TestMemoryReadsAndOverwritesAllocateNothing(t *testing.T) {
	s, key := NewMemory(), rowKey(0, 7, "key")
	value, buf := make([]byte, 110), make([]byte, 110)
	check(t, put(s, key, Row{Value: value}))
	n := 0
	allocs := testing.AllocsPerRun(100, func() {
		n++
		check(t, put(s, key, Row{Value: value[:90+n%20], Version: ring.Version{Seq: uint64(n)}}))
		if row, _, _ := s.Get(key, buf); len(row.Value) != 90+n%20 {
			t.Fatalf("read %d bytes back", len(row.Value))
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations a round", allocs)
	}
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMemoryIsGivenBack(t *testing.T) {
	const rows = 10_000
	for name, shrink := range map[string]func(b Batch, key []byte){
		"by deletes":        func(b Batch, key []byte) { b.Delete(key) },
		"by spans":          func(b Batch, key []byte) { b.DeleteSpan(key[:3], nil) },
		"by smaller values": func(b Batch, key []byte) { b.Put(key, Row{}) },
	} {
		everyKey := func(do func(key []byte)) {
			r := rand.New(rand.NewPCG(3, 4))
			for range rows {
				do(rowKey(0, r.Uint64()>>6, ""))
			}
		}
		s, value := NewMemory(), make([]byte, 400)
		before := liveHeap()
		everyKey(func(key []byte) { check(t, put(s, key, Row{Value: value})) })
		everyKey(func(key []byte) { shrink(s.Batch(), key) })
		const ringSize, emptyRowSize = 32 << 10, 64
		allowed := ringSize
		check(t, s.Scan(nil, nil, func([]byte, Row) bool { allowed += emptyRowSize; return true }))
		if held := liveHeap() - before; held > allowed {
			t.Errorf("%s: %d bytes are still held, want at most %d", name, held, allowed)
		}
		runtime.KeepAlive(s)
	}
}
