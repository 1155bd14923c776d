package chaos

import (
	"context"
	"fmt"
	"time"

	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	awaitPoll = 10 * time.Millisecond
	// settleTry bounds one wait, since the number of running nodes may change under it.
	settleTry = 5 * time.Second
)

// Await polls until done reports true. If that takes longer than settling may,
// it fails the cluster, saying what it waited for.
func (c *Cluster) Await(what string, done func() bool) {
	ctx, cancel := context.WithTimeout(c.ctx, c.patience())
	defer cancel()
	for !done() {
		if !wait.For(ctx, awaitPoll) {
			c.failf("waited in vain for %s: %w", what, ctx.Err())
			return
		}
	}
}

// Settle waits until drains have ended, exactly the running nodes are up,
// nothing is moving, and every range has all its copies.
func (c *Cluster) Settle() { c.fail(c.settle()) }

func (c *Cluster) settle() error {
	ctx, cancel := context.WithTimeout(c.ctx, c.patience())
	defer cancel()
	for {
		status, err := c.trySettle(ctx)
		if err == nil {
			c.Notef("settled: %d nodes, epoch %d, steward %s", len(status.Nodes), status.Epoch, status.Steward)
			return nil
		}
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < settleTry || !wait.For(ctx, awaitPoll) {
			return fmt.Errorf("%w within %v: %w", ErrNotSettled, c.patience(), err)
		}
	}
}

func (c *Cluster) trySettle(ctx context.Context) (admin.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, settleTry)
	defer cancel()
	for {
		leaving := c.names(func(n *node) bool { return n.leaving })
		if len(leaving) == 0 {
			return c.Admin().Wait(ctx, len(c.Running()))
		}
		if !wait.For(ctx, awaitPoll) {
			return admin.Status{}, fmt.Errorf("%v has not left; the cluster waits for %q", leaving, c.glance().Waiting)
		}
	}
}

func (c *Cluster) patience() time.Duration { return settleLimit + c.opts.Settings.Grace }
