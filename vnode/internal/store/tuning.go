package store

import (
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/onehop-go/onehop/transport/wait"
)

// Pebble takes memory as it needs it, so a small store costs far less than these.
const (
	recentSize   = 128 << 20 // of rows in memory, and of the log that a restart reads
	cacheSize    = 192 << 20 // memtables count against it
	memTableSize = 32 << 20
	maxMemTables = 4 // then writers wait for a flush

	bloomBitsPerKey = 10        // one false positive in a hundred
	indexBlockSize  = 256 << 10 // one holds a table's whole index, which saves a read a step

	// Each spill is a layer of level 0, as large as the recent rows. Pebble's defaults
	// suit far smaller ones, and would rewrite the next level for every other spill.
	layersPerCompaction = 4
	layersInBaseLevel   = 8
	tablesPerLayer      = 16
	minTableSize        = 64 << 10 // a table costs a sync, however small

	// Space under a deleted span is freed only after a flush, which on a quiet
	// node would never come.
	flushAfterDeleteSpan = 10 * time.Second
	// So is that of deleted rows, which barely fill the log however large they were.
	spillAfterDelete = 5 * time.Minute
	garbagePart      = 4 // of the tables' bytes, at which they are compacted unasked

	maxLevel0Depth = 20 // files that one read may have to try; then writers wait for compaction
	backlogPoll    = 2 * time.Millisecond
)

func (d *disk) options(log *slog.Logger) *pebble.Options {
	opts := &pebble.Options{
		FS:                          logFirstFS{d.fs, &d.log, &d.closing},
		DisableWAL:                  true,
		Logger:                      pebbleLogger{log},
		FormatMajorVersion:          pebble.FormatTableFormatV6, // named, so that an upgrade of Pebble changes no file
		CacheSize:                   cacheSize,
		MemTableSize:                uint64(min(memTableSize, d.limit)),
		MemTableStopWritesThreshold: maxMemTables,
		FlushDelayDeleteRange:       flushAfterDeleteSpan,
		L0CompactionThreshold:       2 * layersPerCompaction, // Pebble counts a layer twice
		LBaseMaxBytes:               layersInBaseLevel * d.limit,
		L0StopWritesThreshold:       math.MaxInt32, // awaitCompaction does this job
		CompactionConcurrencyRange:  func() (int, int) { return 1, max(1, runtime.GOMAXPROCS(0)/2) },
		EventListener: &pebble.EventListener{
			FlushEnd:        func(pebble.FlushInfo) { d.flushed.Store(true) },
			BackgroundError: d.fs.fail,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { d.fs.fail(info.Details) },
		},
	}
	// Deeper levels inherit these.
	opts.TargetFileSizes[0] = max(d.limit/tablesPerLayer, minTableSize)
	opts.Levels[0].FilterPolicy, opts.Levels[0].IndexBlockSize = bloom.FilterPolicy(bloomBitsPerKey), indexBlockSize
	return opts
}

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
