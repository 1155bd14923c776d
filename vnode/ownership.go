package vnode

import (
	"context"

	"github.com/onehop-go/onehop/ring"
)

// Ownership is a range that the node serves: see [Config.Own].
//
// A node that is paused or cut off learns of its loss late, so two nodes may
// believe that they own a key: for a few seconds, plus any pause. Send the Token
// with whatever acts outside the cluster, and have the receiver refuse a lower
// one than it has seen for the key.
type Ownership struct {
	// Table is the first table on the range's ring. Those made like it share the range.
	Table ring.Table
	Span  ring.Span
	// Token is greater than that of every earlier ownership of any of the range's keys.
	Token uint64
}

// Contains reports whether a key is in the range.
func (o Ownership) Contains(key string) bool { return o.Span.Contains(o.Table.AppendRowKey(nil, key)) }

func (c *Config) own() func(context.Context, ring.Table, ring.Span, uint64) {
	if c.Own == nil {
		return nil
	}
	return func(ctx context.Context, table ring.Table, span ring.Span, token uint64) {
		c.Own(ctx, Ownership{table, span, token})
	}
}
