package store

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// Pebble takes memory as it needs it, so a small store costs far less than these.
const (
	cacheSize    = 256 << 20 // memtables count against it
	memTableSize = 32 << 20
	maxMemTables = 4 // then writers wait for a flush

	bloomBitsPerKey = 10 // one false positive in a hundred

	// Space under a deleted span is freed only after a flush, which on a quiet
	// node would never come.
	flushAfterDeleteSpan = 10 * time.Second

	maxLevel0Depth = 20 // files that one read may have to try; then writers wait for compaction
	level0Poll     = 10 * time.Millisecond
)

func (d *disk) options(log *slog.Logger, memTableSize uint64) *pebble.Options {
	opts := &pebble.Options{
		FS:                          d.fs,
		Logger:                      pebbleLogger{log},
		FormatMajorVersion:          pebble.FormatTableFormatV6, // named, so that an upgrade of Pebble changes no file
		CacheSize:                   cacheSize,
		MemTableSize:                memTableSize,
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

// awaitCompaction holds a writer back while level 0 is too deep. Pebble can do
// so itself, but would never let go of the writer once compactions fail.
func (d *disk) awaitCompaction() error {
	for d.flushed.Load() {
		if d.db.Metrics().Levels[0].Sublevels < maxLevel0Depth {
			d.flushed.Store(false)
			break
		}
		select {
		case <-d.running.Done():
			return context.Cause(d.running)
		case <-time.After(level0Poll):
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
