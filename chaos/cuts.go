package chaos

import (
	"maps"
	"slices"
	"strings"
)

// Cut cuts a node or client off from all others, including those that start
// later. Traffic is held or lost, never refused.
func (c *Cluster) Cut(name string) {
	if !c.knows(name) {
		return
	}
	c.Notef("cut %s off", name)
	c.locked(func() { c.isolated[name] = true })
	c.applyCuts()
}

// Partition cuts each node or client of one side off from each of the other.
// Those on neither side still reach both.
func (c *Cluster) Partition(side, other []string) {
	if !c.knows(slices.Concat(side, other)...) {
		return
	}
	c.Notef("partition %s | %s", strings.Join(side, " "), strings.Join(other, " "))
	c.locked(func() {
		for _, a := range side {
			for _, b := range other {
				c.cuts[[2]string{a, b}] = true
			}
		}
	})
	c.applyCuts()
}

// Heal ends every cut, delay and packet loss.
func (c *Cluster) Heal() {
	c.Notef("heal the network")
	c.locked(func() {
		clear(c.cuts)
		clear(c.isolated)
		c.world.heal()
	})
}

// Mend undoes every fault but a node's destruction and a clock's skew: it
// heals the network, thaws, repairs disks, and restarts the nodes that are down.
func (c *Cluster) Mend() {
	c.Heal()
	for _, name := range c.Nodes() {
		c.revive(name)
	}
}

// revive brings a node back from whatever ails it, unless it is gone for good.
func (c *Cluster) revive(name string, changes ...Change) {
	n := c.node(name)
	c.Thaw(name)
	if now := c.state(n); now.badDisk && now.life != nil {
		c.Kill(name) // it may be about to notice
	}
	if now := c.state(n); now.life == nil && !now.gone {
		c.Restart(name, changes...)
	}
}

// applyCuts tells the world of every cut, as hosts come and change address.
func (c *Cluster) applyCuts() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for link := range c.cuts {
		c.world.cut(link[0], link[1])
	}
	for a := range c.isolated {
		for _, b := range c.hosts() {
			if a != b {
				c.world.cut(a, b)
			}
		}
	}
}

// hosts names every node and client. The caller holds the lock.
func (c *Cluster) hosts() []string {
	hosts := slices.Sorted(maps.Keys(c.clients))
	for _, n := range c.nodes {
		hosts = append(hosts, n.name)
	}
	return hosts
}

// knows fails the cluster unless each name is a node's or a client's.
func (c *Cluster) knows(names ...string) bool {
	var hosts []string
	c.locked(func() { hosts = c.hosts() })
	for _, name := range names {
		if !slices.Contains(hosts, name) {
			c.failf("there is no node or client %q; there are %v", name, hosts)
			return false
		}
	}
	return true
}
