package replica

import (
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/clock"
)

// stopwatch is a clock that moves only when told, and counts its readers.
type stopwatch struct {
	clock.Source
	now   time.Duration
	reads int
}

func (w *stopwatch) Monotonic() time.Duration {
	w.reads++
	return w.now
}

func meteredCall(source clock.Source) *call {
	return &call{set: &Set{Config: Config{Clock: &clock.Clock{Source: source}}}}
}

func TestMeterSamplesWithoutBias(t *testing.T) {
	const requests, quick, slow = 1_000_000, 2 * time.Microsecond, 20 * time.Microsecond
	watch := new(stopwatch)
	c := meteredCall(watch)
	serve := func(took time.Duration) {
		c.set.meter.begin(c)
		watch.now += took
		c.set.meter.end(c)
	}
	for i := range requests {
		if i%4 == 0 {
			serve(slow)
		} else {
			serve(quick)
		}
	}
	tally := c.set.Tally()
	if got := tally.Requests[protocol.OpGet][protocol.OK]; got != requests || watch.reads > requests/20 {
		t.Errorf("it counted %d of %d requests, and read the clock %d times", got, requests, watch.reads)
	}
	h := tally.Latency[protocol.OpGet]
	slowBucket, _ := slices.BinarySearch(LatencyBounds[:], slow)
	if math.Abs(float64(h.Counts[slowBucket])/(requests/4)-1) > 0.15 || math.Abs(h.Seconds/watch.now.Seconds()-1) > 0.15 {
		t.Errorf("a quarter were slow, and all took %v; the estimate is %+v", watch.now, h)
	}
	if allocs := testing.AllocsPerRun(1000, func() { serve(quick) }); allocs > 0 {
		t.Errorf("a request allocates %v times", allocs)
	}
}

func TestMeterLosesNoCount(t *testing.T) {
	s := meteredCall(wallClock{began: time.Now()}).set
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 5000 {
				c := &call{set: s, Request: protocol.Request{Op: protocol.OpPut}, reply: protocol.Reply{Status: protocol.Busy}}
				s.meter.begin(c)
				s.meter.end(c)
			}
		})
	}
	if callers.Wait(); s.Tally().Requests[protocol.OpPut][protocol.Busy] != 40_000 {
		t.Errorf("got %v, want 40,000 busy puts", s.Tally().Requests)
	}
}

type wallClock struct {
	clock.Source
	began time.Time
}

func (w wallClock) Monotonic() time.Duration { return time.Since(w.began) }

func BenchmarkMeter(b *testing.B) {
	s := meteredCall(wallClock{began: time.Now()}).set
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for c := (&call{set: s}); pb.Next(); {
			s.meter.begin(c)
			s.meter.end(c)
		}
	})
}
