package store

import (
	"bytes"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// diskBatch writes keys and rows straight into a Pebble batch's buffer. Pebble
// fails such additions only for indexed batches, which these are not.
type diskBatch struct {
	disk    *disk
	changes *pebble.Batch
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
	d, changes := b.disk, b.changes
	*b = diskBatch{}
	diskBatches.Put(b)
	defer func() { _ = changes.Close() }() // fails only if repeated

	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	if err := d.awaitCompaction(); err != nil {
		return err
	}
	return d.verdict(d.db.Apply(changes, pebble.NoSync))
}
