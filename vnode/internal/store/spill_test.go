package store

import (
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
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
