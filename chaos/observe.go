package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/ring"
)

// glanceLimit bounds one look at a cluster that may be in no state to answer.
const glanceLimit = time.Second

// Nodes lists the nodes that have not left or been destroyed, running or not.
func (c *Cluster) Nodes() []string { return c.names(func(n *node) bool { return !n.gone }) }

// Running lists the nodes that run, frozen ones included.
func (c *Cluster) Running() []string { return c.names(func(n *node) bool { return n.life != nil }) }

// Addr returns the address at which a node listens, or last listened.
func (c *Cluster) Addr(name string) string { return c.state(c.node(name)).addr }

// Seeds returns what a client should dial. In a simulation that is one host
// name, which follows the nodes to new addresses.
func (c *Cluster) Seeds() []string { return c.world.seeds(c.addrs()) }

// addrs lists the nodes' addresses, with those likely to answer first.
func (c *Cluster) addrs() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var well, harmed []string
	for _, n := range c.nodes {
		switch {
		case n.gone || n.addr == "":
		case n.life == nil || n.frozen || n.leaving || c.isolated[n.name]:
			harmed = append(harmed, n.addr)
		default:
			well = append(well, n.addr)
		}
	}
	return append(well, harmed...)
}

// Topology asks the cluster for its topology. If no node answers within a
// second, it returns the newest that it has seen.
func (c *Cluster) Topology() *ring.Topology {
	cl := c.ClientAt(operator)
	if cl == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, glanceLimit)
	defer cancel()
	_ = cl.Refresh(ctx) // a harmed cluster need not answer
	return cl.Topology()
}

// Replicas names the nodes that are in sync for a key, the primary first.
func (c *Cluster) Replicas(key string) []string {
	t := c.Topology()
	return memberNames(t, t.Range(t.Locate(t.Tables()[0].AppendRowKey(nil, key))).InSync)
}

// Primary names the node that serves a key.
func (c *Cluster) Primary(key string) string { return c.Replicas(key)[0] }

// KeyOn returns a key for which the node is primary.
func (c *Cluster) KeyOn(name string) string {
	const tries = 100_000
	t := c.Topology()
	for i := range tries {
		if key := fmt.Sprintf("on/%s/%d", name, i); t.Members()[t.Route(t.Tables()[0], key)].Name == name {
			return key
		}
	}
	c.failf("%q is primary for no key; let the cluster settle first", name)
	return ""
}

// Steward names the Raft leader, which decides the topology. It waits for there to be one.
func (c *Cluster) Steward() string {
	var name string
	c.Await("a steward", func() bool {
		name = c.glance().Steward
		return name != ""
	})
	return name
}

// glance returns the cluster's status, or a blank one if it gives none.
func (c *Cluster) glance() admin.Status {
	ctx, cancel := context.WithTimeout(c.ctx, glanceLimit)
	defer cancel()
	status, err := c.Admin().Status(ctx)
	if err != nil {
		return admin.Status{}
	}
	return status
}

func memberNames(t *ring.Topology, ids []ring.NodeID) []string {
	var names []string
	for _, id := range ids {
		if m, ok := t.Member(id); ok && !slices.Contains(names, m.Name) {
			names = append(names, m.Name)
		}
	}
	return names
}
