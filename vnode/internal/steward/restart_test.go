package steward_test

import (
	"slices"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

// restartOf returns the report of a start, with all copies level but for those of the members ahead.
func (c *cluster) restartOf(m ring.Member, ahead ...ring.NodeID) steward.Report {
	r := steward.Report{From: m, Progress: map[ring.NodeID]steward.Progress{}}
	for _, id := range r.Fellows(c.Topology) {
		latest := ring.Version{Term: 1, Seq: 1}
		if slices.Contains(ahead, id) {
			latest.Seq++
		}
		r.Progress[id] = steward.Progress{}
		for _, rng := range c.Ranges() {
			r.Progress[id][rng.Span] = latest
		}
	}
	return r
}

func (c *cluster) nextStart(id ring.NodeID) ring.Member {
	m := c.member(id)
	m.Boot++
	return m
}

func TestRestartKeepsTheMostAdvancedCopies(t *testing.T) {
	for name, tc := range map[string]struct{ ahead, tooOld, want ids }{
		"level":           {want: ids{1, 2, 3}},
		"behind":          {ahead: ids{1, 3}, want: ids{1, 3}},
		"ahead":           {ahead: ids{2}, want: ids{2}},
		"level with one":  {ahead: ids{2, 3}, want: ids{2, 3}},
		"one cannot tell": {ahead: ids{2}, tooOld: ids{3}, want: ids{2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3, 3)
			r := c.restartOf(c.nextStart(2), tc.ahead...)
			for _, id := range tc.tooOld {
				r.Progress[id] = nil
			}
			c.step(r)
			if n := c.count(func(r ring.Range) bool { return !slices.Equal(slices.Sorted(slices.Values(r.InSync)), tc.want) }); n > 0 {
				t.Errorf("%d ranges are not in sync at just %v", n, tc.want)
			}
			c.catchUp()
			c.wantSettled()
		})
	}
}

func TestRestartWaitsForEveryCopyThatIsUp(t *testing.T) {
	c := newCluster(t, 3, 3)
	r := c.restartOf(c.nextStart(2))
	delete(r.Progress, 3)
	if c.step(r); c.member(2).Boot == r.From.Boot {
		t.Fatal("the start was recorded before a copy had been compared")
	}
	r.Silent = c.silent(3)
	if c.step(r); c.member(2).Boot != r.From.Boot {
		t.Fatal("the start waits for a dead node")
	}
}

func TestRestartOfALearnerVoidsItsClaims(t *testing.T) {
	c := newCluster(t, 3, 3)
	c.kill(3)
	c.comeBack(3)
	late := steward.Report{From: c.member(1), Claims: c.claims(1, func(ring.NodeID) bool { return true })}
	c.comeBack(3)
	c.step(late)
	if n := c.count(func(r ring.Range) bool { return slices.Contains(r.InSync, 3) }); n > 0 || len(late.Claims) == 0 {
		t.Errorf("%d of %d claims from before the restart were recorded", n, len(late.Claims))
	}
}

func TestLoneCopyAwaitsASecondWhileTheClusterStarts(t *testing.T) {
	c := newCluster(t, 3, 3)
	c.steward.Restarted(c.now)
	lone := func(r ring.Range) bool { return len(r.InSync) == 1 }
	c.kill(2, 3)
	if c.wait(grace - time.Second); c.count(lone) > 0 {
		t.Fatal("ranges went on with one copy")
	}
	if c.wait(2 * time.Second); c.count(lone) != c.Len() {
		t.Fatal("ranges still wait after the grace period")
	}
}
