package store

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onehop-go/onehop/ring"
)

var faultStride = flag.Int("fault-stride", 11, "fail every Nth disk operation in turn; 1 tries them all")

const (
	historyDir  = "var/node-a"
	historyKeys = 40
)

var historyNote = []byte("last")

func historyRow(n uint64) (key []byte, row Row) {
	return rowKey(0, n%historyKeys, ""), Row{Version: ring.Version{Seq: n}, Value: bytes.Repeat([]byte{byte(n)}, 2000)}
}

// writeHistory commits batches first to last, each a row and a note with its
// number, and returns the last that a Sync confirmed.
func writeHistory(s Store, first, last uint64) (synced uint64, err error) {
	for n := first; n <= last; n++ {
		b := s.Batch()
		b.Put(historyRow(n))
		b.SetNote(historyNote, fmt.Append(nil, n))
		if err := b.Commit(); err != nil {
			return synced, err
		}
		if n%7 == 0 {
			if err := s.Sync(); err != nil {
				return synced, err
			}
			synced = n
		}
	}
	return synced, nil
}

// checkHistory wants the store to hold exactly the batches up to some number,
// no lower than synced, and returns that number.
func checkHistory(t *testing.T, s Store, synced uint64) (last uint64) {
	t.Helper()
	check(t, s.Notes(historyNote, func(_, value []byte) error {
		_, err := fmt.Sscan(string(value), &last)
		return err
	}))
	if last < synced {
		t.Fatalf("batch %d was synced, but the store ends at %d", synced, last)
	}
	var rows uint64
	check(t, s.Scan(nil, nil, func(key []byte, row Row) bool {
		n := row.Version.Seq
		if wantKey, want := historyRow(n); n > last || n+historyKeys <= last || !bytes.Equal(key, wantKey) || !sameRow(row, want) {
			t.Errorf("row %x is from batch %d, and the store ends at %d", key, n, last)
		}
		rows++
		return true
	}))
	if rows != min(last, historyKeys) {
		t.Fatalf("%d rows after batch %d", rows, last)
	}
	return last
}

// checkRecovery reopens a mended disk, with and without a power cut first.
// Then it cuts the power again, which must take nothing that was visible.
func checkRecovery(t *testing.T, fs *vfs.MemFS, synced uint64) {
	t.Helper()
	checkHistory(t, mustOpen(t, fs.CrashClone(vfs.CrashCloneCfg{}), historyDir), synced)
	visible := checkHistory(t, mustOpen(t, fs, historyDir), synced)
	synctest.Wait()
	checkHistory(t, mustOpen(t, fs.CrashClone(vfs.CrashCloneCfg{}), historyDir), visible)
}

// runUntilFault lives two lives of a store, so that faults meet creation,
// writing, closing and recovery.
func runUntilFault(t *testing.T, fs vfs.FS) (synced uint64, err error) {
	const batches = 75
	for life := range uint64(2) {
		s, err := open(fs, historyDir, nil, smallMemTable)
		if err != nil {
			return synced, err
		}
		confirmed, err := writeHistory(s, life*batches+1, (life+1)*batches)
		synced = max(synced, confirmed)
		if err != nil {
			_, _, getErr := s.Get(nil, nil)
			for _, later := range []error{put(s, nil, Row{}), s.Sync(), getErr, s.Close()} {
				if !errors.Is(later, err) {
					t.Errorf("after %q a call returned %v", err, later)
				}
			}
		}
		if err := errors.Join(err, s.Close()); err != nil {
			return synced, err
		}
	}
	return synced, nil
}

func TestEveryDiskOperationMayFail(t *testing.T) {
	for name, fails := range map[string]func(op errorfs.Op, sinceFault int) bool{
		"once":      func(_ errorfs.Op, since int) bool { return since == 0 },
		"disk full": func(op errorfs.Op, since int) bool { return since >= 0 && op.Kind.ReadOrWrite() == errorfs.OpIsWrite },
	} {
		reached := true
		for at := 1; reached && !t.Failed(); at += *faultStride {
			t.Run(fmt.Sprint(name, " at ", at), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var ops atomic.Int64
					mem := vfs.NewCrashableMem()
					synced, err := runUntilFault(t, errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
						if fails(op, int(ops.Add(1))-at) {
							return syscall.ENOSPC
						}
						return nil
					})))
					if err != nil && !errors.Is(err, syscall.ENOSPC) {
						t.Errorf("the error hides its cause: %v", err)
					}
					reached = int(ops.Load()) >= at
					checkRecovery(t, mem, synced)
				})
			})
		}
	}
}

func TestFailedSyncOfEachKindOfFileStopsTheStore(t *testing.T) {
	for _, kind := range []string{".log", ".sst", "MANIFEST"} {
		synctest.Test(t, func(t *testing.T) {
			var broken atomic.Bool
			mem := vfs.NewCrashableMem()
			s, err := open(errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
				isSync := op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
				if broken.Load() && isSync && strings.Contains(op.Path, kind) {
					return syscall.EIO
				}
				return nil
			})), historyDir, nil, smallMemTable)
			check(t, err)
			_, err = writeHistory(s, 1, 7)
			check(t, err)
			broken.Store(true)
			synced, err := writeHistory(s, 8, 10_000)
			if !errors.Is(err, syscall.EIO) || !errors.Is(s.Close(), syscall.EIO) {
				t.Errorf("%s: got %v, want EIO from writes and from Close", kind, err)
			}
			checkRecovery(t, mem, max(synced, 7))
		})
	}
}

func TestWriterWaitingForCompactionIsReleasedByFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Compactions read tables and flushes do not, so only compactions hang.
		broken := make(chan struct{})
		s, err := open(errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileReadAt && strings.HasSuffix(op.Path, ".sst") {
				<-broken
				return syscall.EIO
			}
			return nil
		})), historyDir, nil, smallMemTable)
		check(t, err)
		time.AfterFunc(time.Minute, func() { close(broken) })
		if _, err := writeHistory(s, 1, 10_000); !errors.Is(err, syscall.EIO) || !errors.Is(s.Close(), syscall.EIO) {
			t.Errorf("got %v, want the writer held back until the disk failed", err)
		}
	})
}

func TestPowerCutKeepsAPrefixOfCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(5, 6))
		fs := vfs.NewCrashableMem()
		var synced uint64
		for range 20 {
			s, err := open(fs, historyDir, nil, smallMemTable)
			check(t, err)
			last := checkHistory(t, s, synced)
			confirmed, err := writeHistory(s, last+1, last+r.Uint64N(60))
			check(t, err)
			synced = max(last, confirmed)
			fs = fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * r.IntN(3), RNG: r})
			check(t, s.Close())
		}
	})
}

func TestConcurrentSyncsShareTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const writers = 50
		var syncs atomic.Int64
		s := mustOpen(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileSyncData && strings.HasSuffix(op.Path, ".log") {
				syncs.Add(1)
				time.Sleep(time.Millisecond)
			}
			return nil
		})), "data")
		var wg sync.WaitGroup
		for n := range uint64(writers) {
			wg.Go(func() {
				if err := errors.Join(put(s, rowKey(0, n, ""), Row{}), s.Sync()); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if n := syncs.Load(); n < 1 || n > 2 {
			t.Errorf("%d writers took %d syncs, want 1 or 2", writers, n)
		}
	})
}

func TestDamagedLogIsRefusedUnlessOnlyItsEndIsTorn(t *testing.T) {
	for name, tc := range map[string]struct {
		damaged uint64 // the batch whose row is hit
		closed  bool   // or the power failed
		opens   bool
	}{"synced changes": {3, false, false}, "the last group": {69, false, true}, "the last group before Close": {69, true, false}} {
		fs := vfs.NewCrashableMem()
		s := mustOpen(t, fs, "data")
		_, err := writeHistory(s, 1, 70)
		if check(t, err); tc.closed {
			check(t, s.Close())
		}
		fs = fs.CrashClone(vfs.CrashCloneCfg{})
		content, err := fs.UnsafeGetFileDataBuffer(s.(*disk).log.path(1))
		check(t, err)
		_, row := historyRow(tc.damaged)
		content[bytes.Index(content, row.Value)] ^= 0xff
		if s, err = Open(fs, "data", nil); (err == nil) != tc.opens {
			t.Errorf("%s: %v", name, err)
		}
		if err == nil {
			checkHistory(t, s, 63)
			check(t, s.Close())
		}
	}
}

func FuzzLogReplay(f *testing.F) {
	f.Add([]byte("\x01\x02rk\x03\x00\x01\x02\x0f\x01r\x01s\x00\x02nk"))
	f.Fuzz(func(t *testing.T, data []byte) {
		d := mustOpen(t, vfs.NewMem(), "data").(*disk)
		_ = replayFile(data, true, func([]byte) error { return nil }) // an error is a fair answer, and a panic is not
		_ = d.apply(data)
	})
}

func TestLogAndRecentRowsLevelOff(t *testing.T) {
	fs := vfs.NewMem()
	s, err := open(fs, "data", nil, smallMemTable)
	check(t, err)
	defer s.Close()
	_, err = writeHistory(s, 1, 2000)
	check(t, err)
	names, err := fs.List("data")
	check(t, err)
	d := s.(*disk)
	if logs := strings.Count(strings.Join(names, " "), logPrefix); logs > 2 || d.log.size.Load() > 2*smallMemTable || d.recent.Resident() > 2*smallMemTable {
		t.Errorf("%d logs, %d bytes in the newest, and %d in memory", logs, d.log.size.Load(), d.recent.Resident())
	}
	checkHistory(t, s, 2000)
}

func TestDamagedTableStopsTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		for range 2 { // reopening moves the rows from the log to a table
			s := mustOpen(t, fs, "data")
			check(t, put(s, []byte("key"), Row{}))
			check(t, s.Close())
		}
		names, err := fs.List("data/" + pebbleName)
		check(t, err)
		for _, name := range names {
			if strings.HasSuffix(name, ".sst") {
				content, err := fs.UnsafeGetFileDataBuffer(fs.PathJoin("data", pebbleName, name))
				check(t, err)
				content[0] ^= 0xff
			}
		}
		s, err := Open(fs, "data", nil)
		if err == nil { // a compaction may or may not have met the damage by now
			err = s.Scan(nil, nil, func([]byte, Row) bool { return true })
			if s.Sync() == nil || s.Close() == nil {
				t.Error("the store carried on")
			}
		}
		if err == nil || !strings.Contains(err.Error(), "checksum") {
			t.Errorf("got %v, want a checksum error", err)
		}
	})
}
