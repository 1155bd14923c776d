package replica

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/transport/protocol"
)

const (
	meterShards = 32
	cacheLine   = 128 // the largest in common use
	// So many requests are timed in each second, and after them one in timeEvery.
	timedInFull = 256
	timeEvery   = 64
	// In nanoseconds, the times of thousands of callers would overflow within weeks.
	sumUnit = time.Microsecond
)

// The meter counts pages as two more operations.
const (
	OpScan = protocol.Ops + iota
	OpQuery
	Ops
)

// OpName returns an operation's name in metrics.
func OpName(op protocol.Op) string {
	switch op {
	case OpScan:
		return protocol.ScanName
	case OpQuery:
		return protocol.QueryName
	}
	return op.String()
}

// LatencyBounds are the upper bounds of a [Histogram]'s buckets, but for the last, which has none.
var LatencyBounds = [...]time.Duration{
	1e3, 2.5e3, 5e3, 10e3, 25e3, 50e3, 100e3, 250e3, 500e3, // microseconds
	1e6, 2.5e6, 5e6, 10e6, 25e6, 50e6, 100e6, 250e6, 500e6, // milliseconds
	1e9, 2.5e9, 5e9,
}

// Histogram estimates how many requests took how long, from a sample.
type Histogram struct {
	Counts  [len(LatencyBounds) + 1]uint64
	Seconds float64 // of all together
}

// Tally is what a node has done since it started.
type Tally struct {
	Requests [Ops][protocol.Statuses]uint64
	Latency  [Ops]Histogram
	Copied   uint64 // rows received by catching up
}

// meter counts and times requests. Its zero value is ready.
type meter struct {
	// A pool gives each processor back what it put in, so each keeps to a shard
	// and its cache lines. One that the pool forgets still holds its counts.
	lent   sync.Pool
	sparse atomic.Bool // this second has had its share of timed requests
	_      [cacheLine]byte

	shards [meterShards]meterShard
	next   atomic.Uint32
	second atomic.Int64
	timed  atomic.Int64 // in that second
}

type meterShard struct {
	requests [Ops][protocol.Statuses]atomic.Uint64
	buckets  [Ops][len(LatencyBounds) + 1]atomic.Uint64
	sums     [Ops]atomic.Int64
	_        [cacheLine]byte
}

// timing is a call's part in the meter.
type timing struct {
	op     protocol.Op
	weight uint8 // how many requests its time stands for; 0 if it is not timed
	began  time.Duration
}

// begin is called on the connection's reader, once the call is decoded.
func (m *meter) begin(c *call) {
	t := &c.timing
	switch *t = (timing{op: c.Op}); { // the reads of one frame share a call
	case !m.sparse.Load():
		t.weight = 1
	case rand.Uint32()%timeEvery == 0:
		t.weight = timeEvery
	default:
		return
	}
	t.began = c.set.Clock.Monotonic()
	if second := int64(t.began / time.Second); m.second.Load() < second {
		m.second.Store(second)
		m.timed.Store(0)
		m.sparse.Store(false)
	} else if t.weight == 1 && m.timed.Add(1) >= timedInFull {
		m.sparse.Store(true)
	}
}

// end is called as the call is answered, possibly under a range's lock.
func (m *meter) end(c *call) {
	shard, ok := m.lent.Get().(*meterShard)
	if !ok {
		shard = &m.shards[m.next.Add(1)%meterShards]
	}
	t := c.timing
	shard.requests[t.op][c.reply.Status].Add(1)
	if t.weight > 0 {
		shard.time(t, c.set.Clock.Monotonic())
	}
	m.lent.Put(shard)
}

func (shard *meterShard) time(t timing, now time.Duration) {
	took := now - t.began
	bucket, _ := slices.BinarySearch(LatencyBounds[:], took)
	shard.buckets[t.op][bucket].Add(uint64(t.weight))
	shard.sums[t.op].Add(int64(took * time.Duration(t.weight) / sumUnit))
}

// handleScan counts and times every page: beside reading one, that costs nothing.
func (s *Set) handleScan(ctx context.Context, req protocol.ScanRequest) (protocol.ScanReply, error) {
	t, status := timing{op: OpScan, weight: 1, began: s.Clock.Monotonic()}, protocol.OK
	if req.Stage != nil {
		t.op = OpQuery
	}
	page, err := s.readPage(ctx, req)
	switch {
	case errors.Is(err, protocol.ErrRefused):
		status = protocol.Invalid
	case err != nil:
		status = protocol.Busy
	case len(page.Rest) > 0 && slices.Equal(page.Rest, req.Spans):
		status = protocol.Moved
	}
	shard := &s.meter.shards[rand.N(meterShards)]
	shard.requests[t.op][status].Add(1)
	shard.time(t, s.Clock.Monotonic())
	return page, err
}

// Tally returns the counts so far.
func (s *Set) Tally() (t Tally) {
	t.Copied = s.copied.Load()
	for i := range s.meter.shards {
		shard := &s.meter.shards[i]
		for op := range Ops {
			for status := range protocol.Statuses {
				t.Requests[op][status] += shard.requests[op][status].Load()
			}
			for bucket := range shard.buckets[op] {
				t.Latency[op].Counts[bucket] += shard.buckets[op][bucket].Load()
			}
			t.Latency[op].Seconds += float64(shard.sums[op].Load()) * sumUnit.Seconds()
		}
	}
	return t
}
