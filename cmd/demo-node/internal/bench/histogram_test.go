package bench

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestPercentilesAreCloseAndNeverLow(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var halves [2]Histogram
	all := make([]time.Duration, 10000)
	for i := range all {
		all[i] = time.Duration(rng.Int64N(1 << rng.IntN(40)))
		halves[i%2].add(all[i])
	}
	halves[0].merge(&halves[1])
	slices.Sort(all)
	for _, p := range []int{1, 25, 50, 75, 99, 100} {
		want := all[p*len(all)/100-1]
		if got := halves[0].Percentile(float64(p)); got < want || got > want+want/32 {
			t.Errorf("percentile %d: got %v, want %v", p, got, want)
		}
	}
}
