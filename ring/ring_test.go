package ring

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var kinds = []struct {
	name     string
	strategy Strategy
	opts     []Option
	fullest  float64
}{
	{"hashed", Ketama, nil, 1.25},
	{"balanced", Ketama, []Option{Balanced()}, 1.01},
	{"jump", Jump, nil, 1.1},
	{"fixed", Fixed, nil, 1.1},
}

var strategies = []Strategy{Ketama, Jump, Fixed, Ordered, Dynamic}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func node(i int) Node {
	return Node{Name: fmt.Sprintf("node-%04d", i), Addr: fmt.Sprintf("127.0.0.1:%d", 7000+i)}
}

func nodes(n int) []Node {
	list := make([]Node, n)
	for i := range list {
		list[i] = node(i)
	}
	return list
}

func keys(n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf("user:%d", i)
	}
	return list
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func TestLookupAgreesWithSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, count := range []int{0, 1, 3, 1000} {
		lasts := []uint64{math.MaxUint64}
		for range count {
			lasts = append(lasts, random.Uint64()>>random.IntN(64)) // crowded towards 0
		}
		slices.Sort(lasts)
		owners := readList(len(lasts), func() uint16 { return uint16(random.IntN(3)) })
		c := newLookup(lasts, owners)
		for _, last := range lasts {
			for _, position := range []uint64{last - 1, last, last + 1, random.Uint64()} {
				i, sure := c.cellFor(position)
				if want, _ := slices.BinarySearch(lasts, position); c.find(position) != want || sure && c.cells[i]&c.ownerMask != owners[want] {
					t.Fatalf("%x is in arc %d by the cuts and cell %d by the table; want arc %d", position, c.find(position), i, want)
				}
			}
		}
	}
}

// loads returns each node's part of the ring over the part that its weight asks for.
func loads(r *Ring) []float64 {
	total := 0
	for _, n := range r.nodes {
		total += n.weight()
	}
	list := make([]float64, len(r.nodes))
	for i, owner := range r.arcs.owners {
		list[owner] += share(r.arcs.first(i), r.arcs.lasts[i]) * float64(total) / float64(r.nodes[owner].weight())
	}
	return list
}

func TestRingBalance(t *testing.T) {
	uneven := nodes(6)
	uneven[1].Weight, uneven[4].Weight = 2, 4
	for _, kind := range kinds {
		for _, list := range [][]Node{uneven, nodes(15), nodes(100)} {
			got := loads(must(New(kind.strategy, list, kind.opts...)))
			t.Logf("%s, %d nodes: fullest %.4f", kind.name, len(list), slices.Max(got))
			limit := kind.fullest
			if kind.strategy == Jump && len(list) > 15 {
				limit = 1.3 // each has fewer slots, so chance counts for more
			}
			if slices.Max(got) > limit || slices.Min(got) < 2-limit {
				t.Errorf("%s: loads are %.3f", kind.name, got)
			}
		}
	}
}

func TestRingMovesOnlyTheChangedNodesKeys(t *testing.T) {
	sample := keys(2000)
	for _, kind := range kinds {
		random := rand.New(rand.NewPCG(3, 4))
		r := must(New(kind.strategy, nodes(8), kind.opts...))
		for step := range 12 {
			var next *Ring
			changed := node(8 + step)
			if list := r.Nodes(); step%4 < 2 {
				changed = list[random.IntN(len(list))]
				next = must(r.Remove(changed.Name))
			} else {
				next = must(r.Add(changed))
			}
			moved := 0
			for _, key := range sample {
				if from, to := r.Owner(key), next.Owner(key); from != to {
					moved++
					if from != changed && to != changed {
						t.Fatalf("%s: %q moved from %v to %v because of %v", kind.name, key, from, to, changed)
					}
				}
			}
			if moved < len(sample)/12 || moved > len(sample)/5 {
				t.Errorf("%s: %d of %d keys moved among 7 or 8 nodes", kind.name, moved, len(sample))
			}
			r = next
		}
	}
}

func TestHashedRingDependsOnTheSetAlone(t *testing.T) {
	list := nodes(5)
	a := must(must(New(Ketama, nodes(6))).Remove(node(5).Name))
	slices.Reverse(list)
	b := must(New(Ketama, list))
	for _, key := range keys(2000) {
		if a.Owner(key) != b.Owner(key) {
			t.Fatalf("%q belongs to %v and to %v", key, a.Owner(key), b.Owner(key))
		}
	}
}

func TestShortNamesGetTokensOfTheirOwn(t *testing.T) {
	list := make([]Node, 30)
	for i := range list {
		list[i].Name = fmt.Sprint("n", i)
	}
	if got := loads(must(New(Ketama, list))); slices.Max(got) > 1.25 || slices.Min(got) < 0.75 {
		t.Errorf("loads are %.3f", got)
	}
}

func TestRingKeepsItsOwnNodes(t *testing.T) {
	list := nodes(1)
	r := must(New(Ketama, list))
	list[0].Name, r.Nodes()[0].Name = "x", "y"
	if got := r.Owner("key"); got != node(0) {
		t.Errorf("the owner became %v", got)
	}
}

func TestRingRefusals(t *testing.T) {
	heavy := nodes(17)
	for i := range heavy {
		heavy[i].Weight = maxWeight
	}
	for _, kind := range kinds {
		for want, list := range map[string][]Node{
			"no nodes":          nil,
			"no name":           {{}},
			"two nodes":         {{Name: "a"}, {Name: "a", Addr: "other"}},
			"65 bytes":          {{Name: strings.Repeat("n", 65)}},
			"node zone":         {{Name: "a", Zone: strings.Repeat("z", 65)}},
			`"a\n" is not`:      {{Name: "a\n"}},
			`"\xff" is not`:     {{Name: "a", Addr: "\xff"}},
			"weight -1":         {{Name: "a", Weight: -1}},
			"weight 257":        {{Name: "a", Weight: 257}},
			"weights add up to": heavy,
		} {
			_, err := New(kind.strategy, list, kind.opts...)
			wantError(t, err, want)
		}
		r := must(New(kind.strategy, nodes(1), kind.opts...))
		_, err := r.Add(node(0))
		wantError(t, err, "two nodes")
		_, err = r.Remove("stranger")
		wantError(t, err, "no node")
		_, err = r.Remove(node(0).Name)
		wantError(t, err, "last node")
	}
	_, err := New(Strategy(9), nodes(1))
	wantError(t, err, "use one of ketama, jump, fixed, range, dynamic")

	for _, s := range []Strategy{Ordered, Dynamic} {
		_, err = New(s, nodes(1))
		wantError(t, err, "takes a cluster")
	}
	_, err = New(Jump, nodes(1), Partitions(8))
	wantError(t, err, "takes no partition count")
	for _, n := range []int{-1, maxPartitions + 1} {
		_, err = New(Fixed, nodes(1), Partitions(n))
		wantError(t, err, "use 1 to 65536")
	}

	var zero Ring
	if got := zero.Owner("key"); got != (Node{}) {
		t.Errorf("the zero ring has owner %v", got)
	}
	_, err = zero.MarshalBinary()
	wantError(t, err, "no nodes")
}

func TestStrategyText(t *testing.T) {
	for _, want := range strategies {
		got := Strategy(9)
		if err := got.UnmarshalText(must(want.MarshalText())); err != nil || got != want {
			t.Errorf("%v came back as %v, %v", want, got, err)
		}
	}
	wantError(t, new(Strategy).UnmarshalText([]byte("modulo")), "use one of ketama, jump, fixed, range, dynamic")
}

func TestMarshalledRingKeepsItsHistory(t *testing.T) {
	for _, kind := range kinds {
		list := nodes(5)
		list[3].Weight, list[3].Zone = 2, "東"
		r := must(must(New(kind.strategy, list, kind.opts...)).Remove(node(1).Name))
		data := must(r.MarshalBinary())
		var shared Ring
		if err := shared.UnmarshalBinary(data); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(r, &shared) || !reflect.DeepEqual(must(r.Add(node(9))), must(shared.Add(node(9)))) {
			t.Errorf("%s: the copy differs, or grows differently", kind.name)
		}

		wantError(t, shared.UnmarshalBinary(data[:len(data)-1]), "cannot decode")
		wantError(t, shared.UnmarshalBinary(append(data, 0)), "follow its end")
		wantError(t, shared.UnmarshalBinary(append([]byte{2}, data[1:]...)), "format 2")
		if !reflect.DeepEqual(r, &shared) {
			t.Errorf("%s: failing to decode changed the ring", kind.name)
		}
	}
}

func FuzzRing(f *testing.F) {
	for _, kind := range kinds {
		f.Add(must(must(New(kind.strategy, nodes(2), kind.opts...)).MarshalBinary()))
	}
	f.Add(must(must(New(Fixed, nodes(3), Partitions(2))).MarshalBinary()))
	f.Add(must(must(Memcached(nodes(2))).MarshalBinary()))
	tiny := Ring{recipe: recipe{balanced: true}, nodes: nodes(3), arcs: newLookup([]uint64{0, 1, 5, math.MaxUint64}, []uint16{0, 1, 2, 1})}
	f.Add(must(tiny.MarshalBinary()))

	f.Fuzz(func(t *testing.T, data []byte) {
		var r, again Ring
		if r.UnmarshalBinary(data) != nil {
			return
		}
		encoded := must(r.MarshalBinary())
		if err := again.UnmarshalBinary(encoded); err != nil || !bytes.Equal(must(again.MarshalBinary()), encoded) {
			t.Fatalf("the ring does not survive encoding: %v", err)
		}
		grown, err := r.Add(Node{Name: "joiner", Addr: "joiner"})
		if err != nil {
			return
		}
		shrunk := must(grown.Remove(cmp.Or(r.Owner("key").Name, r.Owner("key").Addr)))
		if !slices.Contains(shrunk.Nodes(), shrunk.Owner("key")) {
			t.Fatal("the key has no owner")
		}
		if err := again.UnmarshalBinary(must(shrunk.MarshalBinary())); err != nil {
			t.Fatal(err)
		}
	})
}

func TestOwnerAllocatesNothing(t *testing.T) {
	for _, kind := range kinds {
		r := must(New(kind.strategy, nodes(3), kind.opts...))
		if n := testing.AllocsPerRun(100, func() { r.Owner("key") }); n > 0 {
			t.Errorf("%s: %v allocations", kind.name, n)
		}
	}
}

func BenchmarkOwner(b *testing.B) {
	const count = 1 << 16 // too many for the branch predictor to learn
	sample := keys(count)
	for _, kind := range kinds {
		for _, size := range []int{10, 100, 1000} {
			b.Run(fmt.Sprintf("%s/%d", kind.name, size), func(b *testing.B) {
				r := must(New(kind.strategy, nodes(size), kind.opts...))
				for i := 0; b.Loop(); i++ {
					r.Owner(sample[i&(count-1)])
				}
			})
		}
	}
}
