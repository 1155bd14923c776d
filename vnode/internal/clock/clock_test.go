package clock_test

import (
	"testing"
	"time"

	"github.com/onehop-go/onehop/vnode/internal/clock"
)

const (
	noon = int64(1_800_000_000_000) // in Unix milliseconds
	hour = int64(time.Hour / time.Millisecond)
)

// machine is a pair of clocks that move only when told.
type machine struct {
	wall      int64
	monotonic time.Duration
}

func (m *machine) Wall() time.Time          { return time.UnixMilli(m.wall) }
func (m *machine) Monotonic() time.Duration { return m.monotonic }

func atNoon() (*clock.Clock, *machine) {
	m := &machine{wall: noon}
	c := &clock.Clock{Source: m}
	c.Advance(noon)
	return c, m
}

func TestClusterTimeRunsWithTheMonotonicClock(t *testing.T) {
	for _, jump := range []int64{-hour, hour} {
		c, m := atNoon()
		m.wall, m.monotonic = noon+jump, time.Second
		if got := c.Now() - noon; got != 1000 {
			t.Errorf("with the wall clock off by %d ms, a second lasted %d ms", jump, got)
		}
	}
}

func TestNoSingleWallClockAdvancesClusterTime(t *testing.T) {
	for name, tc := range map[string]struct{ ourWall, theirWall, theirTime, want int64 }{
		"our wall clock is ahead":        {ourWall: hour},
		"their wall clock is ahead":      {theirWall: hour},
		"both are ahead":                 {ourWall: 2 * hour, theirWall: hour, want: hour},
		"their cluster time is ahead":    {theirTime: hour, want: hour},
		"every other clock is far back":  {ourWall: -hour, theirWall: -hour, theirTime: -hour},
		"they differ by a rounding only": {theirTime: 1},
	} {
		c, m := atNoon()
		m.wall += tc.ourWall
		c.Witness(clock.Reading{Cluster: noon + tc.theirTime, Wall: noon + tc.theirWall})
		if got := c.Now() - noon; got != tc.want {
			t.Errorf("%s: it moved by %d ms, want %d", name, got, tc.want)
		}
	}
}

func TestInstantHasComeOnceEitherClockSaysSo(t *testing.T) {
	for name, tc := range map[string]struct {
		now    machine
		before bool
	}{
		"neither":   {machine{noon + 999, 999 * time.Millisecond}, true},
		"wall":      {machine{noon + 1000, 0}, false},
		"monotonic": {machine{noon - hour, time.Second}, false},
	} {
		c, m := atNoon()
		end := c.Instant().Add(time.Second)
		if *m = tc.now; c.Instant().Before(end) != tc.before {
			t.Errorf("%s: Before is %v", name, !tc.before)
		}
	}
}
