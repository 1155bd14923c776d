package ledger

import (
	"slices"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
)

// atOnce is time for a few rounds of Raft, but for no time-out.
const atOnce = 100 * time.Millisecond

func TestVotersGrowWithTheMembers(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(1)
		for i, want := range []ids{{1}, {1, 2, 3}, {1, 2, 3}, {1, 2, 3, 4, 5}, {1, 2, 3, 4, 5}} {
			id := ring.NodeID(i + 2)
			c.start(id)
			joined := c.change(alter(id, healthy))
			grows := !VotersComplete(joined)
			time.Sleep(atOnce)
			c.wantVoters(0, want...)
			now := c.node(1).Topology()
			if steps := now.Epoch() - joined.Epoch(); steps > 1 || grows != (steps == 1) || !VotersComplete(now) {
				c.t.Errorf("with %d members the voters took %d epochs", id, steps)
			}
		}
	})
}

func TestLeavingVoterHandsOverAtOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		size   int
		dead   ids
		leaver ring.NodeID
		want   ids
	}{
		"the sole voter":                      {2, nil, 1, ids{2}},
		"a follower of three":                 {3, nil, 2, ids{1}},
		"the leader of three":                 {3, nil, 1, ids{2}},
		"the leader of three, with one dead":  {3, ids{2}, 1, ids{3}},
		"a follower with a replacement":       {4, nil, 2, ids{1, 3, 4}},
		"the leader with a replacement":       {4, nil, 1, ids{2, 3, 4}},
		"a dead follower with a replacement":  {4, ids{2}, 2, ids{1, 3, 4}},
		"a dead follower with no replacement": {4, ids{2, 4}, 2, ids{1}},
		"the leader of five, with two dead":   {5, ids{2, 3}, 1, ids{2, 4, 5}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(c *cluster) {
				c.form(tc.size)
				c.kill(tc.dead...)
				c.change(func(d *ring.Draft) {
					for _, id := range tc.dead {
						alter(id, down)(d)
					}
					alter(tc.leaver, leaving)(d)
				})
				c.wantVoters(atOnce, tc.want...)
				c.kill(c.running()...)
				c.start(without(tc.want, tc.dead)...)
				c.change(alter(tc.leaver, reboot))
			})
		})
	}
}

func TestLastVoteSkipsAVoterThatDiedUnnoticed(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		c.kill(2)
		c.change(alter(1, leaving))
		c.wantVoters(time.Second, 3)
	})
}

func TestDownVoterIsReplacedAfterAWhile(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(4)
		c.change(alter(2, down))
		time.Sleep(downPatience - time.Second)
		c.change(alter(2, healthy))
		c.kill(2)
		c.change(alter(2, down))
		time.Sleep(downPatience - atOnce)
		c.wantVoters(0, 1, 2, 3)
		c.wantVoters(3*atOnce, 1, 3, 4)
	})
}

func TestDownVoterStaysUntilThereIsAReplacement(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		c.kill(2)
		c.change(alter(2, down))
		time.Sleep(time.Minute)
		c.wantVoters(0, 1, 2, 3)
		c.start(4)
		c.change(alter(4, healthy))
		c.wantVoters(atOnce, 1, 3, 4)
	})
}

func TestLearnerThatNeverCatchesUpIsDropped(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(2)
		c.change(alter(3, healthy)) // but it does not run
		time.Sleep(catchUpTimeout - time.Second)
		if got := peek(c, 1, learnersOf); !slices.Equal(got, ids{2, 3}) {
			c.t.Errorf("learners %v, want 2 and 3", got)
		}
		time.Sleep(2 * time.Second)
		if got := peek(c, 1, learnersOf); len(got) > 0 {
			c.t.Errorf("learners %v, want none", got)
		}
		c.wantVoters(0, 1)
		c.start(3)
		c.wantVoters(shunLength, 1, 2, 3)
	})
}

func TestVotersMoveToNewZones(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		c.start(4)
		c.change(alter(4, func(m *ring.Member) { m.Zone = "east" }))
		c.wantVoters(atOnce, 1, 2, 4)
	})
}

func TestRemovedVoterIsHarmlessAndCanReturn(t *testing.T) {
	for name, tc := range map[string]struct {
		unaware   bool // it is cut off while it loses its vote
		proposals int
		term      uint64 // that it reaches while away
	}{
		"knowing":                  {},
		"unaware":                  {unaware: true},
		"behind a compacted log":   {unaware: true, proposals: compactAfterEntries},
		"with a much higher term":  {unaware: true, term: 100},
		"knowing, with a high one": {term: 100},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(c *cluster) {
				c.form(4)
				term := peek(c, 1, termOf)
				if tc.unaware {
					c.isolate(2)
				}
				c.change(alter(2, leaving))
				time.Sleep(time.Second)
				c.wantVoters(0, 1, 3, 4)
				if tc.term > 0 {
					must(c.t, c.node(2).Receive(encoded(c.t, heartbeat(9, 2, tc.term))))
				}
				for range tc.proposals {
					c.change(alter(1, reboot))
				}
				time.Sleep(atOnce)
				c.heal()
				c.kill(2)
				c.start(2)
				time.Sleep(10 * time.Second)
				if c.leader() != 1 || peek(c, 1, termOf) != term || c.node(2).Leader() != 0 {
					c.t.Fatal("the removed voter disturbed the cluster, or names a leader")
				}
				c.change(func(d *ring.Draft) { alter(2, healthy)(d); alter(3, leaving)(d) })
				c.wantVoters(2*atOnce, 1, 2, 4)
				c.kill(1)
				c.wantEpoch(atOnce, c.change(alter(1, reboot)).Epoch(), 2)
			})
		})
	}
}

func TestVoteGoesBackAndForthBetweenTwo(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(2)
		for from, to, round := ring.NodeID(1), ring.NodeID(2), 0; round < 6; from, to, round = to, from, round+1 {
			c.change(func(d *ring.Draft) { alter(from, leaving)(d); alter(to, healthy)(d) })
			c.wantVoters(atOnce, to)
			c.await("retirement", atOnce, func() bool { return c.node(from).Leader() == 0 })
		}
	})
}
