package ring

import (
	"maps"
	"math"
	"slices"
	"testing"
)

var evened = []Strategy{Ketama, Fixed, Ordered, Dynamic}

func (c *trial) requestSkew() float64 {
	served := map[NodeID]float64{}
	for _, r := range c.Ranges() {
		served[r.Primary()] += c.loads[r.Start].Requests
	}
	return c.skew(served)
}

// rest calls Even until it changes nothing, and returns how often it did and
// the bytes that it copied.
func (c *trial) rest(t *testing.T) (rounds int, copied float64) {
	t.Helper()
	for changed := true; changed; rounds++ {
		if copied += c.edit(func(d *Draft) { changed = d.Even() }); rounds > 2 {
			t.Fatal("it does not come to rest")
		}
	}
	c.checkHomes(t)
	return rounds - 1, copied
}

// evenLoad is 10 GiB and 10,000 requests a second, spread evenly.
func (c *trial) evenLoad(r Range) Load {
	part := 1 / float64(c.Len())
	if c.TableAt(0).Strategy == Ketama {
		part = share(r.positions())
	}
	return Load{Bytes: int64(part * (10 << 30)), Requests: part * 10_000}
}

// skewed multiplies the load of member 1's primaries.
func (c *trial) skewed(bytes, requests float64) {
	c.measure(func(r Range) Load {
		l := c.evenLoad(r)
		if r.Primary() == 1 {
			l = Load{Bytes: int64(float64(l.Bytes) * bytes), Requests: l.Requests * requests}
		}
		return l
	})
}

func TestEvenMovesFewBytes(t *testing.T) {
	for _, s := range evened {
		for _, replicas := range []int{1, 3} {
			c := newTrial(1, s, replicas, 600, nodes(9))
			c.skewed(4, 1)
			before := c.storedSkew()
			_, total, _ := c.stored()
			_, copied := c.rest(t)
			least := (before - aim) * total / 9
			t.Logf("%v, %d replicas: stored %.2f to %.2f, copying %.2f of the least; requests %.2f", s, replicas, before, c.storedSkew(), copied/least, c.requestSkew())
			if before < 1.4 || c.storedSkew() > nearEnough || copied > 1.1*least || c.requestSkew() > sideEffect {
				t.Error("that is too much")
			}
		}
	}
}

func TestEvenSpreadsRequests(t *testing.T) {
	for _, s := range evened {
		for replicas, factor := range map[int]float64{1: 1.6, 3: 3} {
			c := newTrial(1, s, replicas, 600, zoned(nodes(9)))
			c.skewed(1, factor)
			before := c.requestSkew()
			_, copied := c.rest(t)
			if before < 1.4 || c.requestSkew() > 1.12 || c.storedSkew() > sideEffect || (copied > 0) != (replicas == 1) {
				t.Errorf("%v, %d replicas: requests %.2f to %.2f, copying %v; stored %.2f", s, replicas, before, c.requestSkew(), copied, c.storedSkew())
			}
		}
	}
}

func TestEvenLeavesAlone(t *testing.T) {
	for name, tc := range map[string]struct {
		strategy Strategy
		prepare  func(*trial)
	}{
		"jump":        {Jump, func(c *trial) { c.skewed(5, 5) }},
		"a mild skew": {Fixed, func(c *trial) { c.skewed(1.25, 1.25) }},
		"a small excess": {Fixed, func(c *trial) {
			c.skewed(5, 5)
			c.measure(func(r Range) Load { return Load{c.loads[r.Start].Bytes / 1000, c.loads[r.Start].Requests / 100} })
		}},
		"a ring on the move": {Fixed, func(c *trial) {
			c.skewed(5, 5)
			c.Topology = edit(c.Topology, func(d *Draft) { d.SetReplicas(0, d.Range(0).Home[:2], nil) })
		}},
		"a dominant range": {Ordered, func(c *trial) {
			c.skewed(1, 1)
			c.loads[c.Range(7).Start] = Load{Bytes: 100 << 30, Requests: 100_000}
		}},
		"nonsense": {Fixed, func(c *trial) {
			c.skewed(-1e-9, math.NaN())
		}},
	} {
		c := newTrial(1, tc.strategy, 3, 200, nodes(6))
		tc.prepare(c)
		d := c.Edit()
		d.SetLoads(func(s Span) Load { return c.loads[s.Start] })
		if d.Even() || d.Changed() {
			t.Errorf("%s: Even changed something", name)
		}
	}
}

func TestEvenCountsRangesWithoutLoad(t *testing.T) {
	for _, tc := range []struct{ nodes, replicas, ranges, copies, primaries int }{
		{3, 1, 2, 1, 1}, {3, 3, 6, 6, 2}, {4, 1, 8, 2, 2}, {6, 3, 12, 7, 3}, {10, 3, 100, 33, 12},
	} {
		c := newTrial(1, Ordered, tc.replicas, tc.ranges, nodes(tc.nodes))
		c.measure(func(Range) Load { return Load{} })
		c.edit(func(d *Draft) {
			for i := range d.Len() {
				d.Rehome(i, []NodeID{1, 2, 3}[:tc.replicas])
			}
		})
		c.rest(t)
		copies, primaries := map[NodeID]int{}, map[NodeID]int{}
		for _, r := range c.Ranges() {
			primaries[r.Primary()]++
			for _, id := range r.Home {
				copies[id]++
			}
		}
		if slices.Max(slices.Collect(maps.Values(copies))) > tc.copies || slices.Max(slices.Collect(maps.Values(primaries))) > tc.primaries {
			t.Errorf("%+v: the copies are %v and the primaries %v", tc, copies, primaries)
		}
	}
}

func TestEvenComesToRestUnderNoise(t *testing.T) {
	for seed := range scale(24, 600) {
		s, list := evened[seed%4], nodes(6+3*(seed%3))
		if seed%5 < 2 {
			list = zoned(list)
		}
		c := newTrial(seed, s, 1+seed/4%3, []int{12, 60, 300}[seed/2%3], list)
		heavyTail := func() float64 { return math.Exp(2 * c.random.NormFloat64()) }
		c.measure(func(Range) Load { return Load{Bytes: int64(heavyTail() * (8 << 20)), Requests: 100 * heavyTail()} })
		bytes, requests := c.storedSkew(), c.requestSkew()
		c.rest(t)
		if c.storedSkew() > max(bytes, tolerated)/almostAll || c.requestSkew() > max(requests, tolerated)/almostAll {
			t.Errorf("seed %d: stored %.2f to %.2f, requests %.2f to %.2f", seed, bytes, c.storedSkew(), requests, c.requestSkew())
		}

		steady, changes := c.loads, 0
		for range 12 {
			c.measure(func(r Range) Load {
				return Load{Bytes: steady[r.Start].Bytes, Requests: steady[r.Start].Requests * (0.95 + 0.1*c.random.Float64())}
			})
			rounds, _ := c.rest(t)
			changes += rounds
		}
		if changes > 2 {
			t.Errorf("seed %d: noise caused %d more rounds", seed, changes)
		}
	}
}
