package replica

import (
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// Writes that are under way may hold this much, over all connections. More are
	// turned away, and their clients try again.
	maxWriteBytes = 256 << 20
	writeOverhead = 2 << 10 // a call, its entry, its result and its marks

	maxReadings = 64 // pages being read at once; others wait

	overloaded = "it has too many writes under way"
)

// limits bounds the work that a node has in hand.
type limits struct {
	writeBytes atomic.Int64
	readings   *semaphore.Weighted
}

func (l *limits) init() { l.readings = semaphore.NewWeighted(maxReadings) }

// takeOn reports whether there is room for a write, until its call is answered.
func (l *limits) takeOn(c *call) bool {
	if c.weight == 0 {
		c.weight = int64(writeOverhead + len(c.Key) + len(c.Value))
		return l.writeBytes.Add(c.weight) <= maxWriteBytes
	}
	return true
}
