package client

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/onehop-go/onehop/transport/protocol"
)

// A Hook is called as a request for rows begins, on the caller's goroutine.
//
// Trace, if not empty, reaches a handler as its Tx.Trace; one of over 1 KiB is
// dropped. Done, if not nil, is called once the request has its outcome, after
// all retries. A scan is one request that lasts as long as its loop, and so is
// each stage of a query. Requests that are refused before they are sent do not
// pass through hooks.
type Hook func(ctx context.Context, r RequestInfo) (trace string, done func(Outcome))

// RequestInfo describes a request to a [Hook].
type RequestInfo struct {
	// Op is get, put, delete, incr, expire, call, atomic, scan or query; or mixed, for a batch of several kinds.
	Op    string
	Table string
	// Rows is 1, more for a batch, and 0 for a scan or query. A large batch goes
	// out in parts, and each is a request.
	Rows    int
	Key     string // empty unless Rows is 1
	Handler string // of a call
}

// Outcome is how a request ended.
type Outcome struct {
	// Err is what the caller gets, which may be an answer such as [ErrNotFound].
	// Of a batch it is the first error other than that.
	Err error
	// Addr is the node that was asked last; empty if none was, or Rows is not 1.
	Addr string
}

// WithHook adds a hook, for metrics, logs or traces. Hooks begin in the order
// given and end in reverse. The last trace that is not empty is sent.
func WithHook(h Hook) Option {
	return func(c *Client) {
		if h != nil {
			c.hooks = append(c.hooks, h)
		}
	}
}

type hooks []Hook

// run is [Client.complete], under the hooks.
func (c *Client) run(ctx context.Context, r *round, calls []*call) {
	if len(c.hooks) == 0 {
		c.complete(ctx, r, calls)
	} else {
		c.runHooked(ctx, r, calls)
	}
}

func (c *Client) runHooked(ctx context.Context, r *round, calls []*call) {
	info, outcome := c.describe(calls), Outcome{}
	for _, hook := range c.hooks {
		trace, done := hook(ctx, info)
		if done != nil {
			defer func() { done(outcome) }()
		}
		for _, k := range calls {
			if k.request.Op == protocol.OpCall && trace != "" && len(trace) <= protocol.MaxTrace {
				k.request.Trace = trace
			}
		}
	}
	c.complete(ctx, r, calls)
	outcome = outcomeOf(calls)
}

// runHooked is [pager.run], under the hooks.
func (p *pager) runHooked(ctx context.Context, yield func(Page, error) bool) (err error) {
	info := RequestInfo{Op: p.req.Op(), Table: p.table.Name}
	for _, hook := range p.c.hooks {
		if _, done := hook(ctx, info); done != nil {
			defer func() { done(Outcome{Err: err}) }()
		}
	}
	return p.run(ctx, yield)
}

func (c *Client) describe(calls []*call) RequestInfo {
	q := &calls[0].request
	info := RequestInfo{Op: q.Op.String(), Table: cmp.Or(c.table, defaultTable), Rows: len(calls)}
	if len(calls) == 1 {
		info.Key, info.Handler = q.Key, q.Handler
	} else if slices.ContainsFunc(calls, func(k *call) bool { return k.request.Op != q.Op }) {
		info.Op = "mixed"
	}
	return info
}

func outcomeOf(calls []*call) (o Outcome) {
	if k := calls[0]; len(calls) == 1 {
		if o.Err = k.err; k.link != nil {
			o.Addr = k.link.Addr
		}
		return o
	}
	for _, k := range calls {
		if k.err != nil && !errors.Is(k.err, ErrNotFound) {
			return Outcome{Err: k.err}
		}
	}
	return o
}
