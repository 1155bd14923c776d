package vnode_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/vnode"
)

func TestStatusNamesAHotKeyUntilItCools(t *testing.T) {
	runTrial(t, chaos.Options{Store: vnode.Memory, Settings: fewRanges}, func(c trial) {
		const rate, seconds = 500, 8
		cl := c.Client()
		for i := range seconds * 10 {
			var keys []string
			for j := range rate / 10 {
				keys = append(keys, fmt.Sprint(i, "/", j), fmt.Sprint(j, "-", i))
			}
			sure(cl.GetMany(c.Context(), keys))
			var writers sync.WaitGroup
			for range rate / 10 {
				writers.Go(func() { sure(cl.Incr(c.Context(), "star", 1)) })
			}
			time.Sleep(100 * time.Millisecond)
			writers.Wait()
		}
		hot := sure(c.Admin().Status(c.Context())).HotKeys
		if len(hot) != 1 || hot[0].Key != "star" || hot[0].Table != "default" || hot[0].Node != c.Primary("star") ||
			hot[0].Requests < rate/2 || hot[0].Requests > rate*3/2 {
			c.Fatalf("got %+v, want star alone, at about %d requests a second", hot, rate)
		}
		time.Sleep(20 * time.Second)
		if hot = sure(c.Admin().Status(c.Context())).HotKeys; len(hot) > 0 {
			c.Fatalf("%+v is still hot", hot)
		}
	})
}

func TestConcurrentReadsOfAKeyShareARequest(t *testing.T) {
	runYard(t, func(y yard) {
		const readers, each, size = 64, 10, 10_000
		n := y.start(y.config("a", 1))
		y.ok(n.Init(y.Context()))
		cl, value := y.dial(n), strings.Repeat("v", size)
		y.put(cl, "k", value)

		before := y.net.Host(spareIP).Traffic().Received
		var all sync.WaitGroup
		for range readers {
			all.Go(func() {
				for range each {
					got := sure(cl.Get(y.Context(), "k"))
					if string(got) != value {
						y.Error("a reader got another's bytes")
					}
					clear(got)
				}
			})
		}
		all.Wait()
		if replies := (y.net.Host(spareIP).Traffic().Received - before) / size; replies > readers*each/2 {
			y.Fatalf("%d reads took %d replies", readers*each, replies)
		}
	})
}

// A read that joined a request already under way could miss a write that ended before the read began.
func TestReadNeverSharesARequestThatIsOlder(t *testing.T) {
	runYard(t, func(y yard) {
		n := y.start(y.config("a", 1))
		y.ok(n.Init(y.Context()))
		cl := y.dial(n)
		y.put(cl, "k", "0")
		y.net.SetDelay("10.8.0.1", spareIP, 100*time.Millisecond)

		var all sync.WaitGroup
		for written := range 30 {
			for range 4 {
				all.Go(func() {
					if got := sure(strconv.Atoi(string(sure(cl.Get(y.Context(), "k"))))); got < written {
						y.Errorf("read %d after %d was written", got, written)
					}
				})
			}
			time.Sleep(10 * time.Millisecond)
			sure(n.Client().Incr(y.Context(), "k", 1))
		}
		all.Wait()
	})
}

func TestConcurrentWritesOfAKeyShareACommit(t *testing.T) {
	runYard(t, func(y yard) {
		const writers, each = 64, 5
		var syncs atomic.Int32
		var nodes [3]*vnode.Node
		for i := range nodes {
			cfg := y.config(fmt.Sprint("n", i), i+1)
			cfg.Handlers = handlers{"bump": bump(0)}
			cfg.Env.FS = errorfs.Wrap(cfg.Env.FS, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
					syncs.Add(1)
				}
				return nil
			}))
			nodes[i] = y.start(cfg)
		}
		y.ok(nodes[0].Init(y.Context()))
		y.settle(nodes[0], len(nodes))
		cl := y.dial(nodes[0])

		for key, write := range map[string]func(){
			"counted": func() { sure(cl.Incr(y.Context(), "counted", 1)) },
			"called":  func() { sure(cl.Call(y.Context(), "called", "bump", nil)) },
		} {
			syncs.Store(0)
			var all sync.WaitGroup
			for range writers {
				all.Go(func() {
					for range each {
						write()
					}
				})
			}
			all.Wait()
			y.has(cl, key, strconv.Itoa(writers*each))
			if perNode := int(syncs.Load()) / len(nodes); perNode == 0 || perNode > writers*each/2 {
				y.Errorf("%s: %d writes took %d syncs a node", key, writers*each, perNode)
			}
		}
	})
}
