package chaos

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode"
)

// fault is one kind of harm that a storm can do.
type fault struct {
	weight int // how often, against the others
	reach  reach
	ends   bool // the victim's process ends
	wire   bool // it harms the network
	moves  bool // ranges start to move
	nodes  int  // change in the number of nodes
	strike strike
}

// A strike does the harm, and returns what ends it, if anything does.
type strike func(c *Cluster, victim string, rng *rand.Rand) (undo func())

// reach is how much of the cluster a fault puts out of action.
type reach uint8

const (
	nobody    reach = iota
	oneNode         // for a time
	manyNodes       // for a time
	aStore          // for good
)

// faults lists what a storm can do to this kind of cluster.
func (c *Cluster) faults() []*fault {
	onDisk := c.opts.Store != vnode.Memory
	faults := []*fault{
		{weight: 6, reach: oneNode, ends: true, strike: until(kill)},
		{weight: 3, reach: oneNode, ends: true, strike: until((*Cluster).Stop)},
		{weight: 2, reach: oneNode, ends: true, strike: until(kill, AtNewAddress)},
		{weight: 2, reach: aStore, strike: wipe},
		{weight: 1, reach: aStore, nodes: -1, strike: once((*Cluster).Destroy)},
		{weight: 4, moves: true, nodes: +1, strike: once(func(c *Cluster, _ string) { c.Join() })},
		{weight: 4, moves: true, nodes: -1, strike: once((*Cluster).Drain)},
		{weight: 3, reach: oneNode, wire: true, strike: untilHealed((*Cluster).Cut)},
		{weight: 4, reach: oneNode, wire: true, strike: untilHealed(cutFromNodes)},
		{weight: 3, reach: manyNodes, wire: true, strike: split},
		{weight: 2, reach: manyNodes, wire: true, strike: cutLink},
	}
	if c.opts.Simulated || canFreeze {
		faults = append(faults, &fault{weight: 4, reach: oneNode, strike: freeze})
	}
	if onDisk {
		faults = append(faults, &fault{weight: 1, reach: manyNodes, strike: all((*Cluster).Kill)})
	}
	if !c.opts.Simulated {
		return faults
	}
	faults = append(faults,
		&fault{weight: 3, reach: oneNode, ends: true, strike: until(powerCut)},
		&fault{weight: 2, reach: manyNodes, wire: true, strike: cutOneWay},
		&fault{weight: 1, reach: oneNode, wire: true, strike: untilHealed((*Cluster).Deafen)},
		&fault{weight: 2, reach: oneNode, wire: true, strike: delay},
		&fault{weight: 2, reach: manyNodes, wire: true, strike: losePackets},
		&fault{weight: 3, strike: once((*Cluster).ResetConnections)},
		&fault{weight: 3, strike: skew},
	)
	if onDisk {
		faults = append(faults,
			&fault{weight: 2, reach: manyNodes, strike: all((*Cluster).PowerCut)},
			&fault{weight: 1, reach: oneNode, strike: until((*Cluster).FailDisk)},
			&fault{weight: 1, reach: oneNode, strike: until((*Cluster).FillDisk)},
		)
	}
	return faults
}

func kill(c *Cluster, victim string)     { c.Kill(victim) }
func powerCut(c *Cluster, victim string) { c.PowerCut(victim) }

// once makes a fault that needs no repair.
func once(harm func(*Cluster, string)) strike {
	return func(c *Cluster, victim string, _ *rand.Rand) func() {
		harm(c, victim)
		return nil
	}
}

// until makes a fault that lasts until its victim is restarted.
func until(harm func(*Cluster, string), changes ...Change) strike {
	return func(c *Cluster, victim string, _ *rand.Rand) func() {
		harm(c, victim)
		return func() { c.revive(victim, changes...) }
	}
}

func untilHealed(harm func(*Cluster, string)) strike {
	return func(c *Cluster, victim string, _ *rand.Rand) func() {
		harm(c, victim)
		return c.Heal
	}
}

// all makes a fault that ends every node at once. They return in any order.
func all(harm func(*Cluster, ...string)) strike {
	return func(c *Cluster, _ string, rng *rand.Rand) func() {
		victims := shuffled(rng, c.Running())
		harm(c, victims...)
		return func() {
			for _, name := range victims {
				c.revive(name)
				wait.For(c.ctx, between(rng, time.Millisecond, time.Second))
			}
		}
	}
}

// wipe erases the disk at once, so that it is gone whoever restarts the node.
func wipe(c *Cluster, victim string, _ *rand.Rand) func() {
	c.Kill(victim)
	c.Notef("erase the disk of %s", victim)
	c.fail(c.world.erase(victim))
	return func() { c.revive(victim) }
}

func freeze(c *Cluster, victim string, _ *rand.Rand) func() {
	c.Freeze(victim)
	return func() { c.Thaw(victim) }
}

// cutFromNodes leaves clients free to ask a node that is being replaced.
func cutFromNodes(c *Cluster, victim string) { c.Partition([]string{victim}, c.others(victim)) }

// split makes two sides of any size. Each client is on one of them, or reaches both.
func split(c *Cluster, victim string, rng *rand.Rand) func() {
	others := shuffled(rng, c.others(victim))
	n := rng.IntN(len(others)/2 + 1)
	sides := [3][]string{append([]string{victim}, others[:n]...), others[n:]}
	for _, name := range c.clientNames() {
		i := rng.IntN(len(sides))
		sides[i] = append(sides[i], name)
	}
	c.Partition(sides[0], sides[1])
	return c.Heal
}

// cutLink parts the victim from one node or client, which the rest still reach.
func cutLink(c *Cluster, victim string, rng *rand.Rand) func() {
	others := shuffled(rng, append(c.others(victim), c.clientNames()...))
	c.Partition([]string{victim}, others[:min(1, len(others))])
	return c.Heal
}

// cutOneWay includes clients, so that writes land and their replies do not.
func cutOneWay(c *Cluster, victim string, rng *rand.Rand) func() {
	others := shuffled(rng, append(c.others(victim), c.clientNames()...))
	c.CutOneWay(victim, others[rng.IntN(max(1, len(others))):]...)
	return c.Heal
}

func delay(c *Cluster, victim string, rng *rand.Rand) func() {
	c.Delay(victim, between(rng, 5*time.Millisecond, time.Second))
	return c.Heal
}

func losePackets(c *Cluster, _ string, rng *rand.Rand) func() {
	c.LosePackets(float64(1+rng.IntN(10)) / 10)
	return c.Heal
}

func skew(c *Cluster, victim string, rng *rand.Rand) func() {
	c.SkewClock(victim, between(rng, 100*time.Millisecond, 48*time.Hour)*time.Duration(1-2*rng.IntN(2)))
	return func() { c.SkewClock(victim, 0) }
}

func (c *Cluster) others(name string) []string {
	return c.names(func(n *node) bool { return !n.gone && n.name != name })
}

// clientNames lists the clients, but for the harness's own.
func (c *Cluster) clientNames() (names []string) {
	c.locked(func() { names = c.hosts()[:len(c.clients)] })
	return slices.DeleteFunc(names, func(name string) bool { return name == operator })
}

func shuffled(rng *rand.Rand, names []string) []string {
	rng.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names
}
