package store

import (
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/transport/wait"
)

const (
	tableCourtesy = 4

	compacting vfs.DiskWriteCategory = "pebble-compaction"
)

// logFirstFS syncs the log before Pebble writes a table. Rows reach Pebble in key
// order, so a table may hold half of a batch, and the log must have the rest.
type logFirstFS struct {
	vfs.FS
	log     *changeLog
	closing *atomic.Bool
}

func (fs logFirstFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	table := strings.HasSuffix(name, ".sst")
	if table {
		fs.log.sync()
	}
	// Pebble names a new manifest in a marker before either is durable in its
	// folder. A power cut that kept only the marker would leave nothing to open.
	if strings.HasPrefix(fs.PathBase(name), "marker.manifest.") {
		_ = syncAndClose(fs.OpenDir(fs.PathDir(name))) // a failure stops the store
	}
	f, err := fs.FS.Create(name, category)
	if err == nil && table {
		f = &tableFile{File: f, closing: fs.closing, compacted: category == compacting}
	}
	return f, err
}

// tableFile has flushes and compactions give way to requests, block by block.
type tableFile struct {
	vfs.File
	courtesy  wait.Courtesy
	closing   *atomic.Bool
	compacted bool
}

func (f *tableFile) Write(p []byte) (int, error) {
	if f.compacted && f.closing.Load() { // Pebble would finish the compaction first, however long
		return 0, pebble.ErrCancelledCompaction
	}
	f.courtesy.GiveWay(tableCourtesy)
	runtime.Gosched()
	return f.File.Write(p)
}

func (fs logFirstFS) Unwrap() vfs.FS { return fs.FS }
