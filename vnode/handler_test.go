package vnode_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

type handlers = map[string]vnode.Handler

// fewRanges makes a cluster cheaper to simulate.
var fewRanges = ring.Settings{Strategy: ring.Fixed, Partitions: 12}

// serving gives each node the handlers that are made for its name.
func serving(made func(node string) handlers) chaos.Options {
	return chaos.Options{Settings: fewRanges, Configure: func(cfg *vnode.Config) { cfg.Handlers = made(cfg.Name) }}
}

// bump adds one to the row, slowly enough for anything else to slip in between.
func bump(pause time.Duration) vnode.Handler {
	return func(_ context.Context, tx *vnode.Tx, _ []byte) ([]byte, error) {
		old, _ := tx.Get()
		n, _ := strconv.Atoi(string(old))
		time.Sleep(pause)
		sum := []byte(strconv.Itoa(n + 1))
		tx.Put(sum)
		return sum, nil
	}
}

func (c checker) replies(cl *client.Client, key, handler, want string) {
	c.Helper()
	if got, err := cl.Call(c.Context(), key, handler, nil); err != nil || string(got) != want {
		c.Fatalf("%s of %q replied %.20q, %v; want %q", handler, key, got, err, want)
	}
}

// prompt wants f to take less than limit.
func (c checker) prompt(what string, limit time.Duration, f func()) {
	c.Helper()
	start := time.Now()
	if f(); time.Since(start) >= limit {
		c.Fatalf("%s took %v", what, time.Since(start))
	}
}

type callOutcome struct {
	reply string
	err   error
}

func callInBackground(ctx context.Context, cl *client.Client, key, handler string) <-chan callOutcome {
	done := make(chan callOutcome, 1)
	go func() {
		reply, err := cl.Call(ctx, key, handler, nil)
		done <- callOutcome{string(reply), err}
	}()
	return done
}

// neighbour returns another key of the same range.
func (c trial) neighbour(key string) string {
	t := c.Topology()
	table, _ := t.Table("default")
	span := t.Range(t.Locate(table.AppendRowKey(nil, key))).Span
	for i := 0; ; i++ {
		if other := key + strconv.Itoa(i); span.Contains(table.AppendRowKey(nil, other)) {
			return other
		}
	}
}

func TestCallsAndWritesOfAKeyTakeTurns(t *testing.T) {
	opts := serving(func(string) handlers { return handlers{"bump": bump(3 * time.Millisecond)} })
	runTrialOnEachStore(t, opts, func(c trial) {
		const callers, each = 16, 10
		cl := c.Client()
		var sums sync.Map
		var all sync.WaitGroup
		for i := range callers {
			all.Go(func() {
				for j := range each {
					var sum string
					if (i+j)%2 == 0 {
						sum = string(sure(cl.Call(c.Context(), "k", "bump", nil)))
					} else {
						sum = fmt.Sprint(sure(cl.Incr(c.Context(), "k", 1)))
					}
					if _, again := sums.LoadOrStore(sum, true); again {
						c.Errorf("two writes both made the row %s", sum)
					}
				}
			})
		}
		all.Wait()
		c.has(cl, "k", strconv.Itoa(callers*each))
	})
}

func TestRetriedCallGetsTheSameReplyFromTheNextOwner(t *testing.T) {
	var runs atomic.Int32
	opts := serving(func(node string) handlers {
		return handlers{"draw": func(_ context.Context, tx *vnode.Tx, _ []byte) ([]byte, error) {
			runs.Add(1)
			ticket := fmt.Append(nil, node, "/", rand.Int())
			if tx.Key() == "refused" {
				return nil, errors.New(string(ticket))
			}
			tx.Put(ticket)
			return ticket, nil
		}}
	})
	runTrialOnEachStore(t, opts, func(c trial) {
		cl := c.ClientAt("caller")
		for _, key := range []string{"granted", "refused"} {
			runs.Store(0)
			primary := c.Primary(key)
			c.lacks(cl, key) // opens the connection
			c.CutOneWay(primary, "caller")
			done := callInBackground(c.Context(), cl, key, "draw")
			time.Sleep(100 * time.Millisecond)
			if runs.Load() != 1 || len(done) > 0 {
				c.Fatal("the reply was not lost")
			}
			c.Kill(primary)
			if got := <-done; key == "refused" {
				c.says(got.err, primary+"/")
			} else {
				c.ok(got.err)
				c.has(cl, key, got.reply)
			}
			if runs.Load() != 1 {
				c.Fatalf("the handler ran %d times", runs.Load())
			}
			c.Mend()
			c.Settle()
		}
	})
}

func TestFailedHandlerWritesNothingAndFreesItsKey(t *testing.T) {
	failures := map[string]func(*vnode.Tx) ([]byte, error){
		"out of tea":   func(*vnode.Tx) ([]byte, error) { return nil, errors.New("out of tea") },
		"panic: spilt": func(*vnode.Tx) ([]byte, error) { panic("spilt") },
		"Goexit":       func(*vnode.Tx) ([]byte, error) { runtime.Goexit(); return nil, nil },
		"nil pointer":  func(*vnode.Tx) ([]byte, error) { return nil, (*fs.PathError)(nil) },
		"the reply":    func(*vnode.Tx) ([]byte, error) { return make([]byte, 16<<20+1), nil },
		"16 MiB":       func(tx *vnode.Tx) ([]byte, error) { tx.Put(make([]byte, 16<<20+1)); return nil, nil },
	}
	all := handlers{"bump": bump(0)}
	for phrase, fail := range failures {
		all[phrase] = func(_ context.Context, tx *vnode.Tx, _ []byte) ([]byte, error) {
			old, _ := tx.Get()
			clear(old)
			tx.Put([]byte("spoilt"))
			time.Sleep(100 * time.Millisecond)
			return fail(tx)
		}
	}
	runTrialOnEachStore(t, serving(func(string) handlers { return all }), func(c trial) {
		cl := c.Client()
		for phrase := range failures {
			c.put(cl, "k", "1")
			failing := callInBackground(c.Context(), cl, "k", phrase)
			time.Sleep(50 * time.Millisecond)
			c.has(cl, "k", "1")
			c.prompt("the call behind it", time.Second/2, func() { c.replies(cl, "k", "bump", "2") })
			err := (<-failing).err
			c.is(err, client.ErrHandler)
			c.says(err, phrase)
			c.has(cl, "k", "2")
		}
		c.wantLogged("a handler panicked")
	})
}

func TestSlowHandlerRunsOnceAndHoldsUpOnlyItsKey(t *testing.T) {
	var runs atomic.Int32
	opts := serving(func(string) handlers {
		return handlers{"bump": bump(0), "slow": func(ctx context.Context, tx *vnode.Tx, arg []byte) ([]byte, error) {
			runs.Add(1)
			return bump(7*time.Second)(ctx, tx, arg)
		}}
	})
	runTrial(t, opts, func(c trial) {
		other := c.neighbour("k")
		for _, cl := range []*client.Client{c.Client(), c.ClientAt("far", client.ViaAnyNode())} {
			c.ok(cl.PutMany(c.Context(), map[string][]byte{"k": []byte("0"), other: []byte("0")}))
			runs.Store(0)
			epoch := c.Topology().Epoch()
			slow := callInBackground(c.Context(), cl, "k", "slow")
			time.Sleep(100 * time.Millisecond)
			behind := callInBackground(c.Context(), cl, "k", "bump")
			for i := range 12 {
				c.prompt("another key, or a read", 100*time.Millisecond, func() {
					c.replies(cl, other, "bump", strconv.Itoa(i+1))
					c.has(cl, "k", "0")
				})
				time.Sleep(time.Second / 2)
			}
			if first, second := <-slow, <-behind; first != (callOutcome{"1", nil}) || second != (callOutcome{"2", nil}) || runs.Load() != 1 {
				c.Fatalf("got %v and then %v, in %d runs", first, second, runs.Load())
			}
			if c.Topology().Epoch() != epoch {
				c.Fatal("a slow handler changed the topology")
			}
		}
	})
}

func TestStuckHandlerHoldsUpNoFailoverOrClose(t *testing.T) {
	for name, depose := range map[string]func(trial, string){
		"cut":   func(c trial, node string) { c.Cut(node) },
		"close": func(c trial, node string) { c.prompt("Close", changeStall, func() { c.Stop(node) }) },
		"leave": func(c trial, node string) { c.Drain(node) },
	} {
		t.Run(name, func(t *testing.T) {
			var release chan struct{}
			var stuck atomic.Pointer[context.Context]
			opts := serving(func(string) handlers {
				return handlers{"bump": func(ctx context.Context, tx *vnode.Tx, arg []byte) ([]byte, error) {
					if stuck.CompareAndSwap(nil, &ctx) {
						<-release
						tx.Put([]byte("too late"))
						return nil, nil
					}
					return bump(0)(ctx, tx, arg)
				}}
			})
			runTrial(t, opts, func(c trial) {
				release = make(chan struct{})
				free := sync.OnceFunc(func() { close(release) })
				defer free()
				cl, primary := c.Client(), c.Primary("k")
				first := callInBackground(c.Context(), cl, "k", "bump")
				time.Sleep(100 * time.Millisecond)
				second := callInBackground(c.Context(), cl, "k", "bump")
				time.Sleep(100 * time.Millisecond)
				c.prompt("the failover", silenceStall, func() {
					depose(c, primary)
					c.ok(errors.Join((<-first).err, (<-second).err))
				})
				c.Heal()
				c.Await("the handler's context to end", func() bool { return (*stuck.Load()).Err() != nil })
				free()
				time.Sleep(time.Second)
				c.has(cl, "k", "2")
			})
		})
	}
}

func TestCallsBehindAHandlerThatOutlivesItsNodeTouchNothing(t *testing.T) {
	runYard(t, func(y yard) {
		release := make(chan struct{})
		var runs atomic.Int32
		cfg := y.config("a", 1)
		cfg.Store = vnode.Memory // which, unlike a disk, still answers once it is closed
		cfg.Handlers = handlers{"wait": func(context.Context, *vnode.Tx, []byte) ([]byte, error) {
			runs.Add(1)
			<-release
			return nil, nil
		}}
		n := y.start(cfg)
		y.ok(n.Init(y.Context()))
		ctx := y.within(time.Second / 2)
		first, second := callInBackground(ctx, n.Client(), "k", "wait"), callInBackground(ctx, n.Client(), "k", "wait")
		y.is((<-first).err, client.ErrOutcomeUnknown)
		y.is((<-second).err, client.ErrOutcomeUnknown)
		y.ok(n.Close())
		close(release)
		if time.Sleep(time.Second); runs.Load() != 1 {
			y.Fatalf("%d calls ran", runs.Load())
		}
	})
}

func TestStateFollowsItsKeyAndAMissingHandlerIsNamed(t *testing.T) {
	opts := serving(func(node string) handlers {
		all := handlers{"bump": bump(20 * time.Millisecond)}
		if node != "n4" {
			all["old"] = bump(0)
		}
		return all
	})
	opts.Settings = ring.Settings{} // so that the join also splits ranges under the handlers
	runTrial(t, opts, func(c trial) {
		const keys, rounds = 40, 30
		cl := c.Client()
		var all sync.WaitGroup
		for key := range keys {
			all.Go(func() {
				for round := range rounds {
					if got, err := cl.Call(c.Context(), strconv.Itoa(key), "bump", nil); string(got) != strconv.Itoa(round+1) {
						c.Errorf("call %d of key %d replied %q, %v", round+1, key, got, err)
					}
				}
			})
		}
		c.Join()
		all.Wait()
		c.Settle()
		moved := 0
		for i := range keys {
			key := strconv.Itoa(i)
			if c.Primary(key) == "n4" {
				moved++
				_, err := cl.Call(c.Context(), key, "old", nil)
				c.is(err, client.ErrNoHandler)
				c.says(err, "n4", `"old"`)
			}
			c.replies(cl, key, "bump", strconv.Itoa(rounds+1))
		}
		if moved == 0 {
			c.Fatal("no key moved")
		}
	})
}

func TestTxReadsAndWritesTheKeysRow(t *testing.T) {
	type basket struct{ Items []string }
	runYard(t, func(y yard) {
		cfg := y.config("a", 1)
		cfg.Handlers = handlers{
			"add": vnode.Typed(func(_ context.Context, tx *vnode.Tx, item string) (int, error) {
				b, _, err := vnode.GetDoc[basket](tx)
				if err != nil {
					return 0, err
				}
				b.Items = append(b.Items, item)
				return len(b.Items), vnode.PutDoc(tx, b)
			}),
			"take": func(_ context.Context, tx *vnode.Tx, _ []byte) ([]byte, error) {
				old, _ := tx.Get()
				tx.Delete()
				_, found := tx.Get()
				return fmt.Appendf(nil, "%s/%s %s %v", tx.Table(), tx.Key(), old, found), nil
			},
			"lend": func(_ context.Context, tx *vnode.Tx, _ []byte) ([]byte, error) {
				value := []byte("lent")
				tx.Put(value)
				clear(value)
				tx.Expire(time.Second)
				own, _ := tx.Get()
				return bytes.ToUpper(own), nil
			},
			"slow bump": bump(1500 * time.Millisecond),
		}
		n := y.start(cfg)
		y.ok(n.Init(y.Context()))
		cl, ctx := y.dial(n), y.Context()

		sure(client.CallDoc[int](ctx, cl, "b", "add", "tea"))
		count := sure(client.CallDoc[int](ctx, cl, "b", "add", "milk"))
		if b := sure(client.GetDoc[basket](ctx, cl, "b")); count != 2 || fmt.Sprint(b) != "{[tea milk]}" {
			y.Fatalf("got %d and %v", count, b)
		}
		_, err := client.CallDoc[int](ctx, cl, "b", "add", 7)
		y.says(err, "its argument")
		y.put(cl, "k", "plain")
		_, err = client.CallDoc[int](ctx, cl, "k", "add", "tea")
		y.says(err, "plain bytes")

		y.replies(cl, "k", "take", "default/k plain false")
		y.lacks(cl, "k")
		y.replies(cl, "k", "lend", "LENT")
		y.has(cl, "k", "lent")
		time.Sleep(2 * time.Second)
		y.lacks(cl, "k")

		// A row that a reader has seen expire must not come back through a handler that read it before.
		y.ok(cl.Put(ctx, "k", []byte("41"), client.TTL(time.Second)))
		slow := callInBackground(ctx, cl, "k", "slow bump")
		time.Sleep(1200 * time.Millisecond)
		y.lacks(cl, "k")
		if got := <-slow; got != (callOutcome{"1", nil}) {
			y.Fatalf("got %v", got)
		}
	})
}

func TestHandlersCallOtherKeys(t *testing.T) {
	runYard(t, func(y yard) {
		var nodes [3]*vnode.Node
		for i := range nodes {
			cfg := y.config(fmt.Sprint("n", i), i+1)
			cfg.Handlers = handlers{
				"countdown": func(ctx context.Context, tx *vnode.Tx, _ []byte) ([]byte, error) {
					if tx.Key() == "0" {
						return []byte("0"), nil
					}
					rest, err := nodes[i].Client().Call(ctx, strconv.Itoa(sure(strconv.Atoi(tx.Key()))-1), "countdown", nil)
					return append([]byte(tx.Key()), rest...), err
				},
				"selfish": func(ctx context.Context, tx *vnode.Tx, _ []byte) ([]byte, error) {
					return nil, nodes[i].Client().Put(ctx, tx.Key(), []byte("never"))
				},
			}
			nodes[i] = y.start(cfg)
		}
		y.ok(nodes[0].Init(y.Context()))
		y.settle(nodes[0], len(nodes))
		cl := y.dial(nodes[0])
		y.replies(cl, "9", "countdown", "9876543210")

		// A handler that writes its own key waits for itself, until that write's deadline.
		_, err := cl.Call(y.within(time.Minute), "k", "selfish", nil)
		y.is(err, client.ErrHandler)
		y.put(cl, "k", "free")
		y.has(cl, "k", "free")
	})
}

func TestLargeRepliesUnderWayDoNotJamAFailover(t *testing.T) {
	long(t)
	opts := serving(func(string) handlers {
		return handlers{"large": func(context.Context, *vnode.Tx, []byte) ([]byte, error) { return make([]byte, 6<<20), nil }}
	})
	opts.Store = vnode.Memory
	runTrial(t, opts, func(c trial) {
		cl, copies := c.ClientAt("caller"), c.Replicas("k")
		c.replies(cl, "k", "large", string(make([]byte, 6<<20))) // takes the leases
		c.Partition(copies[:1], copies[2:])
		var calls []<-chan callOutcome
		for range 12 {
			calls = append(calls, callInBackground(c.Context(), cl, "k", "large"))
		}
		time.Sleep(200 * time.Millisecond)
		c.Kill(copies[0])
		for _, call := range calls {
			c.ok((<-call).err)
		}
	})
}
