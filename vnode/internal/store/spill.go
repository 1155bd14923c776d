package store

import (
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onehop-go/onehop/transport/wait"
)

const (
	spillRows, spillBytes = 1024, 1 << 20 // in one of Pebble's batches
	evictedPart           = 16            // of the limit, each time it is reached
)

// tend wakes spillLoop if it has work, and reports whether it is far behind.
func (d *disk) tend() (behind bool) {
	most := max(d.recent.Resident(), d.log.size.Load())
	if most >= d.limit {
		d.overfull.Send()
	}
	return most >= d.limit+d.limit/2
}

// awaitSpill holds a writer back while too much is in memory or in the log.
func (d *disk) awaitSpill() error {
	for d.tend() {
		if !wait.For(d.running, backlogPoll) {
			return d.stopped()
		}
	}
	return nil
}

// spillLoop keeps the recent rows and the log within the limit. The caller has entered for it.
func (d *disk) spillLoop() {
	defer d.leave()
	for last := time.Now(); wait.AtMost(d.running, spillAfterDelete, d.overfull); {
		if d.log.size.Load() >= d.limit || d.deleted.Load() && time.Since(last) >= spillAfterDelete {
			d.deleted.Store(false)
			d.checkpoint(d.log.rotate())
			last = time.Now()
		}
		d.makeRoom()
	}
}

// makeRoom evicts rows in key order, round and round, so that Pebble gets them sorted.
func (d *disk) makeRoom() {
	if d.recent.Resident() < d.limit {
		return
	}
	for d.recent.Resident() > d.limit-d.limit/evictedPart && d.stopped() == nil && d.log.size.Load() < d.limit {
		from := d.hand
		d.hand = d.spill(from)
		d.changing.Lock()
		d.recent.deleteRuns(from, d.hand, func(e entry) bool {
			_, row := e.parts()
			return row[0] == clean
		})
		d.evictions.Add(1)
		d.changing.Unlock()
	}
	d.tend()
}

// checkpoint puts all that some log files hold in Pebble's tables, and removes them.
func (d *disk) checkpoint(paths ...string) {
	d.spillNotes()
	for from := d.spill(nil); from != nil && d.stopped() == nil; {
		from = d.spill(from)
	}
	flushed, err := d.db.AsyncFlush()
	if d.verdict(err) != nil {
		return
	}
	select {
	case <-d.running.Done():
	case <-flushed:
	}
	for _, path := range paths {
		if d.stopped() == nil {
			d.log.remove(path)
		}
	}
}

// spill gives Pebble the dirty ones among the first recent rows from a key on.
// It returns where it stopped, or nil at the end.
func (d *disk) spill(from []byte) (next []byte) {
	defer runtime.Gosched()
	var deleted [][]byte
	d.toPebble(func(b *diskBatch) {
		rows := 0
		d.recent.entries(from, nil, false, func(e entry) bool {
			key, row := e.parts()
			if rows++; rows > spillRows || b.changes.Len() >= spillBytes {
				next = append([]byte{}, key...)
				return false
			}
			switch {
			case row[0] == clean:
			case len(row) == 1:
				b.delete(rowSpace, key)
				deleted = append(deleted, key) // a record's key never changes
			default:
				b.set(rowSpace, key, nil, row[1:])
			}
			row[0] = clean
			return true
		})
	})
	d.forget(deleted)
	return next
}

// forget evicts deletions that Pebble has. Rows that come and go, as expiring
// ones do, would otherwise fill the memory with them and crowd out the living.
func (d *disk) forget(keys [][]byte) {
	if len(keys) == 0 {
		return
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	for _, key := range keys {
		state := dirty
		if d.recent.find(key, func(row []byte) { state = row[0] }); state == clean {
			d.recent.Delete(key)
		}
	}
	d.evictions.Add(1)
}

func (d *disk) spillNotes() {
	d.toPebble(func(b *diskBatch) {
		d.changing.Lock()
		defer d.changing.Unlock()
		d.notes.spill(b.changes)
	})
}

// toPebble applies a batch, with no other change to Pebble between its making and that.
func (d *disk) toPebble(fill func(*diskBatch)) {
	if d.awaitCompaction() != nil {
		return
	}
	d.spilling <- struct{}{}
	defer func() { <-d.spilling }()
	b := &diskBatch{changes: d.db.NewBatch()}
	fill(b)
	_ = d.verdict(d.db.Apply(b.changes, pebble.NoSync))
	_ = b.changes.Close() // fails only if repeated
}
