// The race detector has nothing to find in one goroutine, and takes ten times as long.
//go:build !race

package ring

import (
	"math"
	"slices"
	"testing"
)

func TestThousandNodes(t *testing.T) {
	const size = 1000
	topo := cluster(Ketama, size)
	for id, s := range topo.Shares() {
		if s.Tokens != tokensPerWeight || math.Abs(s.Primary*size-1) > 0.01 {
			t.Fatalf("member %v has %+v", id, s)
		}
	}
	next := edit(topo, func(d *Draft) {
		d.Unplace(500)
		admit(d, size+1)
	})
	owned, stored := make([]float64, size+2), make([]float64, size+2)
	for _, r := range next.Ranges() {
		part := share(r.positions()) * size
		owned[r.Home[0]] += part
		for _, id := range r.Home {
			stored[id] += part / 3
		}
	}
	figures{fullest: slices.Max(owned), stored: slices.Max(stored)}.within(t, ketamaLimits)

	joined := edit(topo, func(d *Draft) { admit(d, size+1) })
	bytes := len(must(joined.Since(topo.Epoch()).MarshalBinary()))
	t.Logf("a join's delta takes %d bytes", bytes)
	if bytes > 64<<10 {
		t.Error("want at most 64 KiB")
	}
}
