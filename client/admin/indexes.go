package admin

import (
	"context"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
)

// IndexStatus describes a secondary index.
type IndexStatus = protocol.IndexStatus

// CreateIndex adds an index, and returns once it is built. Reads and writes go
// on meanwhile, and so does the build if ctx ends. Asking again for the same
// index only waits for it.
func (c Cluster) CreateIndex(ctx context.Context, spec ring.IndexSpec) error {
	if err := spec.Validate(); err != nil {
		return err
	}
	if err := c.order(ctx, protocol.Order{CreateIndex: &spec}); err != nil {
		return err
	}
	return c.order(ctx, protocol.Order{AwaitIndex: &spec})
}

// DropIndex removes an index.
func (c Cluster) DropIndex(ctx context.Context, table, name string) error {
	return c.order(ctx, protocol.Order{DropIndex: &ring.IndexSpec{Table: table, Name: name}})
}

// Indexes describes every index.
func (c Cluster) Indexes(ctx context.Context) ([]IndexStatus, error) {
	return await(ctx, c, protocol.Indexes, struct{}{})
}
