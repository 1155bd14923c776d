package vnode_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/chaos/chaostest"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

func TestTopologyIsSyncedBeforeItIsActedOn(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		boxes := w.found(vnode.Disk, 2)
		slow := boxes[1] // no voter, so the change does not wait for it
		before := slow.holdings().Epoch
		slow.syncsResume.in(time.Second)
		w.add(vnode.Disk, boxes[0])
		time.Sleep(900 * time.Millisecond)
		if agreed, acted := boxes[0].holdings().Epoch, slow.holdings().Epoch; agreed == before || acted != before {
			w.Errorf("epoch %d is on its disk and %d is agreed, and it acts on %d", before, agreed, acted)
		}
		slow.settle(3)
	})
}

func TestEmptyNodesFoundNothingByThemselves(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		first := w.add(vnode.Disk)
		second := w.add(vnode.Disk, first)
		time.Sleep(time.Minute)
		for _, b := range []*box{first, second} {
			if _, err := b.admin().Status(w.Context()); !errors.Is(err, client.ErrNotFounded) {
				w.Errorf("%s: got %v, want %v", b.cfg.Name, err, client.ErrNotFounded)
			}
		}
	})
}

func TestInitOnANewNodeJoinsItsFoundedSeed(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		first := w.found(vnode.Memory, 1)[0]
		second := w.add(vnode.Disk, first)
		second.syncsResume.in(200 * time.Millisecond) // so that it is asked before it has joined by itself
		founded, err := second.admin().Init(w.Context(), ring.Settings{})
		if w.ok(err); founded {
			w.Error("it founded a second cluster")
		}
		if got, want := second.topology().Cluster(), first.topology().Cluster(); got != want {
			w.Errorf("it is in cluster %v, and its seed in %v", got, want)
		}
	})
}

func TestRivalInitsFoundOneCluster(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		first := w.add(vnode.Disk)
		boxes := []*box{first, w.add(vnode.Disk, first), w.add(vnode.Disk, first)}
		time.Sleep(2 * time.Second)
		var inits sync.WaitGroup
		for _, b := range boxes {
			b.syncsResume.in(200 * time.Millisecond) // so that each asks the others before any has founded
			inits.Go(func() {
				if err := b.Init(w.Context()); err != nil {
					w.Error(err)
				}
			})
		}
		inits.Wait()
		first.settle(3)
	})
}

func TestNodeNeverAdoptsAnotherClusterAtItsSeed(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		ours, theirs := w.found(vnode.Disk, 1)[0], w.found(vnode.Memory, 2)
		cluster := ours.topology().Cluster()
		ours.kill()
		ours.cfg.Join = []string{theirs[0].Addr()}
		ours.start()
		time.Sleep(5 * time.Second)
		ours.settle(1)
		theirs[0].settle(2)
		if got := ours.topology().Cluster(); got != cluster {
			w.Errorf("it moved from cluster %v to %v", cluster, got)
		}
	})
}

func TestRecoveryOutranksWhatItGaveUp(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		boxes := w.found(vnode.Disk, 3)
		survivor, ctx := boxes[2], w.Context()
		w.ok(survivor.dial().Put(ctx, "k", []byte("before")))

		// The others go on without it, through more epochs than a recovery takes.
		w.net.Partition([]string{survivor.ip}, []string{boxes[0].ip, boxes[1].ip})
		for range 3 {
			boxes[1].kill()
			boxes[1].start()
			time.Sleep(4 * time.Second)
		}
		old := boxes[0].dial()
		w.ok(old.Put(ctx, "k", []byte("given up")))
		w.ok(old.Put(ctx, "extra", []byte("given up")))
		last := boxes[0].topology().Epoch()
		boxes[0].kill()
		boxes[1].kill()

		_, err := survivor.admin().Recover(ctx, true)
		w.ok(err)
		survivor.settle(1)
		for _, r := range survivor.topology().Ranges() {
			if r.Term <= last {
				w.Fatalf("term %d does not outrank epoch %d", r.Term, last)
			}
		}

		w.net.HealAll()
		boxes[0].start()
		boxes[1].start()
		time.Sleep(5 * time.Second)
		survivor.settle(3)
		if got, err := old.Get(ctx, "k"); string(got) != "before" {
			w.Errorf("got %q, %v; want the survivor's row", got, err)
		}
		want := fmt.Sprint(survivor.holdings().Ranges)
		for _, b := range boxes[:2] {
			if fmt.Sprint(b.holdings().Ranges) != want {
				w.Errorf("%s kept rows that were given up", b.cfg.Name)
			}
		}
	})
}

func TestNodeIDLivesAndDiesWithTheRows(t *testing.T) {
	for store, kept := range map[vnode.Store]bool{vnode.Disk: true, vnode.Memory: false} {
		inWorkshop(t, func(w *workshop) {
			b := w.found(store, 2)[1]
			before := b.holdings().ID
			b.kill()
			b.start()
			time.Sleep(time.Second)
			b.settle(2)
			if after := b.holdings().ID; (after == before) != kept {
				w.Errorf("on the %v store, id %v became %v", store, before, after)
			}
		})
	}
}

func TestMemberIsFoundAtANewAddress(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		boxes := w.found(vnode.Disk, 2)
		c, mover := boxes[0].dial(), boxes[1]
		mover.kill()
		mover.ip = "10.0.0.99"
		mover.start()
		time.Sleep(time.Second)
		boxes[0].settle(2)
		for i := range 20 {
			w.ok(c.Put(w.Context(), fmt.Sprint(i), nil))
		}
	})
}

func TestPausedNodeAsksAgainBeforeItCallsAPeerSilent(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		paused := w.found(vnode.Memory, 2)[0]
		time.Sleep(500 * time.Millisecond)
		paused.sendsResume.in(800 * time.Millisecond) // past its probe's deadline
		r, err := paused.admin().Recover(w.Context(), false)
		if w.ok(err); len(r.GivenUp) > 0 {
			w.Errorf("it would give up %q", r.GivenUp)
		}
	})
}

func TestOneWallClockFarAheadExpiresNothing(t *testing.T) {
	chaostest.Simulate(t, chaos.Options{Nodes: 2, Store: vnode.Memory}, func(t *testing.T, c *chaos.Cluster) {
		if err := c.Client().Put(t.Context(), "k", nil, client.TTL(time.Minute)); err != nil {
			t.Fatal(err)
		}
		c.SkewClock("n1", time.Hour)
		time.Sleep(10 * time.Second)
		if _, err := c.Client().Get(t.Context(), "k"); err != nil {
			t.Errorf("with one clock ahead: %v", err)
		}
		c.SkewClock("n2", time.Hour)
		time.Sleep(5 * time.Second)
		if _, err := c.Client().Get(t.Context(), "k"); !errors.Is(err, client.ErrNotFound) {
			t.Errorf("with both ahead: got %v, want %v", err, client.ErrNotFound)
		}
	})
}
