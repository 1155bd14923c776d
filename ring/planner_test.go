package ring

import (
	"fmt"
	"slices"
	"testing"
)

var (
	ketamaLimits = figures{fullest: 1.01, moved: 1.01, stored: 1.05, copied: 1.05, arcs: 2 * tokensPerWeight}
	fixedLimits  = figures{fullest: 1.05, moved: 1.05, stored: 1.05, copied: 1.05}
	jumpLimits   = figures{fullest: 1.1, moved: 1.1, stored: 1.05, copied: 1.05}

	// Where a node or zone should hold nearly everything, evenness takes more
	// copies than the node that came or went accounts for.
	lopsidedLimits = figures{fullest: 1.01, moved: 1.01, stored: 1.05, copied: 2, arcs: 2 * tokensPerWeight}
)

func plain(*history) Node      { return Node{} }
func weighted(h *history) Node { return Node{Weight: 1 + h.random.IntN(4)} }

func anyZone(zones int) func(*history) Node {
	return func(h *history) Node { return Node{Zone: fmt.Sprint(h.random.IntN(zones))} }
}

func smallestZone(zones int) func(*history) Node {
	return func(h *history) Node {
		sizes := make([]int, zones)
		for _, n := range h.nodes {
			sizes[n.Zone[0]-'a']++
		}
		return Node{Zone: string(rune('a' + slices.Index(sizes, slices.Min(sizes))))}
	}
}

func TestChurn(t *testing.T) {
	for _, tc := range []struct {
		name                string
		strategy            Strategy
		replicas, low, high int
		node                func(*history) Node
		limits              figures
	}{
		{"1 to 6 nodes", Ketama, 3, 1, 6, plain, ketamaLimits},
		{"10 to 20 nodes", Ketama, 3, 10, 20, plain, ketamaLimits},
		{"1 replica", Ketama, 1, 1, 10, weighted, ketamaLimits},
		{"7 replicas", Ketama, 7, 4, 12, plain, ketamaLimits},
		{"weights", Ketama, 2, 12, 16, weighted, ketamaLimits},
		{"3 zones", Ketama, 3, 18, 24, smallestZone(3), ketamaLimits},
		{"5 zones", Ketama, 3, 18, 24, smallestZone(5), ketamaLimits},
		{"lopsided weights", Ketama, 3, 2, 10, weighted, lopsidedLimits},
		{"2 lopsided zones", Ketama, 3, 2, 14, anyZone(2), lopsidedLimits},
		{"3 lopsided zones", Ketama, 3, 2, 14, anyZone(3), lopsidedLimits},
		{"5 lopsided zones", Ketama, 3, 2, 14, anyZone(5), lopsidedLimits},
		{"fixed", Fixed, 3, 1, 15, plain, fixedLimits},
		{"fixed with weights", Fixed, 2, 12, 16, weighted, fixedLimits},
		{"fixed in 3 zones", Fixed, 3, 12, 15, smallestZone(3), fixedLimits},
		{"fixed in 5 lopsided zones", Fixed, 3, 2, 14, anyZone(5), figures{fullest: 1.05, moved: 1.05, stored: 1.1, copied: 2}},
		{"jump", Jump, 3, 10, 15, plain, jumpLimits},
		{"jump in 3 zones", Jump, 3, 12, 15, smallestZone(3), jumpLimits},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var worst figures
			for seed := range scale(1, 5) {
				h := newHistory(t, tc.strategy, tc.replicas, seed)
				h.churn(scale(20, 200), tc.low, tc.high, tc.node)
				worst.raise(h.worst)
			}
			worst.within(t, tc.limits)
		})
	}
}

func TestGrowShrinkAndRegrow(t *testing.T) {
	h := newHistory(t, Ketama, 3, 1)
	size := scale(25, 1000)
	grow := func() {
		for len(h.ids) < size {
			h.join(Node{})
		}
	}
	phase := func(name string, run func()) {
		h.worst = figures{}
		run()
		t.Log(name)
		h.worst.within(t, ketamaLimits)
	}
	phase("growing", grow)
	if got, want := len(h.plan.arcs), size*tokensPerWeight; got != want {
		t.Errorf("%d fresh nodes have %d tokens, want %d", size, got, want)
	}
	phase("churning", func() { h.churn(size/2, size*9/10, size, plain) })
	phase("shrinking to one node", func() {
		for len(h.ids) > 1 {
			h.leaveAny()
		}
	})
	phase("growing again", grow)
}

func TestLargeClusters(t *testing.T) {
	for _, tc := range []struct {
		name     string
		strategy Strategy
		node     func(*history) Node
		limits   figures
	}{
		{"3 zones", Ketama, smallestZone(3), ketamaLimits},
		{"10 zones", Ketama, anyZone(10), ketamaLimits},
		{"weights", Ketama, weighted, ketamaLimits},
		{"jump", Jump, plain, figures{stored: 1.05}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			h := newHistory(t, tc.strategy, 3, 1)
			size := scale(40, 1000)
			for range size {
				h.add(tc.node(h))
			}
			h.churn(scale(4, 60), size-10, size+10, tc.node)
			h.worst.within(t, tc.limits)
		})
	}
}

func TestLongChurnKeepsRangesBounded(t *testing.T) {
	for name, leaver := range map[string]func(*history) int{
		"oldest leaves": func(*history) int { return 0 },
		"newest leaves": func(h *history) int { return len(h.ids) - 1 },
		"any leaves":    func(h *history) int { return h.random.IntN(len(h.ids)) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(t, Ketama, 3, 1)
			for range scale(12, 200) {
				h.add(Node{})
			}
			for range scale(300, 3000) {
				h.remove(leaver(h))
				h.add(Node{})
			}
			h.leaveAny()
			h.join(Node{})
			h.worst.within(t, ketamaLimits)
		})
	}
}

func TestWeightsFarApart(t *testing.T) {
	h := newHistory(t, Ketama, 1, 1)
	for _, weight := range []int{1, 1, 64, 1, 20} {
		h.join(Node{Weight: weight})
	}
	h.leave(2)
	h.join(Node{})
	h.leave(3)
	h.worst.within(t, ketamaLimits)
}

func TestJumpAt15NodesAfterRemovals(t *testing.T) {
	var worst figures
	for _, peak := range []int{15, 16, 17, 20, 40} {
		for seed := range scale(1, 10) {
			h := newHistory(t, Jump, 1, seed)
			for range peak {
				h.add(Node{})
			}
			for len(h.ids) > 16 {
				h.remove(h.random.IntN(len(h.ids)))
			}
			h.leaveAny()
			h.churn(2, 14, 15, plain)
			worst.raise(h.worst)
		}
	}
	worst.within(t, figures{fullest: 1.1})
}

func TestJumpJoinerTakesTheVacantNumber(t *testing.T) {
	h := newHistory(t, Jump, 1, 1)
	for range 10 {
		h.add(Node{})
	}
	before := h.snapshot()
	gone := h.remove(4)
	heir := h.add(Node{})
	for i, a := range h.snapshot() {
		want := before[i].home[0]
		if want == gone {
			want = heir
		}
		if a.home[0] != want {
			t.Fatalf("slot %d belongs to %v, want %v", i, a.home[0], want)
		}
	}
}

// When a node dies, its primaries fail over to its backups: that load must not
// land on a few.
func TestBackupsAreSpread(t *testing.T) {
	for _, s := range []Strategy{Ketama, Jump} {
		const nodes = 30
		h := newHistory(t, s, 3, 1)
		for range nodes {
			h.add(Node{})
		}
		var heirs [nodes + 1][nodes + 1]float64
		for _, a := range h.snapshot() {
			heirs[a.home[0]][a.home[1]] += share(a.first, a.last) * nodes
		}
		most := 0.0
		for _, parts := range heirs {
			most = max(most, slices.Max(parts[:]))
		}
		t.Logf("%v: one node is first backup for at most %.3f of another's keys", s, most)
		if most > 0.2 {
			t.Errorf("%v: want at most 0.2", s)
		}
	}
}
