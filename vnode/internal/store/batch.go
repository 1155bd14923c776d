package store

import (
	"bytes"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
)

// diskBatch writes keys and rows straight into a Pebble batch's buffer, which
// is also how the log holds them. Pebble fails such additions only for indexed batches, which these are not.
type diskBatch struct {
	disk    *disk
	changes *pebble.Batch
	spans   bool // it deletes some
}

// diskBatches keeps a write from allocating; Pebble pools its own batches too.
var diskBatches = sync.Pool{New: func() any { return new(diskBatch) }}

func (d *disk) Batch() Batch {
	b := diskBatches.Get().(*diskBatch)
	b.disk, b.changes = d, d.db.NewBatch()
	return b
}

func (b *diskBatch) Put(key []byte, row Row) {
	var buf [maxRowHeader]byte
	b.set(rowSpace, key, appendRowHeader(buf[:0], row), row.Value)
}

func (b *diskBatch) SetNote(key, value []byte) { b.set(noteSpace, key, nil, value) }
func (b *diskBatch) Delete(key []byte)         { b.delete(rowSpace, key) }
func (b *diskBatch) DeleteNote(key []byte)     { b.delete(noteSpace, key) }

func (b *diskBatch) DeleteSpan(from, to []byte) {
	if lower, upper := rowBounds(from, to); bytes.Compare(lower, upper) < 0 {
		_ = b.changes.DeleteRange(lower, upper, nil)
		b.spans = true
	}
}

func (b *diskBatch) set(space byte, key, header, value []byte) {
	op := b.changes.SetDeferred(1+len(key), len(header)+len(value))
	copy(op.Value[copy(op.Value, header):], value)
	finish(op, space, key)
}

func (b *diskBatch) delete(space byte, key []byte) {
	finish(b.changes.DeleteDeferred(1+len(key)), space, key)
}

func finish(op *pebble.DeferredBatchOp, space byte, key []byte) {
	op.Key[0] = space
	copy(op.Key[1:], key)
	_ = op.Finish()
}

func (b *diskBatch) Commit() error {
	d, changes, spans := b.disk, b.changes, b.spans
	*b = diskBatch{}
	diskBatches.Put(b)
	defer func() { _ = changes.Close() }() // fails only if repeated

	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	if err := d.awaitSpill(); err != nil || changes.Empty() {
		return err
	}
	if spans { // a row that is on its way to Pebble must not land after its span's deletion
		d.spilling <- struct{}{}
		defer func() { <-d.spilling }()
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	encoded := changes.Repr()[batchrepr.HeaderLen:]
	d.log.add(encoded)
	return d.verdict(d.apply(encoded))
}

// apply makes logged changes visible. The caller holds d.changing.
func (d *disk) apply(changes batchrepr.Reader) error {
	for {
		change := changes
		kind, key, value, ok, err := changes.Next()
		switch {
		case !ok:
			return err
		case len(key) == 0:
			return malformed(key)
		case kind == pebble.InternalKeyKindRangeDelete:
			err = d.deleteSpan(key, value)
		case key[0] == rowSpace:
			if d.recent.set(key[1:], []byte{dirty}, value); kind == pebble.InternalKeyKindDelete {
				d.deleted.Store(true)
			}
		default:
			d.notes.add(change[:len(change)-len(changes)])
		}
		if err != nil {
			return err
		}
	}
}

// deleteSpan begins with Pebble, or its older rows would show through for a moment.
func (d *disk) deleteSpan(lower, upper []byte) error {
	err := d.db.DeleteRange(lower, upper, pebble.NoSync)
	var to []byte
	if len(upper) > 0 && upper[0] == rowSpace {
		to = upper[1:]
	}
	d.recent.DeleteSpan(lower[1:], to)
	d.evictions.Add(1)
	return err
}
