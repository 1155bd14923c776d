package vnode_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

// cutOffLapse is how long a node that is cut off may go on believing that it owns a range.
const cutOffLapse = 4 * time.Second

// deed is one ownership event.
type deed struct {
	vnode.Ownership
	node string
	ctx  context.Context
}

// registry records the ownership events of a whole cluster, in order.
type registry struct {
	mu    sync.Mutex
	deeds []deed
}

func (r *registry) configure(cfg *vnode.Config) {
	node := cfg.Name
	cfg.Own = func(ctx context.Context, o vnode.Ownership) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.deeds = append(r.deeds, deed{o, node, ctx})
	}
}

func (r *registry) all() []deed {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.deeds)
}

// live returns the deeds whose contexts have not ended: a node's, or with "" everyone's.
func (r *registry) live(node string) []deed {
	return slices.DeleteFunc(r.all(), func(d deed) bool { return d.ctx.Err() != nil || node != "" && d.node != node })
}

// wantExactCover wants one live deed for each range, at its primary, and no other.
func (r *registry) wantExactCover(c trial) {
	c.Helper()
	time.Sleep(time.Second)
	t, live := c.Topology(), r.live("")
	if len(live) != t.Len() {
		c.Fatalf("%d ranges have %d owners", t.Len(), len(live))
	}
	slices.SortFunc(live, func(a, b deed) int { return strings.Compare(a.Span.Start, b.Span.Start) })
	for i, rng := range t.Ranges() {
		primary, _ := t.Member(rng.Primary())
		if d := live[i]; d.Span != rng.Span || d.node != primary.Name || d.Table.Name != t.TableAt(i).Name {
			c.Fatalf("%s owns %q of %s; want %s to own %q", d.node, d.Span, d.Table.Name, primary.Name, rng.Span)
		}
	}
}

// wantRisingTokens follows a sample of keys from owner to owner.
func (r *registry) wantRisingTokens(c trial) {
	c.Helper()
	deeds, t := r.all(), c.Topology()
	for i := range 40 {
		key := fmt.Sprint("key", i)
		held := slices.DeleteFunc(slices.Clone(deeds), func(d deed) bool { return !d.Contains(key) })
		last := map[string]deed{} // by table
		for _, d := range held {
			// Events of one instant may be recorded in either order, but then the older has ended.
			before := last[d.Table.Name]
			if d.Token == before.Token || d.Token < before.Token && (d.node != before.node || d.ctx.Err() == nil) {
				c.Fatalf("%q went from %s with token %d to %s with token %d", key, before.node, before.Token, d.node, d.Token)
			}
			if d.Token > before.Token {
				last[d.Table.Name] = d
			}
		}
		if d := last["default"]; d.ctx.Err() != nil || d.node != t.Members()[t.Route(t.Tables()[0], key)].Name {
			c.Fatalf("the highest token for %q is not with its owner", key)
		}
	}
}

func TestOwnershipCoversTheRingOnceAndItsTokensRise(t *testing.T) {
	var r registry
	runTrial(t, chaos.Options{Configure: r.configure}, func(c trial) {
		settled := func() {
			c.Helper()
			c.Settle()
			r.wantExactCover(c)
			r.wantRisingTokens(c)
		}
		settled()
		c.Join()
		settled()

		c.Kill("n2")
		time.Sleep(changeStall)
		r.wantExactCover(c)
		c.Restart("n2")
		settled()

		c.ok(c.Admin().CreateTable(c.Context(), ring.TableSpec{Name: "words", Strategy: ring.Ordered}))
		settled()
		c.ok(c.Admin().Split(c.Context(), "words", "key5"))
		settled()
		c.ok(c.Admin().Merge(c.Context(), "words", "key5"))
		settled()
		c.ok(c.Admin().DropTable(c.Context(), "words"))
		settled()

		c.Drain("n1")
		settled()
		c.PowerCut(c.Running()...)
		time.Sleep(cutOffLapse) // a simulated node's goroutines outlive its power
		c.Mend()
		settled()
	})
	if live := r.live(""); len(live) > 0 {
		t.Errorf("%d contexts outlived their nodes", len(live))
	}
}

func TestCutOffNodeGivesUpItsRangesAndTheOthersKeepTheirs(t *testing.T) {
	for _, role := range []string{"steward", "other"} {
		t.Run(role, func(t *testing.T) {
			var r registry
			runTrial(t, chaos.Options{Settings: fewRanges, Configure: r.configure}, func(c trial) {
				victim := c.Steward()
				if role != "steward" {
					victim = c.except(victim)[0]
				}
				r.wantExactCover(c)
				kept := r.live(c.except(victim)[0])
				c.Cut(victim)
				time.Sleep(cutOffLapse)
				if live := r.live(victim); len(live) > 0 {
					c.Fatalf("it still owns %d ranges", len(live))
				}
				r.wantExactCover(c)
				if slices.ContainsFunc(kept, func(d deed) bool { return d.ctx.Err() != nil }) {
					c.Fatal("a healthy node gave up a range")
				}
				c.Heal()
				c.Settle()
				r.wantExactCover(c)
				r.wantRisingTokens(c)
			})
		})
	}
}

// With every node on its own there is no majority, so no new epoch comes to raise the tokens.
func TestOwnershipThatLapsedResumesWithAHigherToken(t *testing.T) {
	var r registry
	runTrial(t, chaos.Options{Settings: fewRanges, Configure: r.configure}, func(c trial) {
		c.Cut("n1")
		c.Cut("n2")
		time.Sleep(cutOffLapse)
		if live := r.live(""); len(live) > 0 {
			c.Fatalf("%d ranges are still owned", len(live))
		}
		c.Heal()
		c.Settle()
		r.wantExactCover(c)
		r.wantRisingTokens(c)
	})
}

func TestOwnersMayBlockAndUseTheirNode(t *testing.T) {
	runYard(t, func(y yard) {
		var n *vnode.Node
		started, release := make(chan struct{}), make(chan struct{})
		defer close(release)
		cfg := y.config("a", 1)
		cfg.Own = func(ctx context.Context, o vnode.Ownership) {
			if <-started; o.Contains("k") {
				_ = n.Client().Put(ctx, "k", []byte("mine"))
			}
			<-release
		}
		n = y.start(cfg)
		close(started)
		y.ok(n.Init(y.Context()))
		time.Sleep(time.Second)
		y.has(n.Client(), "k", "mine")
		y.prompt("Close", time.Second, func() { y.ok(n.Close()) })
	})
}
