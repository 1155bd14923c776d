package ledger

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
)

func TestSoleVoterLeadsAtOnce(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.start(1)
		if l := c.node(1); l.Leader() != 0 || l.Topology() != nil {
			c.t.Fatal("a new ledger has a leader or a topology")
		}
		must(c.t, c.node(1).Found(founding(c.t, testCluster)))
		for range 2 {
			if l := c.node(1); l.Leader() != 1 || l.Topology().Epoch() != 1 {
				c.t.Fatalf("leader %v at epoch %d, want 1 at 1", l.Leader(), l.Topology().Epoch())
			}
			c.kill(1)
			c.start(1)
		}
	})
}

func TestSilentLeaderIsReplacedAfterTheTimeout(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		c.kill(c.leader())
		took := c.await("new leader", 5*maxElectionTimeout, func() bool { return len(c.leaders(c.running())) == 1 })
		if took < 500*time.Millisecond {
			c.t.Errorf("a leader was replaced after only %v of silence", took)
		}
	})
}

func TestSuspectElectsQuickly(t *testing.T) {
	for seed := range uint64(60) {
		size := 3 + 2*int(seed%2)
		t.Run(fmt.Sprintf("%d voters, seed %d", size, seed), func(t *testing.T) {
			inBubble(t, func(c *cluster) {
				rng := rand.New(rand.NewPCG(seed, 0))
				c.form(size)
				dead := c.leader()
				survivors := without(c.running(), ids{dead})
				if seed%3 == 0 { // the first in line has the shortest log
					c.isolate(survivors[0])
					c.change(alter(1, reboot))
				}
				time.Sleep(time.Duration(rng.IntN(100_000)) * time.Microsecond)
				c.kill(dead)
				c.heal()
				spread := []int{1, 10_000, 80_000}[rng.IntN(3)]
				var last time.Duration
				for _, id := range survivors {
					l, delay := c.node(id), time.Duration(rng.IntN(spread))*time.Microsecond
					last = max(last, delay)
					for repeat := range time.Duration(1 + rng.IntN(10)) {
						time.AfterFunc(delay+repeat*3*time.Millisecond, func() { l.Suspect(dead) })
					}
				}
				c.await("new leader", last+50*time.Millisecond, func() bool { return len(c.leaders(survivors)) == 1 })
				leader := c.leader()
				term := peek(c, leader, termOf)
				time.Sleep(3 * time.Second)
				if c.leader() != leader || peek(c, leader, termOf) != term {
					c.t.Error("the new leader did not last")
				}
			})
		})
	}
}

func TestSuspectOutlastsTheLeadersLastMessages(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		term := peek(c, 1, termOf)
		c.kill(1)
		for _, id := range c.running() {
			c.node(id).Suspect(1)
			time.Sleep(time.Microsecond)
			must(c.t, c.node(id).Receive(encoded(c.t, heartbeat(1, id, term))))
		}
		c.await("new leader", 50*time.Millisecond, func() bool { return len(c.leaders(c.running())) == 1 })
	})
}

func TestFalseSuspicionDeposesNobody(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		term := peek(c, 1, termOf)
		for range 300 {
			c.node(1).Suspect(1)
			c.node(2).Suspect(1)
			c.node(3).Suspect(2)
			time.Sleep(7 * time.Millisecond)
		}
		c.await("trust", time.Second, func() bool { return c.node(2).Leader() == 1 })
		if got := peek(c, 1, termOf); c.leader() != 1 || got != term {
			c.t.Errorf("node %v leads in term %d, want 1 in %d", c.leader(), got, term)
		}
	})
}

func TestRestartsElectQuickly(t *testing.T) {
	for name, victims := range map[string]ids{"all": {1, 2, 3}, "the leader": {1}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(c *cluster) {
				c.form(3)
				c.kill(victims...)
				c.start(victims...)
				c.await("leader", 50*time.Millisecond, func() bool { return len(c.leaders(c.running())) == 1 })
			})
		})
	}
}

func TestOnlyTheMajorityDecides(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(5)
		old := c.node(1)
		c.isolate(1, 2)
		proposed, read := make(chan error, 1), make(chan error, 1)
		lost := edited(c.t, old.Topology(), alter(9, healthy))
		go func() { proposed <- old.Propose(context.Background(), lost) }()
		go func() {
			_, err := old.Current(context.Background())
			read <- err
		}()
		c.await("answer", maxElectionTimeout+tickInterval, func() bool { return len(proposed)+len(read) == 2 })
		if err := <-proposed; !errors.Is(err, ErrOutcomeUnknown) || !errors.Is(err, ErrNotLeader) {
			c.t.Errorf("Propose in the minority: %v", err)
		}
		if err := <-read; !errors.Is(err, ErrNotLeader) {
			c.t.Errorf("Current in the minority: %v", err)
		}
		won := c.change(alter(3, reboot), 1, 2)
		time.Sleep(5 * time.Minute)
		if len(c.leaders(ids{1, 2})) > 0 || old.Topology().Epoch() >= won.Epoch() {
			c.t.Fatal("the minority went on")
		}
		leader := c.leader()
		c.heal()
		c.wantEpoch(time.Second, won.Epoch(), 1, 2)
		if _, ok := old.Topology().Member(9); ok || c.leader() != leader {
			c.t.Error("the minority's return changed the topology or the leader")
		}
	})
}

func TestAbdicate(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		must(c.t, c.node(2).Abdicate(c.t.Context()))
		if c.leader() != 1 {
			c.t.Fatal("a follower's Abdicate moved the leadership")
		}
		c.kill(2)
		time.Sleep(time.Second)
		began := time.Now()
		must(c.t, c.node(1).Abdicate(c.t.Context()))
		if got := c.node(1).Leader(); got != 3 || time.Since(began) > 50*time.Millisecond {
			c.t.Fatalf("node %v leads after %v, want 3 at once", got, time.Since(began))
		}
		time.Sleep(atOnce)
		c.kill(1)
		if err := c.node(3).Abdicate(c.t.Context()); !errors.Is(err, context.DeadlineExceeded) {
			c.t.Errorf("Abdicate with no heir alive: %v", err)
		}
	})
}

func TestAbdicatePassesOverAnHeirThatJustDied(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		c.kill(2)
		must(c.t, c.node(1).Abdicate(c.t.Context()))
		if got := c.node(1).Leader(); got != 3 {
			c.t.Errorf("node %v leads, want 3", got)
		}
	})
}

func TestSoleVoterKeepsLeadingAfterAbdicate(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(2)
		must(c.t, c.node(1).Abdicate(c.t.Context()))
		if c.node(1).Leader() != 1 {
			c.t.Error("the sole voter stepped down")
		}
	})
}

func TestIdleClusterSendsOnlyHeartbeats(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(4)
		size := func(n *node) int { return n.store.file.size }
		before := peek(c, 1, size)
		c.locked(func() { clear(c.sent) })
		time.Sleep(10 * time.Second)
		c.locked(func() {
			got := []int{c.sent[1], c.sent[2], c.sent[3], c.sent[ring.NodeID(4)]}
			if want := []int{200, 100, 100, 0}; !slices.Equal(got, want) {
				c.t.Errorf("messages in 10 s: %v, want %v", got, want)
			}
		})
		if peek(c, 1, size) != before || !peek(c, 4, (*node).idle) {
			c.t.Error("an idle leader wrote to its log, or a non-voter keeps time")
		}
	})
}
