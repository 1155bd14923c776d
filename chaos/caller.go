package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/onehop-go/onehop/chaos/history"
	"github.com/onehop-go/onehop/client"
)

// Caller is one goroutine of a load. Its calls are the client's, and are
// recorded for checking. A key used through a Caller must be absent at first,
// and be written through Callers only.
type Caller struct {
	ID   int
	Rand *rand.Rand // seeded from the run's seed and ID
	// Client is what the calls go through. Calls made on it directly are not recorded.
	Client *client.Client

	load   *Load
	serial int
	doomed []string // rows that Mixed will delete, oldest first
}

// Get reads a row and its version.
func (c *Caller) Get(ctx context.Context, key string) (item client.Item, err error) {
	err = c.Record(ctx, history.Op{Kind: history.Get, Key: key}, func(ctx context.Context, op *history.Op) error {
		item, err = c.Client.GetItem(ctx, key)
		op.Value, op.Version = string(item.Value), item.Version
		return err
	})
	return item, err
}

// Put writes a row.
func (c *Caller) Put(ctx context.Context, key, value string) error {
	return c.Record(ctx, history.Op{Kind: history.Put, Key: key, Value: value}, func(ctx context.Context, _ *history.Op) error {
		return c.Client.Put(ctx, key, []byte(value))
	})
}

// PutIfAbsent writes a row if there is none.
func (c *Caller) PutIfAbsent(ctx context.Context, key, value string) error {
	op := history.Op{Kind: history.Put, Key: key, Value: value, IfAbsent: true}
	return c.Record(ctx, op, func(ctx context.Context, _ *history.Op) error {
		return c.Client.Put(ctx, key, []byte(value), client.IfAbsent())
	})
}

// PutIfVersion writes a row if it still has the version that [Caller.Get] returned.
func (c *Caller) PutIfVersion(ctx context.Context, key, value string, v client.Version) error {
	op := history.Op{Kind: history.Put, Key: key, Value: value, IfVersion: true, Version: v}
	return c.Record(ctx, op, func(ctx context.Context, _ *history.Op) error {
		return c.Client.Put(ctx, key, []byte(value), client.IfVersion(v))
	})
}

// Delete removes a row.
func (c *Caller) Delete(ctx context.Context, key string) error {
	return c.Record(ctx, history.Op{Kind: history.Delete, Key: key}, func(ctx context.Context, _ *history.Op) error {
		return c.Client.Delete(ctx, key)
	})
}

// DeleteIfVersion removes a row if it still has the version that [Caller.Get] returned.
func (c *Caller) DeleteIfVersion(ctx context.Context, key string, v client.Version) error {
	op := history.Op{Kind: history.Delete, Key: key, IfVersion: true, Version: v}
	return c.Record(ctx, op, func(ctx context.Context, _ *history.Op) error {
		return c.Client.Delete(ctx, key, client.IfVersion(v))
	})
}

// Incr adds delta to a counter and returns the sum.
func (c *Caller) Incr(ctx context.Context, key string, delta int64) (sum int64, err error) {
	err = c.Record(ctx, history.Op{Kind: history.Incr, Key: key, Delta: delta}, func(ctx context.Context, op *history.Op) error {
		sum, err = c.Client.Incr(ctx, key, delta)
		op.Value = strconv.FormatInt(sum, 10)
		return err
	})
	return sum, err
}

// HotKey returns one of the few keys that all callers contend for under that
// prefix. Each gives way to a new one before its history grows hard to check.
func (c *Caller) HotKey(prefix string) string {
	return c.load.hotKey(fmt.Sprintf("%s%s/%d", c.load.prefix, prefix, c.Rand.IntN(c.load.work.Keys)))
}

// FreshKey returns a key that nobody has used.
func (c *Caller) FreshKey() string {
	return fmt.Sprintf("%srow/%d", c.load.prefix, c.unique())
}

// unique returns a number that no caller of this load gets again.
func (c *Caller) unique() int {
	c.serial++
	return c.serial*c.load.work.Callers + c.ID
}

// Record adds to the history a call that goes some other way, such as through
// a handler or a service of your own. Op says what it stands for. The call
// fills in the value that it got, and returns the error that the client would.
func (c *Caller) Record(ctx context.Context, op history.Op, call func(context.Context, *history.Op) error) error {
	l := c.load
	ctx, cancel := context.WithTimeout(ctx, l.work.Timeout)
	defer cancel()
	op.Caller, op.At, op.Call = c.ID, l.cluster.Elapsed(), l.ticks.Add(1)
	err := call(ctx, &op)
	op.Return, op.Took = l.ticks.Add(1), l.cluster.Elapsed()-op.At

	var promised bool
	if op.Outcome, promised = outcome(op.Kind, err); !promised {
		l.surprise(fmt.Errorf("%v ended in an error that says nothing of its outcome: %w", op, err))
	}
	l.add(op, err)
	return err
}

// outcome reads err as the client's documentation tells a caller to.
func outcome(kind history.Kind, err error) (_ history.Outcome, promised bool) {
	switch {
	case err == nil:
		return history.OK, true
	case errors.Is(err, client.ErrOutcomeUnknown):
		return history.Unknown, true
	case errors.Is(err, client.ErrUnavailable):
		return history.Failed, true
	case errors.Is(err, client.ErrNotFound) && kind == history.Get:
		return history.NotFound, true
	case errors.Is(err, client.ErrConflict) && kind != history.Get:
		return history.Conflict, true
	default:
		return history.Unknown, false
	}
}

const (
	// valueSpacing keeps the numbers that Mixed puts apart, so that the sum of
	// an increment shows which put it followed.
	valueSpacing = 1000
	// doomedRows is how many later rows a caller writes before it deletes one.
	doomedRows = 8
	// maxPadding is the most that a write-once row holds beside its key.
	maxPadding = 200
)

// Mixed is the default step of a [Workload]. It makes every kind of call on
// contended keys, raises counters, and writes rows that nobody touches again,
// or only to delete them much later, so that no newer write can hide a loss.
func Mixed(ctx context.Context, c *Caller) {
	// Errors need no handling here: they are in the history.
	key, value := c.HotKey("mixed"), strconv.Itoa(c.unique()*valueSpacing)
	delta, die := 1+c.Rand.Int64N(9), c.Rand.IntN(100)
	switch {
	case die < 22:
		_, _ = c.Get(ctx, key)
	case die < 32:
		_ = c.Put(ctx, key, value)
	case die < 37:
		_ = c.Delete(ctx, key)
	case die < 42:
		_ = c.PutIfAbsent(ctx, key, value)
	case die < 50:
		_, _ = c.Incr(ctx, key, delta)
	case die < 60:
		if item, err := c.Get(ctx, key); err == nil {
			_ = c.PutIfVersion(ctx, key, value, item.Version)
		}
	case die < 63:
		if item, err := c.Get(ctx, key); err == nil {
			_ = c.DeleteIfVersion(ctx, key, item.Version)
		}
	case die < 78:
		_, _ = c.Incr(ctx, c.HotKey("counter"), delta)
	case die < 83:
		_, _ = c.Get(ctx, c.HotKey("counter"))
	case die < 95:
		key = c.FreshKey()
		_ = c.Put(ctx, key, key+strings.Repeat(".", c.Rand.IntN(maxPadding)))
	default:
		key = c.FreshKey()
		_ = c.Put(ctx, key, value)
		if c.doomed = append(c.doomed, key); len(c.doomed) > doomedRows {
			_ = c.Delete(ctx, c.doomed[0])
			c.doomed = c.doomed[1:]
		}
	}
}
