package store

import (
	"errors"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestMissingLogIsRefused(t *testing.T) {
	t.Run("after one life", func(t *testing.T) { missLog(t, 1) })
	t.Run("after two", func(t *testing.T) { missLog(t, 2) })
}

func missLog(t *testing.T, lives uint64) {
	fs := vfs.NewMem()
	var log string
	for life := range lives {
		s := mustOpen(t, fs, "data")
		_, err := writeHistory(s, 7*life+1, 7*life+7)
		check(t, errors.Join(err, s.Close()))
		log = s.(*disk).log.path(s.(*disk).log.number)
	}
	check(t, fs.Rename(log, "elsewhere"))
	check(t, syncAndClose(fs.Create(log+".gz", vfs.WriteCategoryUnspecified))) // as a rotator of text logs would leave
	if s, err := Open(fs, "data", nil); err == nil {
		t.Errorf("it opened, and ends at batch %d of %d", checkHistory(t, s, 0), 7*lives)
		check(t, s.Close())
	} else if !strings.Contains(err.Error(), logPrefix) {
		t.Errorf("the error does not say what is missing: %v", err)
	}
	check(t, fs.Rename("elsewhere", log))
	checkHistory(t, mustOpen(t, fs, "data"), 7*lives)
}
