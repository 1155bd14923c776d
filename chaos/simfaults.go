package chaos

import (
	"runtime"
	"strings"
	"time"

	"github.com/onehop-go/onehop/chaos/simnet"
)

const (
	// powerCutWait is how long a power cut waits for a sync to interrupt.
	powerCutWait = 200 * time.Millisecond
	// powerCutYields lets a node that does not wait for its sync give itself away.
	powerCutYields = 20
)

// simulation fails the cluster, and returns nil, unless it is simulated and knows the names.
func (c *Cluster) simulation(step string, names ...string) *simulation {
	s, ok := c.world.(*simulation)
	if !ok {
		c.failf("%s needs a simulated cluster", step)
	}
	if !c.knows(names...) {
		return nil
	}
	return s
}

// Net returns the simulated network, for faults and hosts beyond those offered here.
func (c *Cluster) Net() *simnet.Network {
	if s := c.simulation("Net"); s != nil {
		return s.net
	}
	return nil
}

// IP returns a node's or client's address on the simulated network.
func (c *Cluster) IP(name string) string {
	if s := c.simulation("IP", name); s != nil {
		return s.ip(name)
	}
	return ""
}

// CutOneWay stops what one node or client sends to others, but not what they
// send back. Simulated only.
func (c *Cluster) CutOneWay(from string, to ...string) {
	if s := c.simulation("CutOneWay", append([]string{from}, to...)...); s != nil {
		c.Notef("cut %s -> %s", from, strings.Join(to, " "))
		for _, other := range to {
			s.net.Cut(s.ip(from), s.ip(other))
		}
	}
}

// Deafen lets a node or client send, but not receive. Simulated only.
func (c *Cluster) Deafen(name string) {
	c.onEachLink("Deafen", name, "deafen "+name, func(n *simnet.Network, ip, other string) { n.Cut(other, ip) })
}

// Delay adds d to all that a node or client sends and receives. Simulated only.
func (c *Cluster) Delay(name string, d time.Duration) {
	c.onEachLink("Delay", name, "delay "+name+" by "+d.String(), func(n *simnet.Network, ip, other string) {
		n.SetDelay(ip, other, d)
		n.SetDelay(other, ip, d)
	})
}

// ResetConnections breaks every stream of a node or client. Simulated only.
func (c *Cluster) ResetConnections(name string) {
	c.onEachLink("ResetConnections", name, "reset the connections of "+name, (*simnet.Network).Reset)
}

func (c *Cluster) onEachLink(step, name, event string, harm func(n *simnet.Network, ip, other string)) {
	s := c.simulation(step, name)
	if s == nil {
		return
	}
	c.Notef("%s", event)
	c.locked(func() {
		for _, other := range c.hosts() {
			if other != name {
				harm(s.net, s.ip(name), s.ip(other))
			}
		}
	})
}

// LosePackets drops that fraction, 0 to 1, of all gossip packets. Simulated only.
func (c *Cluster) LosePackets(rate float64) {
	if s := c.simulation("LosePackets"); s != nil {
		c.Notef("lose %.0f%% of packets", 100*rate)
		s.net.SetLoss(rate)
	}
}

// SkewClock makes a node's wall clock jump to offset from the true time. It
// stays so through restarts; zero puts it right. Simulated only.
func (c *Cluster) SkewClock(name string, offset time.Duration) {
	if s := c.simulation("SkewClock", name); s != nil {
		c.Notef("set the clock of %s off by %v", name, offset)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.host(name).skew.Store(int64(offset))
	}
}

// FailDisk makes a node's syncs fail until it is restarted. The node may end
// by itself, and loses what it had not synced. Simulated only.
func (c *Cluster) FailDisk(name string) { c.harmDisk("FailDisk", "fail", name, failingSyncs()) }

// FillDisk is like [Cluster.FailDisk], but writes fail, for lack of space.
func (c *Cluster) FillDisk(name string) { c.harmDisk("FillDisk", "fill", name, noSpace()) }

func (c *Cluster) harmDisk(step, verb, name string, fault *diskFault) {
	if c.simulation(step, name) == nil {
		return
	}
	c.Notef("%s the disk of %s", verb, name)
	n := c.node(name)
	c.locked(func() {
		if l, ok := n.life.(*simLife); ok {
			n.badDisk = true
			l.disk.fault.Store(fault)
		}
	})
}

// PowerCut silences nodes at one instant, and drops all or some of what they
// had not synced. It strikes as one of them is about to sync, if that happens
// within 200 ms. Simulated only.
func (c *Cluster) PowerCut(names ...string) {
	s := c.simulation("PowerCut", names...)
	if s == nil {
		return
	}
	trap := &syncTrap{sprung: make(chan struct{}, 1), release: make(chan struct{})}
	defer close(trap.release)
	var lives []*simLife
	for _, name := range names {
		if l, ok := c.take(c.node(name)).(*simLife); ok {
			l.disk.trap.Store(trap)
			lives = append(lives, l)
		}
	}
	select {
	case <-trap.sprung:
	case <-time.After(powerCutWait):
	}
	// No fake time may pass from here on: a trapped sync may hold a mutex.
	for range powerCutYields {
		runtime.Gosched()
	}
	c.Notef("cut the power of %s", strings.Join(names, ", "))
	for _, l := range lives {
		l.wire.PowerOff()
	}
	for _, l := range lives {
		s.mu.Lock()
		unsyncedPercent := 50 * s.rng.IntN(2)
		s.mu.Unlock()
		l.bury(unsyncedPercent)
	}
}
