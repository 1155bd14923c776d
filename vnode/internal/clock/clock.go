// Package clock keeps a node's sense of time. Cluster time, which expiry and
// remembered results follow, runs with the monotonic clock and leaps forward
// only to a time that two nodes' wall clocks have both reached. So no single
// wall clock can advance it, and nothing turns it back.
package clock

import (
	"math"
	"sync/atomic"
	"time"
)

// Source is a machine's two clocks.
type Source interface {
	// Wall is the time of day, which may be wrong and may jump.
	Wall() time.Time
	// Monotonic never goes back, but may stand still while the machine is suspended.
	Monotonic() time.Duration
}

// System returns the operating system's clocks.
func System() Source { return system{time.Now()} }

type system struct{ start time.Time }

func (system) Wall() time.Time            { return time.Now() }
func (s system) Monotonic() time.Duration { return time.Since(s.start) }

// Clock is safe for concurrent use.
type Clock struct {
	Source
	offset    atomic.Int64 // cluster time less monotonic time
	witnessed atomic.Bool
}

// Now returns the cluster time in Unix milliseconds.
func (c *Clock) Now() int64 { return c.offset.Load() + c.Monotonic().Milliseconds() }

// Advance catches up with a cluster time that another node, or this one before a restart, has reached.
func (c *Clock) Advance(to int64) {
	// Both sides round to milliseconds. Without slack they would ratchet each other forward.
	const slack = 2
	want := to - c.Monotonic().Milliseconds()
	for old := c.offset.Load(); old+slack < want && !c.offset.CompareAndSwap(old, want); {
		old = c.offset.Load()
	}
}

// Reading is what a node tells another of its clocks, in Unix milliseconds.
type Reading struct{ Cluster, Wall int64 }

// Read returns this node's reading.
func (c *Clock) Read() Reading { return Reading{c.Now(), c.Wall().UnixMilli()} }

// Witness takes in another node's reading. Only the sole member of a cluster may witness its own.
func (c *Clock) Witness(r Reading) {
	c.Advance(max(r.Cluster, min(r.Wall, c.Wall().UnixMilli())))
	c.witnessed.Store(true)
}

// After returns the cluster time at which something that is to last ms
// milliseconds ends. Until it has met a peer, a restarted node's cluster time
// is short by its time away and will leap, so it errs towards a longer life.
func (c *Clock) After(ms int64) int64 {
	from := c.Now()
	if !c.witnessed.Load() {
		from = max(from, c.Wall().UnixMilli())
	}
	return from + min(ms, math.MaxInt64-from)
}

// Instant is a moment by both of a machine's clocks.
type Instant struct{ monotonic, wall time.Duration }

// Instant returns the present moment.
func (c *Clock) Instant() Instant { return Instant{c.Monotonic(), time.Duration(c.Wall().UnixNano())} }

// Add returns the instant d later.
func (i Instant) Add(d time.Duration) Instant { return Instant{i.monotonic + d, i.wall + d} }

// Before reports whether both clocks put i before j.
func (i Instant) Before(j Instant) bool { return i.monotonic < j.monotonic && i.wall < j.wall }
