package vnode_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/vnode"
)

func TestOneRefreshServesAllWhoMeetMoved(t *testing.T) {
	const callers = 500
	runTrial(t, chaos.Options{Store: vnode.Memory}, func(c trial) {
		stale := c.Client()
		joiner := c.Join()
		c.Settle()
		key := c.KeyOn(joiner)
		c.put(c.ClientAt("writer"), key, "v")

		var calls sync.WaitGroup
		for range callers {
			calls.Go(func() {
				if got, err := stale.Get(c.Context(), key); err != nil || string(got) != "v" {
					c.Errorf("got %q, %v", got, err)
				}
			})
		}
		calls.Wait()
		time.Sleep(time.Second) // for any refresh that is still to come
		c.has(stale, key, "v")
		if s := stale.Stats(); s.Moved != callers || s.Refreshes != 1 {
			c.Errorf("got %+v, want %d MOVED and one refresh", s, callers)
		}
	})
}

func TestSettledClusterAnswersInOneHop(t *testing.T) {
	runTrial(t, chaos.Options{Nodes: 4, Store: vnode.Memory}, func(c trial) {
		cl, value := c.Client(), strings.Repeat("v", 256<<10)
		c.hasAll(cl, c.fill(cl, 1000))
		sent := func(name string) int64 { return c.Net().Host(c.IP(name)).Traffic().Sent }
		for _, owner := range c.Nodes() {
			key := c.KeyOn(owner)
			c.put(cl, key, value)
			before := map[string]int64{}
			for _, name := range c.Nodes() {
				before[name] = sent(name)
			}
			c.has(cl, key, value)
			for name, was := range before {
				want := 0
				if name == owner {
					want = 1
				}
				if got := int(sent(name)-was) / len(value); got != want {
					c.Errorf("%s sent the row of %s %d times, want %d", name, owner, got, want)
				}
			}
		}
		if s := cl.Stats(); s != (client.Stats{Requests: 2008}) {
			c.Errorf("got %+v, want requests and nothing else", s)
		}
	})
}

func TestClientFollowsTheSeedNameToNewAddresses(t *testing.T) {
	for name, end := range map[string]func(*chaos.Cluster, ...string){
		"old addresses refuse":     (*chaos.Cluster).Kill,
		"old addresses are silent": (*chaos.Cluster).PowerCut,
	} {
		t.Run(name, func(t *testing.T) {
			runTrial(t, chaos.Options{}, func(c trial) {
				cl := c.Client()
				rows, old := c.fill(cl, 100), cl.Topology().Members()
				end(c.Cluster, c.Nodes()...)
				for _, name := range c.Nodes() {
					c.Restart(name, chaos.AtNewAddress)
				}
				c.hasAll(cl, rows)
				c.put(cl, "new", "v")
				for i, m := range cl.Topology().Members() {
					if m.Addr == old[i].Addr || m.Addr != c.Addr(m.Name) {
						c.Errorf("the client has %s at %s; it moved from %s to %s", m.Name, m.Addr, old[i].Addr, c.Addr(m.Name))
					}
				}
			})
		})
	}
}

func TestRetryGetsTheResultWhoseReplyWasLost(t *testing.T) {
	runTrialOnEachStore(t, chaos.Options{}, func(c trial) {
		cl, other := c.Client(), c.ClientAt("other")
		key := c.KeyOn("n2")
		c.put(cl, key, "10")
		c.CutOneWay("n2", "client")

		var call sync.WaitGroup
		defer call.Wait()
		call.Go(func() {
			if sum, err := cl.Incr(c.Context(), key, 1); sum != 11 || err != nil {
				c.Errorf("the retry gave %d, %v; want the first result, 11", sum, err)
			}
		})
		time.Sleep(50 * time.Millisecond)
		c.has(other, key, "11")
		sure(other.Incr(c.Context(), key, 100)) // so that reading the row again cannot pass for remembering
		c.Kill("n2")
		call.Wait()
		c.has(other, key, "111")
		if cl.Stats().Retries == 0 {
			c.Error("the first reply arrived")
		}
	})
}

func TestBlackHoleSlowsOnlyItsOwnKeys(t *testing.T) {
	runTrial(t, chaos.Options{Store: vnode.Memory}, func(c trial) {
		cl, well, lost := c.Client(), []string{c.KeyOn("n1"), c.KeyOn("n2")}, c.KeyOn("n3")
		slowest := func() (d time.Duration) {
			for i := range 200 {
				time.Sleep(10 * time.Millisecond)
				start := time.Now()
				c.put(cl, well[i%2], "v")
				c.has(cl, well[i%2], "v")
				d = max(d, time.Since(start))
			}
			return d
		}
		before := slowest()

		c.Partition([]string{"client"}, []string{"n3"})
		var stuck sync.WaitGroup
		defer stuck.Wait()
		for range 50 {
			stuck.Go(func() {
				if _, err := cl.Get(c.within(3*time.Second), lost); !errors.Is(err, client.ErrUnavailable) {
					c.Errorf("a call into the black hole gave %v", err)
				}
			})
		}
		if during := slowest(); during > before*3/2 { // simulated time, with jitter
			c.Errorf("other nodes' keys took up to %v, and %v before", during, before)
		}
	})
}

type dialCounter struct {
	transport.Network
	dials atomic.Int64
}

func (d *dialCounter) Dial(ctx context.Context, addr string) (net.Conn, error) {
	d.dials.Add(1)
	return d.Network.Dial(ctx, addr)
}

func TestCancelledCallsLeaveTheConnectionToOthers(t *testing.T) {
	runTrial(t, chaos.Options{Store: vnode.Memory}, func(c trial) {
		network := &dialCounter{Network: c.Net().Host(spareIP)}
		cl := c.ClientAt("client", client.WithNetwork(network))
		rows := c.fill(cl, 100)
		dials := network.dials.Load()

		var answered, cancelled atomic.Int64
		var callers sync.WaitGroup
		for id := range 50 {
			callers.Go(func() {
				rng, key := rand.New(rand.NewPCG(1, uint64(id))), fmt.Sprint("row/", id)
				for i := range 100 {
					ctx, cancel := context.WithCancel(c.Context())
					time.AfterFunc(time.Duration(rng.Int64N(int64(2*time.Millisecond))), cancel)
					var got, want []byte
					var err error
					if i%2 == 0 {
						want = rows[key]
						got, err = cl.Get(ctx, key)
					} else { // a write's reply comes later, and so out of order
						err = cl.Put(ctx, key, rows[key])
					}
					switch {
					case errors.Is(err, context.Canceled):
						cancelled.Add(1)
					case err == nil && string(got) == string(want):
						answered.Add(1)
					default:
						c.Errorf("%s: got %q, %v", key, got, err)
					}
				}
			})
		}
		callers.Wait()
		c.hasAll(cl, rows)
		if answered.Load() < 500 || cancelled.Load() < 500 {
			c.Errorf("%d calls were answered and %d cancelled; the test wants a mix", answered.Load(), cancelled.Load())
		}
		if again := network.dials.Load() - dials; again != 0 {
			c.Errorf("the client dialled %d more times", again)
		}
	})
}

func TestLongOutageQueuesNothing(t *testing.T) {
	const callers, valueSize, patience = 4, 64 << 10, 500 * time.Millisecond
	runTrial(t, chaos.Options{Nodes: 1, Store: vnode.Memory}, func(c trial) {
		cl, value := c.Client(), make([]byte, valueSize)
		c.put(cl, "before", "v")
		c.Cut("client")

		var serial atomic.Int64
		var inDoubt sync.Map
		callFor := func(d time.Duration, mayLand bool) {
			var calls sync.WaitGroup
			for range callers {
				calls.Go(func() {
					for end := time.Now().Add(d); time.Now().Before(end); {
						key := fmt.Sprint("expired/", serial.Add(1))
						ctx, cancel := context.WithTimeout(c.Context(), patience)
						err := cl.Put(ctx, key, value)
						if cancel(); mayLand && errors.Is(err, client.ErrOutcomeUnknown) {
							inDoubt.Store(key, true)
						} else if !errors.Is(err, client.ErrUnavailable) {
							c.Errorf("%s: got %v, want ErrUnavailable", key, err)
							return
						}
					}
				})
			}
			calls.Wait()
		}
		callFor(2*time.Second, true) // until the client gives its connection up
		before := liveHeap()
		callFor(5*time.Minute, false)
		if grown := liveHeap() - before; grown > 1<<20 {
			c.Errorf("%d calls of %d bytes grew the heap by %d", serial.Load(), valueSize, grown)
		}

		host := c.Net().Host(c.IP("client"))
		sent := host.Traffic().Sent
		c.Heal()
		c.has(cl, "before", "v")
		time.Sleep(5 * time.Second)
		if late := host.Traffic().Sent - sent; late >= valueSize {
			c.Errorf("the client sent %d bytes after the outage", late)
		}
		for item, err := range cl.Scan(c.Context()) {
			if _, excused := inDoubt.Load(item.Key); err != nil || !excused && item.Key != "before" {
				c.Fatalf("found %q, %v", item.Key, err)
			}
		}
	})
}

func TestClientKeepsItsNewerTopology(t *testing.T) {
	runTrial(t, chaos.Options{}, func(c trial) {
		cl, others := c.Client(), []string{"n1", "n2"}
		c.Partition([]string{"n3"}, others)
		c.Await("the client to hear that n3 is down", func() bool {
			return cl.Refresh(c.Context()) == nil && cl.Topology().Members()[2].Down
		})
		c.Partition([]string{"client"}, others)
		newer := cl.Topology()
		if behind := c.holdings("n3").Epoch; behind >= newer.Epoch() {
			c.Fatalf("n3 has epoch %d, and the client %d", behind, newer.Epoch())
		}
		c.ok(cl.Refresh(c.Context()))
		if cl.Topology() != newer {
			c.Fatalf("a node that is behind took the client from epoch %d to %d", newer.Epoch(), cl.Topology().Epoch())
		}

		c.Kill("n3")
		c.Restart("n3", chaos.WithoutDisk)
		time.Sleep(100 * time.Millisecond)
		c.is(cl.Refresh(c.Context()), client.ErrNotFounded)
		if cl.Topology() != newer {
			c.Fatalf("a new node took the client from epoch %d to %d", newer.Epoch(), cl.Topology().Epoch())
		}
	})
}
