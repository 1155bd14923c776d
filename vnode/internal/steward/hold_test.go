package steward_test

import (
	"slices"
	"testing"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

var holds = map[string]protocol.Order{"paused": {Paused: new(true)}, "manual": {Manual: new(true)}}

func (c *cluster) comeBack(id ring.NodeID) {
	c.Helper()
	m := c.member(id)
	m.Boot++
	c.step(c.restartOf(m))
}

func (c *cluster) behind(id ring.NodeID) int {
	own, planned := steward.Behind(c.Topology, c.member(id))
	return own + planned
}

func TestRestartUnderAHoldRestoresEveryCopyAndMovesNone(t *testing.T) {
	for name, hold := range holds {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 4, 3)
			c.step(steward.Report{From: c.member(1), Order: &hold})
			c.step(steward.Report{From: newMember(5)})
			before := c.Topology
			for _, id := range (ids{2, 3, 4}) {
				c.kill(id)
				c.comeBack(id)
				c.steward = steward.New(1) // it must not matter what the last one knew
				if c.step(); c.behind(id) != c.count(func(r ring.Range) bool { return slices.Contains(r.Learners, id) }) || c.behind(id) == 0 {
					t.Fatalf("%v is said to be behind in %d ranges", id, c.behind(id))
				}
				if c.catchUp(); c.behind(id) > 0 {
					t.Fatalf("%v stays behind in %d ranges", id, c.behind(id))
				}
				for i, r := range c.Ranges() {
					if was := before.Range(i); !slices.Equal(slices.Sorted(slices.Values(r.InSync)), slices.Sorted(slices.Values(was.InSync))) {
						t.Fatalf("%+v became %+v", was, r)
					}
				}
			}
		})
	}
}

func TestPauseLetsACatchUpFinish(t *testing.T) {
	c := newCluster(t, 3, 3)
	c.kill(2)
	c.comeBack(2)
	c.step(steward.Report{From: c.member(1), Order: new(holds["paused"])})
	c.catchUp()
	c.wantSettled()
}
