package story

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/client"
)

const (
	// Callers is how many goroutines keep the cluster busy.
	Callers = 16
	// ownRows is how many rows of each kind a caller writes. Together they are
	// enough to put writes on most ranges.
	ownRows = 64
)

var errWrong = errors.New("wrong answer")

// A Tally counts calls.
type Tally struct {
	Calls, Errors, Wrong int
	Stall                time.Duration // the longest call
	First                error         // the first error or wrong answer
}

func (t *Tally) add(took time.Duration, err error) {
	t.Calls++
	t.Stall = max(t.Stall, took)
	switch {
	case errors.Is(err, errWrong):
		t.Wrong++
	case err != nil:
		t.Errors++
	}
	if t.First == nil {
		t.First = err
	}
}

// A load is callers that know what every answer must be: they read the input's
// rows, and each is the only writer of its own rows and counters.
type load struct {
	c       *client.Client
	rows    *Rows
	written [Callers]map[string]int64 // what each caller's rows hold; its own until stop returns
	callers sync.WaitGroup
	over    atomic.Bool

	mu          sync.Mutex
	step, total Tally
}

func startLoad(ctx context.Context, c *client.Client, rows *Rows) *load {
	l := &load{c: c, rows: rows}
	run := rand.Uint64() // keeps clear of the input's keys
	for i := range l.written {
		l.written[i] = make(map[string]int64)
		l.callers.Go(func() {
			for !l.over.Load() && ctx.Err() == nil {
				l.round(ctx, fmt.Sprintf("load-%x/%d/%d", run, i, rand.IntN(ownRows)), l.written[i])
			}
		})
	}
	return l
}

// round reads one of the input's rows, rereads and rewrites the caller's own
// row at key, and raises the counter beside it.
func (l *load) round(ctx context.Context, key string, written map[string]int64) {
	l.call(func() error {
		key := l.rows.keys[rand.IntN(len(l.rows.keys))]
		doc, err := l.c.Get(ctx, key)
		return judge(key, l.rows.matches(key, doc), err)
	})
	if want, ok := written[key]; ok {
		l.call(func() error {
			value, err := l.c.Get(ctx, key)
			return judge(key, holds(value, want), err)
		})
	}
	l.call(func() error {
		written[key] = rand.Int64()
		return l.c.Put(ctx, key, strconv.AppendInt(nil, written[key], 10))
	})
	l.call(func() error {
		key := key + "/count"
		written[key]++
		n, err := l.c.Incr(ctx, key, 1)
		return judge(key, n == written[key], err)
	})
}

func holds(value []byte, n int64) bool { return string(value) == strconv.FormatInt(n, 10) }

// judge counts a missing row as a wrong answer, since every row asked for exists.
func judge(key string, right bool, err error) error {
	if errors.Is(err, client.ErrNotFound) || err == nil && !right {
		return fmt.Errorf("%w for key %q", errWrong, key)
	}
	return err
}

func (l *load) call(do func() error) {
	began := time.Now()
	err := do()
	took := time.Since(began)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.step.add(took, err)
	l.total.add(took, err)
}

// take returns the calls that ended since it was last called.
func (l *load) take() Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	step := l.step
	l.step = Tally{}
	return step
}

// stop lets the calls in flight end, so that every write's outcome is known.
func (l *load) stop() Tally {
	l.over.Store(true)
	l.callers.Wait()
	return l.total
}
