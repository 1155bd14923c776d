package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onehop-go/onehop/ring"
)

// contents names the batch that wrote each row and note.
type contents struct{ rows, notes map[string]uint64 }

// mixedBatch makes batch n of a history of puts, deletes, spans and notes, and
// applies it to c. The batch may be nil.
func (c contents) mixedBatch(b Batch, n uint64) {
	const keys = 200
	if b == nil {
		b = newMemory()
	}
	r := rand.New(rand.NewPCG(n, 0))
	for range 1 + r.IntN(12) {
		at := r.Uint64N(keys)
		key, note := rowKey(0, at<<55, ""), fmt.Sprint(at%8)
		switch choice := r.IntN(100); {
		case choice < 60:
			b.Put(key, Row{Version: ring.Version{Seq: n}, Value: make([]byte, r.IntN(800))})
			c.rows[string(key)] = n
		case choice < 78:
			b.Delete(key)
			delete(c.rows, string(key))
		case choice < 80:
			end := rowKey(0, (at+10)<<55, "")
			b.DeleteSpan(key, end)
			maps.DeleteFunc(c.rows, func(k string, _ uint64) bool { return string(key) <= k && k < string(end) })
		case choice < 90:
			b.SetNote([]byte(note), fmt.Append(nil, n))
			c.notes[note] = n
		default:
			b.DeleteNote([]byte(note))
			delete(c.notes, note)
		}
	}
	b.SetNote(historyNote, fmt.Append(nil, n))
	c.notes[string(historyNote)] = n
}

// checkMixedHistory wants the store to hold exactly the batches up to some
// number, no lower than synced, and returns that number.
func checkMixedHistory(t *testing.T, s Store, synced uint64) (want contents, last uint64) {
	t.Helper()
	got := contents{map[string]uint64{}, map[string]uint64{}}
	check(t, s.Notes(nil, func(key, value []byte) (err error) {
		got.notes[string(key)], err = strconv.ParseUint(string(value), 10, 64)
		return err
	}))
	check(t, s.Scan(nil, nil, func(key []byte, row Row) bool {
		got.rows[string(key)] = row.Version.Seq
		return true
	}))
	want, last = contents{map[string]uint64{}, map[string]uint64{}}, got.notes[string(historyNote)]
	for n := range last {
		want.mixedBatch(nil, n+1)
	}
	if last < synced || !maps.Equal(got.rows, want.rows) || !maps.Equal(got.notes, want.notes) {
		t.Fatalf("batch %d was synced, and the store ends at %d with\n%v\nwant\n%v", synced, last, got, want)
	}
	return want, last
}

// A powerCut is a disk as it was left, and the last batch that it must have.
type powerCut struct {
	fs     *vfs.MemFS
	synced uint64
}

// liveAfter recovers from a power cut and writes some batches. It returns what
// cuts before one in so many disk operations would have left.
func liveAfter(t *testing.T, cut powerCut, r *rand.Rand, batches uint64, oneIn int) (cuts []powerCut) {
	var synced atomic.Uint64
	var mu sync.Mutex
	synced.Store(cut.synced)
	s, err := open(errorfs.Wrap(cut.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && r.IntN(oneIn) == 0 {
			before := synced.Load()
			cuts = append(cuts, powerCut{cut.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * r.IntN(3), RNG: r}), before})
		}
		return nil
	})), historyDir, nil, smallMemTable)
	check(t, err)
	defer func() { check(t, s.Close()) }()
	c, last := checkMixedHistory(t, s, cut.synced)
	synced.Store(last)
	for n := last + 1; n <= last+batches; n++ {
		b := s.Batch()
		c.mixedBatch(b, n)
		if check(t, b.Commit()); n%29 == 0 {
			check(t, s.Sync())
			synced.Store(n)
		}
	}
	checkMixedHistory(t, s, last+batches)
	return cuts
}

func TestPowerCutsInSpillsAndRecoveriesKeepWholeBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(1, 2))
		for _, first := range liveAfter(t, powerCut{fs: vfs.NewCrashableMem()}, r, 200, 1+*faultStride/4) {
			for _, second := range liveAfter(t, first, r, 0, 4**faultStride) {
				checkMixedHistory(t, mustOpen(t, second.fs, historyDir), second.synced)
			}
		}
	})
}

func TestReadsNeverGoBackAmidEvictions(t *testing.T) {
	const keys, rounds, readers = 100, 60, 3
	s, err := open(vfs.NewMem(), "data", nil, smallMemTable)
	check(t, err)
	defer s.Close()
	// Even rounds write a row and odd ones delete it, so a stale read shows either way.
	var begun, ended [keys]atomic.Uint64
	checkRead := func(i, before uint64, row Row, found bool) {
		after := begun[i].Load()
		if found && (row.Version.Seq < before || row.Version.Seq > after) || !found && before == after && before%2 == 0 && before > 0 {
			t.Errorf("row %d: found %v from round %d, between rounds %d and %d", i, found, row.Version.Seq, before, after)
		}
	}
	var done atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	defer done.Store(true)
	for reader := range readers {
		wg.Go(func() {
			for !done.Load() {
				i := rand.Uint64N(keys)
				key, before := rowKey(0, i<<56, ""), ended[i].Load()
				var row Row
				var found bool
				var err error
				if reader == 0 {
					err = s.Scan(key, append(slices.Clip(key), 0), func(_ []byte, r Row) bool { row.Version, found = r.Version, true; return true })
				} else {
					row, found, err = s.Get(key, nil)
				}
				if checkRead(i, before, row, found); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for round := uint64(1); round <= rounds; round++ {
		for i := range uint64(keys) {
			b, key := s.Batch(), rowKey(0, i<<56, "")
			switch begun[i].Store(round); {
			case round%2 == 0:
				b.Put(key, Row{Version: ring.Version{Seq: round}, Value: make([]byte, 600)})
			case i%10 == 0:
				b.DeleteSpan(key, append(slices.Clip(key), 0))
			default:
				b.Delete(key)
			}
			check(t, b.Commit())
			ended[i].Store(round)
		}
	}
}

func TestManifestIsDurableBeforeItsMarker(t *testing.T) {
	mem, markers := vfs.NewCrashableMem(), 0
	fs := errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if _, number, ok := strings.Cut(op.Path, ".MANIFEST-"); ok && op.Kind == errorfs.OpCreate {
			markers++
			if _, err := mem.CrashClone(vfs.CrashCloneCfg{}).Stat("data/pebble/MANIFEST-" + number); err != nil {
				t.Errorf("a power cut could leave %s alone: %v", op.Path, err)
			}
		}
		return nil
	}))
	for range 2 {
		s := mustOpen(t, fs, "data")
		check(t, errors.Join(put(s, []byte("key"), Row{}), s.Close()))
	}
	if markers != 2 {
		t.Errorf("%d markers in two lives", markers)
	}
}
