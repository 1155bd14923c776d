package ledger

import (
	"errors"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
)

func (c *cluster) recoverAt(id ring.NodeID) {
	c.t.Helper()
	must(c.t, c.node(id).Found(edited(c.t, c.node(id).Topology(), (*ring.Draft).NextGeneration)))
}

func TestFoundRefuses(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		now := c.node(1).Topology()
		for name, first := range map[string]*ring.Topology{
			"the same generation": now,
			"another cluster":     edited(c.t, founding(c.t, testCluster+1), (*ring.Draft).NextGeneration),
		} {
			if err := c.node(1).Found(first); !errors.Is(err, ErrFounded) {
				c.t.Errorf("founding %s: %v", name, err)
			}
		}
		c.start(4)
		if c.node(4).Found(now) == nil || c.node(4).Found(nil) == nil {
			c.t.Error("a node founded a topology of which it is no member")
		}
	})
}

func TestRecoveryAfterALostMajority(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		c.kill(1, 2)
		c.recoverAt(3)
		c.wantVoters(0, 3)
		c.kill(3)
		c.start(3)
		c.wantVoters(0, 3)

		c.isolate(3) // the old majority returns, and goes on in its own generation
		c.start(1, 2)
		c.change(alter(1, reboot), 3)
		c.heal()
		c.wantVoters(time.Second, 1, 2, 3)
		epoch := c.change(alter(2, reboot)).Epoch()
		c.wantEpoch(atOnce, epoch, 1, 2, 3)
		c.kill(1, 2, 3)
		c.start(1, 2)
		if got := c.change(alter(2, reboot)); got.Generation() != 1 || got.Epoch() != epoch+1 {
			c.t.Errorf("epoch %d follows %d", got.Epoch(), epoch)
		}
	})
}

func TestAbandon(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		must(c.t, c.node(1).Abandon(0))
		if c.node(1).Leader() != 1 {
			c.t.Fatal("abandoning older generations ended the present one")
		}
		must(c.t, c.node(1).Abandon(1))
		for range 2 {
			c.change(alter(2, reboot))
			time.Sleep(time.Second)
			if l := c.node(1); l.Topology() != nil || l.Leader() != 0 {
				c.t.Fatalf("an abandoned ledger has epoch %d and leader %v", l.Topology().Epoch(), l.Leader())
			}
			c.kill(1)
			c.start(1)
		}
		c.recoverAt(2)
		c.wantVoters(atOnce, 1, 2, 3)
		must(c.t, c.node(1).Abandon(1))
		if got := c.node(1).Topology(); got == nil || got.Generation() != 1 {
			c.t.Error("node 1 did not stay in the new generation")
		}
	})
}
