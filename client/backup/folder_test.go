package backup

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
)

// A disk notes how much had been written at each sync, and may fail the first.
type disk struct {
	written int
	synced  []int
	failure error
}

func (d *disk) Write(p []byte) (int, error) {
	d.written += len(p)
	return len(p), nil
}

func (d *disk) Sync() error {
	if d.synced = append(d.synced, d.written); len(d.synced) == 1 {
		return d.failure
	}
	return nil
}

func TestAFileIsSyncedAsItGrowsAndEverySyncCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fill := func(w io.Writer) error {
			for _, size := range []int{syncBytes, syncBytes, 1} {
				sure(w.Write(make([]byte, size)))
				synctest.Wait()
			}
			return nil
		}
		sound := new(disk)
		if err := fillDurably(sound, fill); err != nil || len(sound.synced) != 3 || sound.synced[2] != sound.written {
			t.Errorf("got %v, with syncs at %v of %d bytes", err, sound.synced, sound.written)
		}
		failing := &disk{failure: errors.New("bad sector")}
		if err := fillDurably(failing, fill); !errors.Is(err, failing.failure) {
			t.Errorf("got %v, want the first sync's failure", err)
		}
	})
}
