package admin

import (
	"context"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
)

// CreateTable adds a table. [Cluster.Status] lists them.
func (c Cluster) CreateTable(ctx context.Context, spec ring.TableSpec) error {
	if err := spec.Validate(); err != nil {
		return err
	}
	return c.order(ctx, protocol.Order{Create: &spec})
}

// DropTable removes a table and all its rows.
func (c Cluster) DropTable(ctx context.Context, name string) error {
	return c.order(ctx, protocol.Order{Drop: name})
}

// SetReplicas changes how many copies a table has, and with it the other
// tables on its ring. Writes do not wait for the new copies; [Cluster.Wait] does.
func (c Cluster) SetReplicas(ctx context.Context, table string, n int) error {
	return c.order(ctx, protocol.Order{Replicas: &protocol.ReplicaCount{Table: table, Count: n}})
}

// Split makes a range of a range or dynamic table begin at key. Only Merge undoes that.
func (c Cluster) Split(ctx context.Context, table, key string) error {
	return c.order(ctx, protocol.Order{Split: &protocol.Boundary{Table: table, Key: key}})
}

// SplitAtHash is [Cluster.Split] at a position of a dynamic table, for when no key is known to lie there.
func (c Cluster) SplitAtHash(ctx context.Context, table string, position uint64) error {
	return c.order(ctx, protocol.Order{Split: &protocol.Boundary{Table: table, Hash: &position}})
}

// Merge joins the range that holds key to the one before it, after moving it
// to the same nodes if need be.
func (c Cluster) Merge(ctx context.Context, table, key string) error {
	cl, err := c.Dial(ctx)
	if err != nil {
		return err
	}
	t := cl.Topology()
	cl.Close()
	cut := protocol.Cut{Table: table} // the steward says if there is no such table
	if found, ok := t.Table(table); ok {
		cut.Start = t.Range(t.Locate(found.AppendRowKey(nil, key))).Start
	}
	return c.order(ctx, protocol.Order{Merge: &cut})
}

// SetManual chooses whether planned moves wait for [Cluster.Approve]. Failover,
// and the repair of ranges that cannot take writes, never do.
func (c Cluster) SetManual(ctx context.Context, manual bool) error {
	return c.order(ctx, protocol.Order{Manual: &manual})
}

// Approve lets the plan in a [Status] with that epoch go ahead, and nothing planned since.
func (c Cluster) Approve(ctx context.Context, epoch uint64) error {
	return c.order(ctx, protocol.Order{Approve: &epoch})
}

// SetPaused stops or resumes all copying, but for the repair of ranges that cannot take writes.
func (c Cluster) SetPaused(ctx context.Context, paused bool) error {
	return c.order(ctx, protocol.Order{Paused: &paused})
}

// SetThrottle limits the bytes a second that each node sends in copies.
func (c Cluster) SetThrottle(ctx context.Context, bytesPerSecond int64) error {
	return c.order(ctx, protocol.Order{Throttle: &bytesPerSecond})
}

func (c Cluster) order(ctx context.Context, o protocol.Order) error {
	_, err := await(ctx, c, protocol.Command, o)
	return err
}
