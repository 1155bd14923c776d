package store

import (
	"crypto/rand"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestRowsThatComeAndGoLeaveNothingInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 256 << 10
		s, err := open(vfs.NewMem(), "data", nil, limit)
		check(t, err)
		defer s.Close()
		for n := range uint64(5000) {
			b, key := s.Batch(), rowKey(0, n<<50, "")
			b.Put(key, Row{Value: make([]byte, 500)})
			b.Delete(key)
			check(t, b.Commit())
			synctest.Wait()
		}
		if held := s.(*disk).recent.Resident(); held > limit/4 {
			t.Errorf("a store without rows holds %d bytes of them", held)
		}
	})
}

func TestQuietStoreFreesTheDiskOfDeletedRows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rows, size = 300, 32 << 10
		s, err := open(vfs.NewMem(), "data", nil, 1<<20)
		check(t, err)
		defer s.Close()
		db, value := s.(*disk).db, make([]byte, size)
		for n := range uint64(rows) {
			_, _ = rand.Read(value) // it never fails
			check(t, put(s, rowKey(0, n, ""), Row{Value: value}))
		}
		synctest.Wait()
		check(t, db.Compact(t.Context(), []byte{rowSpace}, []byte{rowSpace + 1}, false))
		for n := range uint64(rows) {
			b := s.Batch()
			b.Delete(rowKey(0, n, ""))
			check(t, b.Commit())
		}
		time.Sleep(time.Hour)
		if used := db.Metrics().DiskSpaceUsage(); used > rows*size/10 {
			t.Errorf("the tables of a store without rows take %d bytes", used)
		}
	})
}

func TestCloseDoesNotWaitForACompactionToFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rows, limit, perRead = 1500, 1 << 20, time.Second
		var slow atomic.Bool
		files := vfs.NewMem()
		s, err := open(errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileReadAt && slow.Load() {
				time.Sleep(perRead)
			}
			return nil
		})), "data", nil, limit)
		check(t, err)
		db, value := s.(*disk).db, make([]byte, 4<<10)
		for n := range uint64(rows) {
			_, _ = rand.Read(value) // it never fails
			check(t, put(s, rowKey(0, n*0x9e3779b97f4a7c15, ""), Row{Value: value}))
			synctest.Wait()
		}
		slow.Store(true)
		go db.Compact(t.Context(), []byte{rowSpace}, []byte{rowSpace + 1}, false) //nolint:errcheck // Close ends it
		synctest.Wait()
		if db.Metrics().Compact.NumInProgress == 0 {
			t.Fatal("no compaction is under way")
		}
		began := time.Now()
		check(t, s.Close())
		if reads := time.Since(began) / perRead; reads > rows/4 { // a row is a block, and opening the tables takes some
			t.Errorf("Close waited for %d reads", reads)
		}

		s, err = open(files, "data", nil, limit)
		check(t, err)
		defer s.Close()
		found := 0
		check(t, s.Scan(nil, nil, func([]byte, Row) bool { found++; return true }))
		if found != rows {
			t.Errorf("%d of %d rows are left", found, rows)
		}
	})
}
