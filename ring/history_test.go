package ring

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var long = flag.Bool("long", false, "run the placement tests with more seeds, nodes and steps")

// scale returns quick, or thorough under -long.
func scale(quick, thorough int) int {
	if *long {
		return thorough
	}
	return quick
}

// figures are ratios to the ideal, and the most arcs per unit of peak weight.
type figures struct{ fullest, moved, stored, copied, arcs float64 }

func (f figures) String() string {
	return fmt.Sprintf("fullest %.4f, moved %.4f, stored %.4f, copied %.4f, ranges per weight %.0f", f.fullest, f.moved, f.stored, f.copied, f.arcs)
}

func (f *figures) raise(g figures) {
	*f = figures{max(f.fullest, g.fullest), max(f.moved, g.moved), max(f.stored, g.stored), max(f.copied, g.copied), max(f.arcs, g.arcs)}
}

// within fails the test if a figure is past its limit; 0 sets none.
func (f figures) within(t *testing.T, limit figures) {
	t.Helper()
	t.Log(f)
	for _, pair := range [][2]float64{{f.fullest, limit.fullest}, {f.moved, limit.moved}, {f.stored, limit.stored}, {f.copied, limit.copied}, {f.arcs, limit.arcs}} {
		if pair[1] > 0 && pair[0] > pair[1] {
			t.Errorf("%.4f is past its limit of %.4f", pair[0], pair[1])
		}
	}
}

// history takes a planner through joins and leaves. It measures them from the
// arcs, and does not rely on the planner's own accounts.
type history struct {
	*testing.T
	plan   *planner
	random *rand.Rand
	nodes  map[NodeID]Node
	ids    []NodeID
	lastID NodeID
	peak   float64
	worst  figures
}

func newHistory(t *testing.T, s Strategy, replicas, seed int) *history {
	p := newPlanner(s, replicas)
	p.partitions = defaultPartitions
	return &history{T: t, plan: p, random: rand.New(rand.NewPCG(uint64(seed), 0)), nodes: map[NodeID]Node{}}
}

type placed struct {
	first, last uint64
	home        [maxReplicas]NodeID
}

func (h *history) snapshot() []placed {
	list := make([]placed, len(h.plan.arcs))
	for i, a := range h.plan.sorted() {
		list[i] = placed{first: a.first, last: a.last}
		for at, holder := range a.home {
			list[i].home[at] = holder.id
		}
	}
	return list
}

func (h *history) add(n Node) NodeID {
	h.lastID++
	h.ids, h.nodes[h.lastID] = append(h.ids, h.lastID), n
	h.plan.join(h.lastID, n)
	h.peak = max(h.peak, h.plan.weight)
	return h.lastID
}

func (h *history) remove(i int) NodeID {
	id := h.ids[i]
	h.ids = slices.Delete(h.ids, i, i+1)
	delete(h.nodes, id)
	h.plan.leave(id)
	return id
}

func (h *history) join(n Node) { h.measure(func() NodeID { return h.add(n) }) }
func (h *history) leave(i int) { h.measure(func() NodeID { return h.remove(i) }) }
func (h *history) leaveAny()   { h.leave(h.random.IntN(len(h.ids))) }

// measure makes a change, which returns the node that came or went, and checks
// coverage, distinct homes, zones, and that only that node's keys moved.
func (h *history) measure(change func() NodeID) {
	before, weightBefore := h.snapshot(), h.plan.weight
	id := change()
	owned, stored := make([]float64, h.lastID+1), make([]float64, h.lastID+1)
	copies := min(h.plan.replicas, len(h.ids))
	zone, zones := h.zones()

	var moved, copied, vacated float64
	next := uint64(0)
	for _, a := range h.snapshot() {
		if a.first != next || a.last < a.first {
			h.Fatalf("an arc covers %x to %x, but the next position is %x", a.first, a.last, next)
		}
		next = a.last + 1
		size, home := share(a.first, a.last), a.home[:copies]
		owned[home[0]] += size
		inZones := 0
		for i, holder := range home {
			if zone[holder] == 0 || slices.Contains(home[:i], holder) || copies < maxReplicas && a.home[copies] != 0 {
				h.Fatalf("home %v is not %d distinct nodes of %v", a.home, copies, h.ids)
			}
			if !slices.ContainsFunc(home[:i], func(other NodeID) bool { return zone[other] == zone[holder] }) {
				inZones++
			}
			stored[holder] += size
		}
		if inZones < min(copies, zones) {
			h.Fatalf("home %v is in %d of %d zones", home, inZones, zones)
		}
		if len(before) == 0 {
			continue
		}
		for before[0].last < a.last {
			before = before[1:]
		}
		was := &before[0]
		if was.first > a.first {
			h.Fatalf("the cut at %x is gone", was.first)
		}
		if was.home[0] != home[0] {
			moved += size
			if was.home[0] != id && home[0] != id {
				h.Fatalf("keys moved from %v to %v because of %v", was.home[0], home[0], id)
			}
		}
		for _, holder := range home {
			if !slices.Contains(was.home[:], holder) {
				copied += size
			}
		}
		if slices.Contains(was.home[:], id) {
			vacated += size
		}
	}
	if next != 0 {
		h.Fatalf("no arc covers %x", next)
	}

	least := math.Abs(h.plan.weight-weightBefore) / max(h.plan.weight, weightBefore)
	f := figures{moved: moved / least, copied: copied / (vacated + stored[id]), arcs: float64(len(h.plan.arcs)) / h.peak}
	for holder, ideal := range h.idealStored(zone, zones, copies) {
		f.fullest = max(f.fullest, owned[holder]*h.plan.weight/float64(h.nodes[holder].weight()))
		f.stored = max(f.stored, stored[holder]/ideal)
	}
	h.worst.raise(f)
}

// zones numbers the live nodes' zones from 1, by node id, and counts them.
func (h *history) zones() (zone []int, count int) {
	zone, numbers := make([]int, h.lastID+1), map[string]int{}
	for _, id := range h.ids {
		name := h.nodes[id].Zone
		if name == "" {
			name = id.String()
		}
		if numbers[name] == 0 {
			numbers[name] = len(numbers) + 1
		}
		zone[id] = numbers[name]
	}
	return zone, len(numbers)
}

// idealStored shares out the copies by weight, as far as the rules allow: a node
// holds at most one copy, and a zone at most one if zones are plenty, or else at
// least one.
func (h *history) idealStored(zone []int, zones, copies int) map[NodeID]float64 {
	weights, zoneWeight := make([]float64, len(h.ids)), make([]float64, zones+1)
	for i, id := range h.ids {
		weights[i] = float64(h.nodes[id].weight())
		zoneWeight[zone[id]] += weights[i]
	}
	at := func(i int, level float64) float64 {
		oneCopy := 1 / zoneWeight[zone[h.ids[i]]]
		if zones >= copies {
			return weights[i] * min(level, oneCopy)
		}
		return min(1, weights[i]*max(level, oneCopy))
	}
	low, high := 0.0, 1.0
	for range 30 {
		level, sum := (low+high)/2, 0.0
		for i := range h.ids {
			sum += at(i, level)
		}
		if sum < float64(copies)-1e-9 {
			low = level
		} else {
			high = level
		}
	}
	ideal := map[NodeID]float64{}
	for i, id := range h.ids {
		ideal[id] = at(i, high)
	}
	return ideal
}

// churn makes random joins and leaves, between low and high nodes.
func (h *history) churn(steps, low, high int, node func(*history) Node) {
	for len(h.ids) < low {
		h.join(node(h))
	}
	for range steps {
		if n := len(h.ids); n == low || n < high && h.random.IntN(2) == 0 {
			h.join(node(h))
		} else {
			h.leaveAny()
		}
	}
}
