package ring

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestFixedDealsWholePartitions(t *testing.T) {
	counts := func(r *Ring) map[string]int {
		owned := map[string]int{}
		for _, n := range r.Arcs() {
			owned[n.Name]++
		}
		return owned
	}
	ten := must(New(Fixed, nodes(10), Partitions(1000)))
	if got := slices.Sorted(maps.Values(counts(ten))); !slices.Equal(got, slices.Repeat([]int{100}, 10)) {
		t.Errorf("ten nodes have %v", got)
	}
	eleven := must(ten.Add(node(10)))
	if got := slices.Sorted(maps.Values(counts(eleven))); len(got) != 11 || got[0] != 90 || got[10] != 91 || !slices.Equal(ten.arcs.lasts, eleven.arcs.lasts) {
		t.Errorf("eleven nodes have %v", got)
	}

	few := must(New(Fixed, nodes(5), Partitions(3)))
	if got := counts(must(few.Remove(few.Owner("key").Name))); len(got) != 3 {
		t.Errorf("three partitions on four nodes are dealt as %v", got)
	}
}

// A trial is a cluster of one table, with a known load.
type trial struct {
	*Topology
	random *rand.Rand
	loads  map[string]Load // by a range's start; nil where its width is its size
}

// newTrial founds a cluster on the nodes. Where the data decides, it has the
// given number of ranges, between half full and full.
func newTrial(seed int, s Strategy, replicas, ranges int, list []Node) *trial {
	c := &trial{random: rand.New(rand.NewPCG(uint64(seed), 9))}
	settings := Settings{Strategy: s, Replicas: replicas}
	if s == Fixed || s == Dynamic {
		settings.Partitions = ranges
	}
	c.Topology = must(Found(7, Member{Node: list[0], ID: 1}, settings))
	c.edit(func(d *Draft) {
		for i := 1; s == Ordered && i < ranges; i++ {
			table := d.TableAt(0)
			check(d.Split(i-1, table.Cut(table.AppendRowKey(nil, fmt.Sprintf("%05d", i))), false))
		}
	})
	if s.splits() {
		c.measure(func(Range) Load { return Load{Bytes: 32<<20 + c.random.Int64N(32<<20)} })
	}
	c.edit(func(d *Draft) {
		for i, n := range list[1:] {
			d.SetMember(Member{Node: n, ID: NodeID(i + 2), Phase: Active})
			d.Place(NodeID(i + 2))
		}
	})
	return c
}

func (c *trial) measure(load func(Range) Load) {
	loads := map[string]Load{}
	for _, r := range c.Ranges() {
		loads[r.Start] = load(r)
	}
	c.loads = loads
}

func (c *trial) size(r Range) float64 {
	if c.loads == nil {
		return share(r.positions())
	}
	return float64(c.loads[r.Start].Bytes)
}

// edit makes a change and lets it settle. It returns the size of the new copies.
func (c *trial) edit(change func(*Draft)) (copied float64) {
	c.Topology = edit(c.Topology, func(d *Draft) {
		d.SetLoads(func(s Span) Load { return c.loads[s.Start] })
		change(d)
		for i := range d.Len() {
			r := d.Range(i)
			for _, id := range r.Home {
				if !r.Holds(id) {
					copied += c.size(r)
				}
			}
		}
		settle(d)
	})
	return copied
}

// stored returns the size of each member's copies, of all, and of the largest.
func (c *trial) stored() (each map[NodeID]float64, total, largest float64) {
	each = map[NodeID]float64{}
	for _, r := range c.Ranges() {
		for _, id := range r.Home {
			each[id] += c.size(r)
			total += c.size(r)
		}
		largest = max(largest, c.size(r))
	}
	return each, total, largest
}

// skew returns the greatest of the amounts, as a multiple of its member's share.
func (c *trial) skew(amounts map[NodeID]float64) float64 {
	var total, weight, most float64
	for _, m := range c.Members() {
		total, weight = total+amounts[m.ID], weight+float64(m.weight())
		most = max(most, amounts[m.ID]/float64(m.weight()))
	}
	return most * weight / total
}

func (c *trial) storedSkew() float64 {
	each, _, _ := c.stored()
	return c.skew(each)
}

// checkHomes checks that every range has all its copies, and outlives any zone.
func (c *trial) checkHomes(t *testing.T) {
	t.Helper()
	for _, r := range c.Ranges() {
		zones := map[string]bool{}
		for _, id := range r.Home {
			m, _ := c.Member(id)
			zones[m.Zone] = true
		}
		if len(r.Home) != c.TableAt(0).Replicas || !zones[""] && len(zones) < min(len(r.Home), 3) {
			t.Fatalf("%+v is in the zones %v", r, zones)
		}
	}
}

// zoned spreads the nodes over three zones.
func zoned(list []Node) []Node {
	for i := range list {
		list[i].Zone = fmt.Sprint("zone", i%3)
	}
	return list
}

func TestWholeRangesMoveLittleMoreThanTheyMust(t *testing.T) {
	for _, s := range []Strategy{Ordered, Dynamic} {
		worstJoin, worstLeave, worstSkew := 0.0, 0.0, 0.0
		for seed := range scale(12, 200) {
			replicas, ranges, list := 1+seed%3, []int{5, 40, 400, 400}[seed%4], nodes(6+3*(seed%5))
			if seed%2 == 1 {
				list[2].Weight = 2
			}
			c := newTrial(seed, s, replicas, ranges, list)
			for id := NodeID(100); id < 104; id++ {
				_, total, largest := c.stored()
				joined := (c.edit(func(d *Draft) { admit(d, id) }) - largest) / (total / float64(len(c.Members())+seed%2))
				c.checkHomes(t)

				leaver := c.Members()[3+c.random.IntN(len(list)-3)].ID
				held, _, _ := c.stored()
				left := c.edit(func(d *Draft) { d.Unplace(leaver) }) / max(held[leaver], 1)
				c.edit(func(d *Draft) { d.RemoveMember(leaver) })
				c.checkHomes(t)
				if worstJoin, worstLeave = max(worstJoin, joined), max(worstLeave, left); ranges == 400 {
					worstSkew = max(worstSkew, c.storedSkew())
				}
			}
		}
		t.Logf("%v: a join copies %.3f of the minimum, less one range, and a leave %.3f; stored %.3f", s, worstJoin, worstLeave, worstSkew)
		if worstJoin > 1.05 || worstLeave > 1.05 || worstSkew > 1.1 {
			t.Error("want at most 1.05, 1.05 and 1.1")
		}
	}
}

// After splits, all ranges are where the first one was.
func TestJoinerTakesOnlyItsShareOfALopsidedRing(t *testing.T) {
	c := newTrial(1, Ordered, 3, 100, nodes(8))
	c.edit(func(d *Draft) {
		for i := range d.Len() {
			d.Rehome(i, []NodeID{1, 2, 3})
		}
	})
	_, total, largest := c.stored()
	if copied := c.edit(func(d *Draft) { admit(d, 9) }); math.Abs(copied-total/9) > largest {
		t.Errorf("it copied %.3f of its share", copied*9/total)
	}
}

func TestEveryStrategyOutlivesAZone(t *testing.T) {
	for _, s := range strategies {
		list := zoned(nodes(8))
		c := newTrial(1, s, 3, 200, list[:6])
		c.checkHomes(t)
		for step, change := range []func(*Draft){
			func(d *Draft) { d.SetMember(Member{Node: list[6], ID: 7}); d.Place(7) },
			func(d *Draft) { check(d.SetReplicaCount("default", 2)) },
			func(d *Draft) { d.Unplace(2) },
			func(d *Draft) { check(d.SetReplicaCount("default", 4)) },
		} {
			t.Logf("%v, step %d", s, step)
			c.edit(change)
			c.checkHomes(t)
		}
	}
}

func TestReplicaCountChangesMinimallyAndEvenly(t *testing.T) {
	for _, s := range strategies {
		c := newTrial(1, s, 3, 500, nodes(7))
		for _, n := range []int{5, 2, 1, 3} {
			before := c.Topology
			_, total, _ := c.stored()
			was := float64(c.TableAt(0).Replicas)
			copied := c.edit(func(d *Draft) { check(d.SetReplicaCount("default", n)) })
			c.checkHomes(t)
			if want := total / was * max(float64(n)-was, 0); math.Abs(copied-want) > 1e-6*total || c.storedSkew() > 1.05 {
				t.Errorf("%v, %v to %d replicas: copied %v, want %v; stored %.3f", s, was, n, copied, want, c.storedSkew())
			}
			for i, r := range c.Ranges() {
				if r.Primary() != before.Range(i).Primary() {
					t.Fatalf("%v: %+v became %+v", s, before.Range(i), r)
				}
			}
		}
	}
}
