// Package bench measures a cluster with a closed loop of callers, and checks
// every answer. It touches only rows of its own.
package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onehop-go/onehop/client"
)

const (
	fillBytes    = 1 << 20 // of values in one call of Fill
	fillRows     = 1000
	cleanCallers = 256
)

// Config describes the load.
type Config struct {
	Callers   int
	Keys      int
	ValueSize int
	Batch     int // rows in a call; above 1, calls are PutMany and GetMany
}

// A Bench is a set of rows and the calls that exercise them.
type Bench struct {
	Prefix string // of its keys

	cfg   Config
	c     *client.Client
	keys  []string
	noise []byte // row i holds the bytes from i on, so a wrong row shows
}

// New prepares a benchmark. It does not touch the cluster yet.
func New(c *client.Client, cfg Config) *Bench {
	b := &Bench{
		Prefix: fmt.Sprintf("bench-%08x/", rand.Uint32()),
		cfg:    cfg, c: c, keys: make([]string, cfg.Keys), noise: make([]byte, cfg.Keys+cfg.ValueSize),
	}
	for i := range b.keys {
		b.keys[i] = fmt.Sprint(b.Prefix, i)
	}
	for i := range b.noise {
		b.noise[i] = byte(rand.Uint32())
	}
	return b
}

func (b *Bench) value(row int) []byte { return b.noise[row : row+b.cfg.ValueSize] }

// Fill writes every row once.
func (b *Bench) Fill(ctx context.Context) error {
	step := max(1, min(fillRows, fillBytes/max(1, b.cfg.ValueSize)))
	for first := 0; first < len(b.keys); first += step {
		if err := b.putMany(ctx, first, min(step, len(b.keys)-first)); err != nil {
			return err
		}
	}
	return nil
}

// Clean deletes every row.
func (b *Bench) Clean(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for keys := range slices.Chunk(b.keys, len(b.keys)/cleanCallers+1) {
		group.Go(func() error {
			for _, key := range keys {
				if err := b.c.Delete(ctx, key); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// Put writes a batch of rows, from the given one on.
func (b *Bench) Put(ctx context.Context, row int) error {
	if b.cfg.Batch == 1 {
		return b.c.Put(ctx, b.keys[row], b.value(row))
	}
	return b.putMany(ctx, row, b.cfg.Batch)
}

func (b *Bench) putMany(ctx context.Context, first, n int) error {
	rows := make(map[string][]byte, n)
	for row := first; row < first+n; row++ {
		rows[b.keys[row]] = b.value(row)
	}
	return b.c.PutMany(ctx, rows)
}

// Get reads and checks a batch of rows, from the given one on.
func (b *Bench) Get(ctx context.Context, row int) error {
	if b.cfg.Batch == 1 {
		value, err := b.c.Get(ctx, b.keys[row])
		if err != nil {
			return err
		}
		return b.check(row, value)
	}
	values, err := b.c.GetMany(ctx, b.keys[row:row+b.cfg.Batch])
	for i := 0; err == nil && i < len(values); i++ {
		err = b.check(row+i, values[i])
	}
	return err
}

func (b *Bench) check(row int, value []byte) error {
	if !bytes.Equal(value, b.value(row)) {
		return fmt.Errorf("%s does not hold what was written", b.keys[row])
	}
	return nil
}

// A Result is what Measure saw.
type Result struct {
	Latency  Histogram // of the calls that succeeded
	Rate     float64   // rows a second
	Failures int
	Err      error // one of the failures
}

// Measure has every caller repeat call, on random rows, for d or until ctx ends.
func (b *Bench) Measure(ctx context.Context, d time.Duration, call func(ctx context.Context, row int) error) *Result {
	var (
		total   Result
		mu      sync.Mutex
		callers sync.WaitGroup
		over    atomic.Bool
	)
	began := time.Now()
	defer time.AfterFunc(d, func() { over.Store(true) }).Stop()
	for range b.cfg.Callers {
		callers.Go(func() {
			var own Result
			for !over.Load() && ctx.Err() == nil {
				sent := time.Now()
				if err := call(ctx, rand.IntN(len(b.keys)-b.cfg.Batch+1)); err == nil {
					own.Latency.add(time.Since(sent))
				} else if !errors.Is(err, context.Canceled) {
					own.Failures, own.Err = own.Failures+1, err
				}
			}
			mu.Lock()
			defer mu.Unlock()
			total.Latency.merge(&own.Latency)
			if own.Failures > 0 {
				total.Failures, total.Err = total.Failures+own.Failures, own.Err
			}
		})
	}
	callers.Wait()
	total.Rate = float64(total.Latency.Count) * float64(b.cfg.Batch) / time.Since(began).Seconds()
	return &total
}
