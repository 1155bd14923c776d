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

	// Large replies that wait for their rows to commit may hold this much. More wait without their rows.
	maxHeldBytes = 64 << 20

	maxReadings = 64 // pages being read at once; others wait

	overloaded = "it has too many writes under way"
)

// limits bounds the work that a node has in hand.
type limits struct {
	writeBytes atomic.Int64
	heldBytes  atomic.Int64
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

// hold reports whether there is room for a read's row, until its call is answered.
// If not, the call lets go of the row.
func (l *limits) hold(c *call) bool {
	l.heldBytes.Add(-c.held) // of an earlier try
	if c.held = int64(len(c.value)); l.heldBytes.Add(c.held) <= maxHeldBytes {
		return true
	}
	l.heldBytes.Add(-c.held)
	c.held, c.value = 0, nil
	return false
}

// release ends what an answered call has taken.
func (l *limits) release(c *call) {
	if c.weight != 0 {
		l.writeBytes.Add(-c.weight)
	}
	if c.held != 0 {
		l.heldBytes.Add(-c.held)
	}
}
