package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/onehop-go/onehop/transport/protocol"
)

// A batch goes out in windows of at most this many rows or bytes, each with
// the default deadline to itself.
const (
	windowRows  = 2048
	windowBytes = 16 << 20
)

// PutMany stores rows, at all owners at once, and not atomically. An error is
// a [*BatchError].
func (c *Client) PutMany(ctx context.Context, rows map[string][]byte, opts ...WriteOption) error {
	keys := make([]string, 0, len(rows))
	for key := range rows {
		keys = append(keys, key)
	}
	return c.batch(ctx, len(keys),
		func(i int) protocol.Request { return write(protocol.OpPut, keys[i], rows[keys[i]], opts) },
		func(int, *protocol.Reply) {})
}

// PutItems is [Client.PutMany] for rows that may be documents, such as those
// from [Client.Scan]. It ignores their versions, keeps their TTLs, and counts the rows that it
// replaced. Of two items with one key, either may end up stored.
func (c *Client) PutItems(ctx context.Context, items []Item, opts ...WriteOption) (replaced int, err error) {
	err = c.batch(ctx, len(items), func(i int) protocol.Request {
		q := ItemOp(items[i], opts...).request()
		q.Flags |= protocol.Existed
		return q
	}, func(_ int, p *protocol.Reply) {
		if p.Flags&protocol.Existed != 0 {
			replaced++
		}
	})
	return replaced, err
}

// batch runs n requests, and passes the replies of those that succeed to took.
func (c *Client) batch(ctx context.Context, n int, request func(int) protocol.Request, took func(int, *protocol.Reply)) error {
	failed := map[string]error{}
	c.each(ctx, n, func(i int, k *call) { k.request = request(i) }, func(i int, k *call) {
		if k.err == nil {
			took(i, &k.reply)
		} else if !errors.Is(k.err, ErrNotFound) && !errors.Is(failed[k.request.Key], ErrOutcomeUnknown) {
			failed[k.request.Key] = k.err // of a key's several rows, one that may have landed counts most
		}
	})
	if len(failed) > 0 {
		return &BatchError{failed}
	}
	return nil
}

// window is the reusable state of the calls that go out together.
type window struct {
	round *round
	calls []call
	valid []*call
}

// each sees n calls through, from prepare to ended.
func (c *Client) each(ctx context.Context, n int, prepare, ended func(int, *call)) {
	w, ok := c.windows.Get().(*window)
	if !ok {
		w = &window{round: newRound()}
	}
	defer c.windows.Put(w)
	w.calls = slices.Grow(w.calls[:0], min(n, windowRows))[:min(n, windowRows)]
	var stopped error // once a window runs out of time, so would the rest
	for first := 0; first < n; {
		rows, bytes := 0, 0
		for w.valid = w.valid[:0]; rows < len(w.calls) && first+rows < n && bytes < windowBytes; rows++ {
			k := &w.calls[rows]
			prepare(first+rows, k)
			if k.err = stopped; k.err == nil {
				k.err = check(&k.request)
			}
			if k.err == nil {
				w.valid = append(w.valid, k)
				bytes += len(k.request.Value)
			}
		}
		if len(w.valid) > 0 {
			c.run(ctx, w.round, w.valid)
		}
		for i := range rows {
			k := &w.calls[i]
			ended(first+i, k)
			if stopped == nil && (errors.Is(k.err, ErrUnavailable) || errors.Is(k.err, ErrOutcomeUnknown)) {
				stopped = fmt.Errorf("%w: not sent, since an earlier part of the batch got no answer", ErrUnavailable)
			}
		}
		clear(w.calls[:rows])
		first += rows
	}
}
