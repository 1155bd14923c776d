package replica

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	pulseInterval = time.Second
	demandRate    = 1000 // requests in an interval
	sampleEvery   = 16   // requests, on average
	maxSamples    = 32   // kept for each range that can split
	// A range's keys are rising if nearly all of at least this many writes in
	// one interval lie above all earlier ones. It is remembered for a while.
	minRisingWrites = 20
	risingPulses    = 30
)

// Pulse is a node's load, for the steward.
type Pulse struct {
	Ranges  []RangeLoad
	HotKeys []protocol.HotKey
	Giants  []protocol.HotKey // keys that are too large to split; no Requests
	Rising  []string          // tables whose new keys all land at the end
}

// RangeLoad is a range that the node is primary for, and has measured.
type RangeLoad struct {
	_msgpack   struct{} `msgpack:",as_array"` //nolint:unused // msgpack reads the tag
	Start, End string
	Bytes      int64
	Requests   float64
	SizeCut    string // set if it is too large
	LoadCut    string // set if a cut there would share out its requests
}

// Pulse returns the latest pulse. The pointer changes only when the contents do.
func (s *Set) Pulse() *Pulse { return s.pulse.Load() }

// inDemand reports whether callers keep the node busy.
func (s *Set) inDemand() bool { return s.demand.Load() >= demandRate }

// traffic is what a primary knows of a range's requests.
type traffic struct {
	requests int // in this interval
	rate     float64
	samples  []string // boundaries at recent requests' keys

	writes, above int    // in this interval, on a key-ordered ring
	highest       string // key written before this interval
	newHighest    string
}

func (s *Set) count(r *replica, table ring.Table, c *call) {
	t := &r.primary.traffic
	t.requests++
	if table.Strategy == ring.Ordered && c.Op != protocol.OpGet {
		if t.writes++; c.Key > t.highest {
			t.above++
		}
		if c.Key > t.newHighest {
			t.newHighest = string([]byte(c.Key))
		}
	}
	if rand.Uint32()%sampleEvery != 0 {
		return
	}
	if !table.Internal {
		s.hot.add(table.Name, c.Key)
	}
	switch {
	case table.SplitSize == 0:
	case len(t.samples) < maxSamples:
		t.samples = append(t.samples, table.Cut(c.rowKey))
	default:
		t.samples[rand.IntN(maxSamples)] = table.Cut(c.rowKey)
	}
}

// turn ends an interval, and reports whether the keys were rising in it.
func (t *traffic) turn() (rising bool) {
	rising = t.highest != "" && t.writes >= minRisingWrites && t.above*10 >= t.writes*9
	t.rate = math.Floor((t.rate + float64(t.requests)/pulseInterval.Seconds()) / 2)
	t.requests, t.writes, t.above, t.highest = 0, 0, 0, max(t.highest, t.newHighest)
	return rising
}

// cut returns the median of the samples, unless one key has most of them.
func (t *traffic) cut() string {
	if len(t.samples) < maxSamples || t.rate == 0 {
		return ""
	}
	sorted := slices.Sorted(slices.Values(t.samples))
	if median := sorted[maxSamples/2]; median > sorted[maxSamples/4] {
		return median
	}
	return ""
}

func (s *Set) pulseLoop() {
	rising := map[string]int{} // pulses left
	for wait.For(s.ctx, pulseInterval) {
		next := &Pulse{HotKeys: s.hot.turn(), Ranges: make([]RangeLoad, 0, len(s.Pulse().Ranges))}
		requests := 0
		s.eachLed(func(r *replica) {
			t := &r.primary.traffic
			requests += t.requests
			load := RangeLoad{Start: r.Start, End: r.End, Bytes: r.size.bytes, SizeCut: r.size.cut}
			if t.turn() {
				if table := s.tableOf(r); !table.Internal {
					rising[table.Name] = risingPulses // and no cut would help
				}
			} else {
				load.LoadCut = t.cut()
			}
			if load.Requests = t.rate; r.size.measured {
				next.Ranges = append(next.Ranges, load)
			}
			if table, ok := s.topo.TableOf([]byte(r.size.giant)); ok && !table.Internal {
				key, _ := table.PartitionKey([]byte(r.size.giant))
				next.Giants = append(next.Giants, protocol.HotKey{Table: table.Name, Key: string(key)})
			}
		})
		s.demand.Store(int64(requests))
		for table := range rising {
			if next.Rising = append(next.Rising, table); rising[table] == 0 {
				delete(rising, table)
			} else {
				rising[table]--
			}
		}
		slices.Sort(next.Rising)
		if old := s.Pulse(); !slices.Equal(old.Ranges, next.Ranges) || !slices.Equal(old.HotKeys, next.HotKeys) ||
			!slices.Equal(old.Giants, next.Giants) || !slices.Equal(old.Rising, next.Rising) {
			s.pulse.Store(next)
			s.Node.Alert()
		}
	}
}
