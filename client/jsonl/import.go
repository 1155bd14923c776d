package jsonl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"sync"

	"github.com/onehop-go/onehop/client"
)

const (
	// lanes is how many batches are in flight. A row always takes the same
	// lane, and a lane sends one batch at a time, so the last record wins.
	lanes = 4
	// A batch is sent when it reaches either bound. With 4 KiB rows, a quarter
	// of the bytes gains a cluster in memory 15%, and loses one on disk 30%.
	batchRows  = 1024
	batchBytes = 1 << 20
)

// Imported counts an import's work.
type Imported struct {
	Stored   int // records written
	Replaced int // those that took the place of a row, be it an earlier record's
}

// Import stores each JSON object in r as a document, under the value of its
// field keyField, and with a sort key if sortFields are given; see [Reader] and
// [NewReader]. Of records for one row, the last wins, so importing a file again
// is harmless. If progress is not nil it is called with the totals after each
// batch, one call at a time.
//
// Import stops at the first bad record, with a [*RecordError], having stored
// all those before it and none after. When the cluster fails or ctx ends, the
// counts cover only what was acknowledged. It cannot interrupt a blocked r.Read.
func Import(ctx context.Context, c *client.Client, r io.Reader, keyField string, progress func(Imported), sortFields ...string) (Imported, error) {
	put := func(ctx context.Context, items []client.Item) (int, error) { return c.PutItems(ctx, items) }
	return (&importer{put: put, progress: progress}).run(ctx, NewReader(r, keyField, sortFields...))
}

type importer struct {
	put      func(context.Context, []client.Item) (replaced int, err error)
	progress func(Imported)
}

// An outcome is what became of one batch.
type outcome struct {
	Imported
	err error
}

func (im *importer) run(ctx context.Context, records *Reader) (Imported, error) {
	// A failure ends the reading, but lets batches in flight be counted.
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()

	var (
		workers  sync.WaitGroup
		queues   [lanes]chan *batch
		outcomes = make(chan outcome)
		readErr  error
	)
	for i := range queues {
		queues[i] = make(chan *batch)
		workers.Go(func() {
			for b := range queues[i] {
				o := im.send(ctx, b)
				outcomes <- o
				if o.err != nil {
					return
				}
			}
		})
	}
	go func() {
		readErr = deal(reading, records, queues)
		for _, queue := range queues {
			close(queue)
		}
		workers.Wait()
		close(outcomes)
	}()

	var total Imported
	var putErr error
	for o := range outcomes {
		total.Stored += o.Stored
		total.Replaced += o.Replaced
		if o.err != nil && putErr == nil {
			putErr = o.err
			stopReading()
		}
		if im.progress != nil {
			im.progress(total)
		}
	}
	err := cmp.Or(putErr, readErr)
	if err == nil {
		return total, nil
	}
	err = cmp.Or(ctx.Err(), err) // once ctx has ended, other failures are only its echo
	switch {
	case total.Stored > 0:
		return total, fmt.Errorf("%w; %v, and importing again is harmless", err, total)
	case putErr != nil: // a write that got no answer may have been applied
		return total, fmt.Errorf("%w; 0 rows are known to be stored, and importing again is harmless", err)
	}
	return total, fmt.Errorf("%w; %v", err, total)
}

// String gives the counts in words.
func (n Imported) String() string {
	rows := "rows"
	switch n.Stored {
	case 0:
		return "nothing was stored (0 rows)"
	case 1:
		rows = "row"
	}
	return fmt.Sprintf("%d %s stored (%d replaced an existing row)", n.Stored, rows, n.Replaced)
}

// deal gathers records into a batch for each lane, and queues the batches.
func deal(ctx context.Context, records *Reader, queues [lanes]chan *batch) error {
	var open, sent [lanes]*batch
	for lane := range lanes {
		open[lane], sent[lane] = newBatch(), newBatch()
	}
	flush := func(lane int) error {
		if len(open[lane].items) == 0 {
			return nil
		}
		select {
		case queues[lane] <- open[lane]:
			// A lane that takes a batch has finished with the one before.
			open[lane], sent[lane] = sent[lane], open[lane]
			open[lane].reset()
			return ctx.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	seed := maphash.MakeSeed()
	for {
		key, doc, err := records.Next()
		if err != nil {
			for lane := range lanes {
				if err := flush(lane); err != nil {
					return err
				}
			}
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		row := rowName{key, records.Sort()}
		lane := int(maphash.Comparable(seed, row) % lanes)
		if open[lane].add(row, doc); open[lane].full() {
			if err := flush(lane); err != nil {
				return err
			}
		}
	}
}

func (im *importer) send(ctx context.Context, b *batch) outcome {
	replaced, err := im.put(ctx, b.items)
	o := outcome{Imported{Replaced: replaced}, err}
	var failed map[string]error
	if partial, ok := errors.AsType[*client.BatchError](err); ok {
		failed = partial.Failed
	} else if err != nil {
		return o
	}
	for i, item := range b.items {
		if failed[item.Key] == nil {
			o.Stored += 1 + b.repeats[i]
			o.Replaced += b.repeats[i]
		}
	}
	return o
}

type rowName struct {
	key  string
	sort client.SortKey
}

// A batch holds the last record for each of its rows.
type batch struct {
	items   []client.Item
	repeats []int           // for each item, the earlier records that it overrode
	index   map[rowName]int // into items
	docs    []byte          // backs the items' values
}

func newBatch() *batch { return &batch{index: make(map[rowName]int)} }

func (b *batch) add(row rowName, doc []byte) {
	if b.docs == nil { // growing by steps would touch five times the memory
		b.docs = make([]byte, 0, batchBytes+len(doc))
	}
	b.docs = append(b.docs, doc...)
	doc = b.docs[len(b.docs)-len(doc):]
	if i, ok := b.index[row]; ok {
		b.items[i].Value = doc
		b.repeats[i]++
		return
	}
	b.index[row] = len(b.items)
	b.items = append(b.items, client.Item{Key: row.key, Sort: row.sort, Value: doc, Document: true})
	b.repeats = append(b.repeats, 0)
}

func (b *batch) full() bool { return len(b.items) == batchRows || len(b.docs) >= batchBytes }

func (b *batch) reset() {
	clear(b.index)
	b.items, b.repeats, b.docs = b.items[:0], b.repeats[:0], b.docs[:0]
}
