package local

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onehop-go/onehop/client/admin"
)

const (
	settleTimeout = 2 * time.Minute
	settleTry     = 5 * time.Second
	settlePoll    = 50 * time.Millisecond
)

// Settle waits until the cluster is settled with all of c.Nodes up, and none
// down, or until only an operator can take it further. Nodes that someone
// else started may be members too.
func (c *Cluster) Settle(ctx context.Context) (admin.Status, error) {
	ctx, cancel := c.watchful(ctx)
	defer cancel()
	for {
		try, cancel := context.WithTimeout(ctx, settleTry)
		status, err := c.Admin().Wait(try, 0)
		cancel()
		switch p := status.Plan; {
		case err == nil && c.allUp(status), err != nil && status.Moving == 0 && p.Ranges > 0 && (p.Paused || p.Unapproved > 0):
			return status, nil
		case err != nil && ctx.Err() != nil:
			return status, blame(ctx, err)
		}
		time.Sleep(settlePoll)
	}
}

func (c *Cluster) allUp(status admin.Status) bool {
	up := make(map[string]bool)
	for _, node := range status.Nodes {
		if node.State != "up" {
			return false
		}
		up[node.Name] = true
	}
	return !slices.ContainsFunc(c.Nodes, func(p *Process) bool { return !up[p.Name] })
}

var errNodeEnded = errors.New("ended unexpectedly")

// watchful bounds a wait, and ends it early if a node exits.
func (c *Cluster) watchful(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	ctx, fail := context.WithCancelCause(ctx)
	for _, p := range c.Nodes {
		go func() {
			select {
			case <-p.done:
				fail(fmt.Errorf("%s %w: %s", p.Name, errNodeEnded, p.Ending()))
			case <-ctx.Done():
			}
		}()
	}
	return ctx, func() {
		fail(nil)
		cancel()
	}
}

// blame prefers a node's exit, or an interruption, to the failure of the wait that it cut short.
func blame(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, errNodeEnded) {
		return cause
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return err
}
