package bench

import (
	"math"
	"math/bits"
	"time"
)

// precision is how many of a duration's bits a histogram keeps after the
// leading one, so a percentile is at most 1/32 too high.
const precision = 5

// A Histogram counts durations in fixed memory.
type Histogram struct {
	buckets [64 << precision]uint64
	Count   uint64
	Max     time.Duration
}

func (h *Histogram) add(d time.Duration) {
	shift := max(0, bits.Len64(uint64(d))-1-precision)
	h.buckets[shift<<precision+int(d>>shift)]++
	h.Count++
	h.Max = max(h.Max, d)
}

func (h *Histogram) merge(other *Histogram) {
	for i, n := range other.buckets {
		h.buckets[i] += n
	}
	h.Count += other.Count
	h.Max = max(h.Max, other.Max)
}

// Percentile returns a duration that p percent of those counted do not exceed.
func (h *Histogram) Percentile(p float64) time.Duration {
	rank, seen := uint64(math.Ceil(p/100*float64(h.Count))), uint64(0)
	for i, n := range h.buckets {
		if seen += n; seen >= rank {
			shift := max(0, i>>precision-1)
			return min(h.Max, time.Duration(i-shift<<precision+1)<<shift-1)
		}
	}
	return h.Max
}
