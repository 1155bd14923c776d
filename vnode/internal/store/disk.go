package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/transport/wait"
)

// The first byte of a Pebble key keeps notes and rows apart.
const (
	noteSpace byte = 'n'
	rowSpace  byte = 'r'

	loggedKey byte = 'l' // a whole key, which says that the tables are incomplete without a log
)

var (
	errClosed = errors.New("store is closed")
	errNoLog  = errors.New("its " + logPrefix + "*" + logSuffix + " file, which holds the latest writes, is gone; put it back, or empty the folder")
)

// disk is the engine on Pebble. A change goes to a log (log.go) and to the
// recent rows in memory (recent.go), where it replaces the row in place. Pebble
// gets the rows later, in key order and only in their latest versions
// (spill.go). That costs a fraction of writing each change to its memtable.
type disk struct {
	db *pebble.DB
	fs *failStopFS

	// Pebble panics when used after Close, so calls are counted in and out. A
	// lock would do, but Close would wait on it for as long as a sync takes.
	running context.Context // ended by Close or a failure, with that cause
	stop    context.CancelCauseFunc
	calls   atomic.Int64
	idle    wait.Signal   // wakes shutDown when the last call has left
	closing atomic.Bool   // set by shutDown, after that
	dbDone  chan struct{} // closed by shutDown, once dbErr is set
	dbErr   error
	unlock  func() error

	log       changeLog
	recent    *memory
	limit     int64         // bytes of recent rows, and of log
	evictions atomic.Uint64 // rises after rows have left recent
	overfull  wait.Signal   // wakes spillLoop
	hand      []byte        // where it evicts next
	deleted   atomic.Bool   // a row has been, since the last checkpoint

	spilling chan struct{} // a lock on changing Pebble, which may wait for the disk
	changing sync.Mutex    // keeps changes in the log's order, and guards notes
	notes    notes

	flushed atomic.Bool // level 0 has grown since a writer last looked at it
}

// Open opens the store in the data folder dir, which it creates if need be and
// keeps locked until Close. Everything in the store is durable when it returns.
func Open(fs vfs.FS, dir string, log *slog.Logger) (Store, error) {
	return open(fs, dir, log, recentSize)
}

func open(fs vfs.FS, dir string, log *slog.Logger, limit int64) (Store, error) {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	lock, err := claimFolder(fs, dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open data folder %q: %w", dir, err)
	}
	d := newDisk(fs, dir, lock, log)
	d.limit = limit
	d.db, err = pebble.Open(fs.PathJoin(dir, pebbleName), d.options(log))
	if err != nil {
		d.fs.fail(err)
		return nil, errors.Join(d.fs.failure(), d.unlock())
	}
	d.calls.Add(2) // for the loops, and until then for the recovery
	context.AfterFunc(d.running, d.shutDown)
	err = d.verdict(d.recover())
	go d.spillLoop()
	go d.reclaimLoop()
	if err != nil {
		return nil, d.Close()
	}
	return d, nil
}

// recover puts what the log holds in Pebble's tables, and begins a new log.
func (d *disk) recover() error {
	err := d.iterate([]byte{noteSpace}, []byte{noteSpace + 1}, false, func(key, _ []byte) bool {
		d.notes.spilled[string(inSpace(noteSpace, key))] = true
		return true
	})
	if err != nil {
		return err
	}
	paths, err := d.log.replay(func(changes []byte) error { return d.apply(changes) })
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		if _, closer, err := d.db.Get([]byte{loggedKey}); err == nil {
			return errors.Join(errNoLog, closer.Close())
		} else if !errors.Is(err, pebble.ErrNotFound) {
			return err
		}
	}
	d.log.rotate() // before the old logs go, so that there always is one
	err = d.db.Set([]byte{loggedKey}, nil, pebble.NoSync)
	if err == nil {
		d.checkpoint(paths...) // in a new folder, for that key alone
	}
	return err
}

func newDisk(fs vfs.FS, dir string, lock io.Closer, log *slog.Logger) *disk {
	d := &disk{idle: wait.NewSignal(), dbDone: make(chan struct{}), unlock: sync.OnceValue(lock.Close)}
	d.recent, d.notes = newMemory(), notes{latest: map[string][]byte{}, spilled: map[string]bool{}}
	d.overfull, d.spilling = wait.NewSignal(), make(chan struct{}, 1)
	d.running, d.stop = context.WithCancelCause(context.Background())
	d.fs = &failStopFS{
		FS: fs,
		explain: func(cause error) error {
			return fmt.Errorf("storage in %q failed: %w; free space or mend the disk, then start the node again", dir, cause)
		},
		onFail: func(err error) {
			d.stop(err)
			log.Error("the store has stopped", "err", err)
		},
	}
	d.log = changeLog{fs: d.fs, dir: dir, turn: make(chan struct{}, 1)}
	return d
}

// enter admits a call to Pebble. Unless it fails, leave must follow.
func (d *disk) enter() error {
	d.calls.Add(1)
	err := d.stopped()
	if err != nil {
		d.leave()
	}
	return err
}

func (d *disk) stopped() error {
	if d.running.Err() != nil {
		return context.Cause(d.running)
	}
	return nil
}

func (d *disk) leave() {
	if d.calls.Add(-1) == 0 && d.running.Err() != nil {
		d.idle.Send()
	}
}

// verdict turns Pebble's answer into the store's. Any error stops the store: a
// replica that cannot read its rows is no more use than one that cannot write.
func (d *disk) verdict(err error) error {
	if err != nil {
		d.fs.fail(err)
	}
	return d.fs.failure()
}

// shutDown closes Pebble as soon as the store stops. After a failure it must
// not wait for Close, or compactions would retry in a tight loop until then.
func (d *disk) shutDown() {
	for d.calls.Load() > 0 {
		<-d.idle
	}
	d.closing.Store(true)
	err := d.db.Close()
	d.log.close()
	d.dbErr = d.verdict(err)
	close(d.dbDone)
}

func (d *disk) Close() error {
	d.stop(errClosed)
	<-d.dbDone
	return errors.Join(d.dbErr, d.unlock())
}

func (*disk) Durable() bool   { return true }
func (*disk) Resident() int64 { return 0 }

func (d *disk) Sync() error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	d.log.sync()
	return d.verdict(nil)
}

func (d *disk) Notes(prefix []byte, visit func(key, value []byte) error) error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	d.spillNotes()
	var visitErr error
	err := d.iterate(inSpace(noteSpace, prefix), []byte{noteSpace + 1}, false, func(key, value []byte) bool {
		if !bytes.HasPrefix(key, prefix) {
			return false
		}
		visitErr = visit(key, value)
		return visitErr == nil
	})
	if err != nil {
		return err
	}
	return visitErr
}

// iterate visits Pebble's keys in [lower, upper), less their first byte.
func (d *disk) iterate(lower, upper []byte, back bool, visit func(key, value []byte) bool) (err error) {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	if bytes.Compare(lower, upper) >= 0 {
		return nil
	}
	it, err := d.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return d.verdict(err)
	}
	defer func() { err = d.verdict(it.Close()) }() // Close returns what went wrong on the way
	first, next := it.First, it.Next
	if back {
		first, next = it.Last, it.Prev
	}
	for valid := first(); valid; valid = next() {
		if value, err := it.ValueAndErr(); err != nil || !visit(it.Key()[1:], value) {
			break
		}
	}
	return nil
}

func inSpace(space byte, key []byte) []byte {
	return append(append(make([]byte, 0, 1+len(key)), space), key...)
}

func rowBounds(from, to []byte) (lower, upper []byte) {
	if to == nil {
		return inSpace(rowSpace, from), []byte{rowSpace + 1}
	}
	return inSpace(rowSpace, from), inSpace(rowSpace, to)
}
