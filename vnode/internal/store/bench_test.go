package store

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/ring"
)

const benchRows = 1_000_000

// A benchWorker makes the keys of a table of benchRows rows, without a list of
// them that would compete for the cache.
type benchWorker struct {
	key, value []byte
	hashMask   uint64
}

func newBenchWorker(hashMask uint64) *benchWorker {
	return &benchWorker{rowKey(0, 0, "\x00\x10order:0123456789"), make([]byte, 100), hashMask}
}

func (w *benchWorker) choose(n uint64) []byte {
	hash := rand.NewPCG(n, n).Uint64()
	binary.BigEndian.PutUint64(w.key[ringIDSize:], hash&w.hashMask)
	binary.BigEndian.PutUint64(w.key[len(w.key)-8:], hash)
	return w.key
}

func (w *benchWorker) put(b *testing.B, s Store, n uint64) {
	if err := put(s, w.choose(n), Row{Value: w.value, Version: ring.Version{Term: 1, Seq: 1<<20 + n}}); err != nil {
		b.Error(err)
	}
}

func benchmarkEngine(b *testing.B, s Store, hashMask uint64) {
	before, w := liveHeap(), newBenchWorker(hashMask)
	for n := range uint64(benchRows) {
		w.put(b, s, n)
	}
	bytesPerRow := float64(liveHeap()-before) / benchRows
	run := func(name string, op func(*testing.B, *benchWorker)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for w := newBenchWorker(hashMask); pb.Next(); {
					op(b, w)
				}
			})
			if !s.Durable() {
				b.ReportMetric(bytesPerRow, "B/row")
			}
		})
	}
	run("get", func(b *testing.B, w *benchWorker) {
		if _, found, err := s.Get(w.choose(rand.Uint64N(benchRows)), w.value); !found {
			b.Error("row is missing: ", err)
		}
	})
	run("put", func(b *testing.B, w *benchWorker) { w.put(b, s, rand.Uint64N(benchRows)) })
	run("scan of 10", func(b *testing.B, w *benchWorker) {
		n := 0
		if err := s.Scan(w.choose(rand.Uint64N(benchRows)), nil, func([]byte, Row) bool { n++; return n < 10 }); n == 0 {
			b.Error("row is missing: ", err)
		}
	})
	if s.Durable() {
		b.Run("synced put by 64", func(b *testing.B) {
			b.SetParallelism(max(1, 64/runtime.GOMAXPROCS(0)))
			b.RunParallel(func(pb *testing.PB) {
				for w := newBenchWorker(hashMask); pb.Next(); {
					w.put(b, s, rand.Uint64N(benchRows))
					if err := s.Sync(); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}

func BenchmarkMemory(b *testing.B) {
	b.Run("uniform", func(b *testing.B) { benchmarkEngine(b, NewMemory(), 1<<64-1) })
	b.Run("thin slices", func(b *testing.B) { benchmarkEngine(b, NewMemory(), 0xff00ffffffffffff) })
	b.Run("one hash", func(b *testing.B) { benchmarkEngine(b, NewMemory(), 0) })
}

func BenchmarkMemoryGrowth(b *testing.B) {
	s, w := NewMemory(), newBenchWorker(1<<64-1)
	b.ReportAllocs()
	for n := uint64(0); b.Loop(); n++ {
		w.put(b, s, n)
	}
}

func BenchmarkDisk(b *testing.B) {
	benchmarkEngine(b, mustOpen(b, vfs.Default, b.TempDir()), 1<<64-1)
}

func BenchmarkOpenOnMemoryFS(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		s, err := Open(vfs.NewMem(), "data", nil)
		check(b, err)
		check(b, s.Close())
	}
}
