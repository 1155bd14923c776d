package store

import (
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/transport/wait"
)

// Pebble takes memory as it needs it, so a small store costs far less than these.
const (
	recentSize   = 128 << 20 // of rows in memory, and of the log that a restart reads
	cacheSize    = 192 << 20 // memtables count against it
	memTableSize = 32 << 20
	maxMemTables = 4 // then writers wait for a flush

	bloomBitsPerKey = 10 // one false positive in a hundred

	// Space under a deleted span is freed only after a flush, which on a quiet
	// node would never come.
	flushAfterDeleteSpan = 10 * time.Second
	// So is that of deleted rows, which barely fill the log however large they were.
	spillAfterDelete = 5 * time.Minute
	garbagePart      = 4 // of the tables' bytes, at which they are compacted unasked

	tableCourtesy = 4

	maxLevel0Depth = 20 // files that one read may have to try; then writers wait for compaction
	backlogPoll    = 2 * time.Millisecond
)

func (d *disk) options(log *slog.Logger) *pebble.Options {
	opts := &pebble.Options{
		FS:                          logFirstFS{d.fs, &d.log},
		DisableWAL:                  true,
		Logger:                      pebbleLogger{log},
		FormatMajorVersion:          pebble.FormatTableFormatV6, // named, so that an upgrade of Pebble changes no file
		CacheSize:                   cacheSize,
		MemTableSize:                uint64(min(memTableSize, d.limit)),
		MemTableStopWritesThreshold: maxMemTables,
		FlushDelayDeleteRange:       flushAfterDeleteSpan,
		L0StopWritesThreshold:       math.MaxInt32, // awaitCompaction does this job
		CompactionConcurrencyRange:  func() (int, int) { return 1, max(1, runtime.GOMAXPROCS(0)/2) },
		EventListener: &pebble.EventListener{
			FlushEnd:        func(pebble.FlushInfo) { d.flushed.Store(true) },
			BackgroundError: d.fs.fail,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { d.fs.fail(info.Details) },
		},
	}
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(bloomBitsPerKey) // deeper levels inherit it
	return opts
}

// logFirstFS syncs the log before Pebble writes a table. Rows reach Pebble in key
// order, so a table may hold half of a batch, and the log must have the rest.
type logFirstFS struct {
	vfs.FS
	log *changeLog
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
		f = &tableFile{File: f}
	}
	return f, err
}

// tableFile has flushes and compactions give way to requests, block by block.
type tableFile struct {
	vfs.File
	courtesy wait.Courtesy
}

func (f *tableFile) Write(p []byte) (int, error) {
	f.courtesy.GiveWay(tableCourtesy)
	runtime.Gosched()
	return f.File.Write(p)
}

func (fs logFirstFS) Unwrap() vfs.FS { return fs.FS }

// reclaimLoop frees the space of deleted rows, which Pebble leaves until more
// writes come. The caller has entered for it.
func (d *disk) reclaimLoop() {
	defer d.leave()
	for wait.For(d.running, spillAfterDelete) {
		if m := d.db.Metrics(); garbagePart*int64(m.Table.Garbage.PointDeletionsBytesEstimate) > m.Total().TablesSize {
			lower, upper := rowBounds(nil, nil)
			if err := d.db.Compact(d.running, lower, upper, true); d.stopped() == nil {
				_ = d.verdict(err)
			}
		}
	}
}

// awaitCompaction holds a writer back while level 0 is too deep. Pebble can do
// so itself, but would never let go of the writer once compactions fail.
func (d *disk) awaitCompaction() error {
	for d.flushed.Load() {
		if d.db.Metrics().Levels[0].Sublevels < maxLevel0Depth {
			d.flushed.Store(false)
			break
		}
		if !wait.For(d.running, backlogPoll) {
			return d.stopped()
		}
	}
	return nil
}

type pebbleLogger struct{ log *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.log.Debug("pebble", "says", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.log.Warn("pebble", "says", fmt.Sprintf(format, args...))
}

// Fatalf must not return. With disk failures hidden from Pebble, it is left
// only for Pebble's own broken invariants.
func (pebbleLogger) Fatalf(format string, args ...any) {
	panic("pebble: " + fmt.Sprintf(format, args...))
}
