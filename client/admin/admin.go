// Package admin operates a cluster: founding it, describing it, draining
// nodes, and recovering from losses.
//
// Each change is agreed by a majority of the voters before its call returns. A
// call waits through elections, so give its context a deadline.
package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/secure"
)

type (
	// Status describes a cluster.
	Status = protocol.ClusterStatus
	// NodeStatus describes a member.
	NodeStatus = protocol.NodeStatus
	// TableStatus describes a table.
	TableStatus = protocol.TableStatus
	// HotKey is one of the keys that get the most requests.
	HotKey = protocol.HotKey
	// Plan is what has yet to move, and the controls on moving it.
	Plan = protocol.Plan
	// PlannedNode is a member's part of the cluster, before and after a plan.
	PlannedNode = protocol.PlannedNode
	// Recovery says what recovering a cluster gives up.
	Recovery = protocol.Recovery
	// Holdings is what one node stores.
	Holdings = protocol.Holdings
	// Digest sums up a copy of a range.
	Digest = protocol.Digest
)

// Cluster says how to reach a cluster. Each call makes its own connections.
type Cluster struct {
	Seeds       []string
	Network     transport.Network   // nil for the operating system's
	Credentials *secure.Credentials // nil if the cluster has no secret
}

// Dial returns a client that reaches the cluster in the same way.
func (c Cluster) Dial(ctx context.Context, opts ...client.Option) (*client.Client, error) {
	return client.Dial(ctx, c.Seeds, append([]client.Option{client.WithNetwork(c.network())}, opts...)...)
}

// Init founds a cluster on the first seed that answers, waiting for one to
// listen until ctx ends. If that node or any that it can reach is in a cluster
// already, Init changes nothing and returns false.
func (c Cluster) Init(ctx context.Context, s ring.Settings) (founded bool, err error) {
	if err := s.Validate(); err != nil {
		return false, err
	}
	err = poll(ctx, func() (bool, error) {
		founded, err = ask(ctx, c, protocol.Init, s)
		return !errors.Is(err, client.ErrUnavailable), err
	})
	return founded, err
}

// Status describes the cluster.
func (c Cluster) Status(ctx context.Context) (Status, error) {
	return ask(ctx, c, protocol.Report, struct{}{})
}

// Wait returns once the cluster is settled with exactly that many nodes up, or
// with any number if nodes is 0. If ctx ends first, the error says what was missing.
func (c Cluster) Wait(ctx context.Context, nodes int) (last Status, err error) {
	turn := 0
	err = poll(ctx, func() (bool, error) {
		turned := c // a seed that is cut off must not be the only one asked
		if turn++; len(c.Seeds) > 0 {
			at := turn % len(c.Seeds)
			turned.Seeds = slices.Concat(c.Seeds[at:], c.Seeds[:at])
		}
		s, err := turned.Status(ctx)
		if err != nil {
			return false, err
		}
		last = s
		switch {
		case !s.Settled:
			return false, fmt.Errorf("not settled: %s", strings.Join(s.Waiting, "; "))
		case nodes != 0 && len(s.Nodes) != nodes:
			return false, fmt.Errorf("%d nodes are up, not %d", len(s.Nodes), nodes)
		}
		return true, nil
	})
	return last, err
}

// Leave drains the named node, which then stops, and returns when it holds
// nothing. A node that is down is given up, and its copies are rebuilt.
func (c Cluster) Leave(ctx context.Context, name string) error {
	before, err := c.Status(ctx)
	if err != nil {
		return err
	}
	others := c // the seed may be the very node that goes
	others.Seeds = nil
	for _, n := range before.Nodes {
		if n.Name != name {
			others.Seeds = append(others.Seeds, n.Addr)
		}
	}
	switch len(others.Seeds) {
	case len(before.Nodes):
		return fmt.Errorf("no member is named %q; `demo-node status` lists them", name)
	case 0:
		return fmt.Errorf("%q is the last node, so nobody can take its rows", name)
	}
	return poll(ctx, func() (bool, error) {
		_, err := ask(ctx, others, protocol.Leave, name)
		return err == nil || errors.Is(err, protocol.ErrRefused), err
	})
}

// Recover is the way out after a majority of voters, or the last copy of a
// range, is lost for good. It gives up every member that does not answer, and
// the rows that only they had. Unless confirm is set, it only tells what that is.
func (c Cluster) Recover(ctx context.Context, confirm bool) (Recovery, error) {
	return ask(ctx, c, protocol.Recover, confirm)
}

// Inspect sums up what the node at addr stores. It reads every row there.
func (c Cluster) Inspect(ctx context.Context, addr string) (Holdings, error) {
	c.Seeds = []string{addr}
	return ask(ctx, c, protocol.Inspect, struct{}{})
}

func (c Cluster) network() transport.Network { return c.Credentials.Network(c.Network) }
