package wait

import "time"

const maxCredit = 10 * time.Millisecond

// Courtesy keeps work that can wait from delaying others. The zero value is
// ready, for one goroutine.
type Courtesy struct {
	credit time.Duration
	last   time.Time
}

// GiveWay lets a thread that is waiting for this core run first. With a core to
// spare that takes no time. But a thread that never gives way itself could take nearly
// all of it, so it may take only factor times as long as the work in between.
func (c *Courtesy) GiveWay(factor int) {
	now := time.Now()
	c.credit, c.last = min(c.credit+time.Duration(factor)*min(now.Sub(c.last), maxCredit), maxCredit), now
	if c.credit > 0 {
		yield()
		c.last = time.Now()
		c.credit -= c.last.Sub(now)
	}
}
