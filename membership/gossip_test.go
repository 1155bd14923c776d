package membership_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/membership"
	"github.com/onehop-go/onehop/transport"
)

type config = membership.Config

func TestDeathIsNoticedQuickly(t *testing.T) {
	for name, fault := range map[string]func(*simnet.Host){
		"kill": (*simnet.Host).Kill, "freeze": (*simnet.Host).Freeze, "power": (*simnet.Host).PowerOff,
	} {
		for _, size := range []int{2, 3, 5} {
			const trials = 8
			var total time.Duration
			for range trials {
				simulate(t, func(w *world) {
					nodes := w.cluster(1, 1, size)
					time.Sleep(time.Second)
					fault(nodes[0].host)
					total += w.converge(3*time.Second, nodes[1:]...)
				})
			}
			if mean := total / trials; mean < time.Second || mean > 1600*time.Millisecond {
				t.Errorf("%s, %d nodes: noticed after %v on average", name, size, mean)
			}
		}
	}
}

func TestThawedNodeReturns(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.cluster(1, 1, 3)
		nodes[1].host.Freeze()
		time.Sleep(time.Minute)
		nodes[1].host.Thaw()
		w.converge(3*time.Second, nodes...)
	})
}

func TestRestartIsAliveAtOnceAndStaysSo(t *testing.T) {
	for name, tc := range map[string]struct {
		host  int
		seeds []string
		limit time.Duration
	}{
		"same address": {3, seeds(1), 10 * time.Millisecond},
		"new address":  {9, seeds(1), 10 * time.Millisecond},
		"no seeds":     {3, nil, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				nodes := w.cluster(1, 1, 3)
				nodes[2].host.Kill()
				w.start(tc.host, config{ID: 3, Name: "again", Cluster: 1, Join: tc.seeds})
				want := membership.Peer{ID: 3, Name: "again", Addr: addr(tc.host), Cluster: 1, Alive: true}
				w.await(tc.limit, "the new boot", func() bool { return slices.Contains(nodes[0].Peers(), want) })
				if flips := nodes[0].watch(10 * time.Second); len(flips) > 0 {
					w.Errorf("verdicts changed: %v", flips)
				}
				if peers := nodes[1].Peers(); len(peers) != 3 || peers[0] != want {
					w.Errorf("peers: %v", peers)
				}
			})
		})
	}
}

func TestNamesNeedNotBeUnique(t *testing.T) {
	simulate(t, func(w *world) {
		w.converge(time.Second, w.start(1, config{Name: "a"}), w.start(2, config{Name: "a", Join: seeds(1)}))
	})
}

func TestLateSeedAmongDeadOnes(t *testing.T) {
	for wait, limit := range map[time.Duration]time.Duration{
		time.Second: 200 * time.Millisecond,
		time.Minute: 2100 * time.Millisecond,
	} {
		simulate(t, func(w *world) {
			w.net.SetName("seeds", ip(7), ip(8), ip(1), ip(2))
			w.net.Host(ip(2)) // refuses until its node starts; 6, 7 and 8 never answer
			early := w.start(1, config{Join: []string{addr(6), "unknown:7101", "seeds:7101"}})
			time.Sleep(wait)
			w.converge(limit, early, w.start(2, config{}))
		})
	}
}

func TestEveryoneMovesBehindTheSeedName(t *testing.T) {
	simulate(t, func(w *world) {
		w.net.SetName("seed", ip(1))
		old, stays := w.start(1, config{}), w.start(2, config{Join: []string{"seed:7101"}})
		w.converge(time.Second, old, stays)
		old.host.PowerOff()
		moved := w.start(3, config{ID: 1})
		w.net.SetName("seed", ip(3))
		w.converge(3*time.Second, stays, moved)
		if p, _ := stays.Lookup(1); p.Addr != addr(3) {
			w.Errorf("found at %q", p.Addr)
		}
	})
}

func TestJoin(t *testing.T) {
	simulate(t, func(w *world) {
		alone := w.start(1, config{Cluster: 1, Join: seeds(1)})
		if err := alone.Join(w.Context()); err != nil {
			w.Errorf("its own seed: %v", err)
		}
		w.net.Host(ip(3))
		second := w.start(2, config{Join: seeds(2, 3, 4)})
		if err := second.Join(w.Context()); !errors.Is(err, transport.ErrRefused) {
			w.Errorf("no live seed: %v", err)
		}
		ctx, cancel := context.WithCancel(w.Context())
		time.AfterFunc(time.Millisecond, cancel)
		if err := second.Join(ctx); !errors.Is(err, context.Canceled) {
			w.Errorf("cancelled: %v", err)
		}
		w.start(3, config{})
		if err := second.Join(w.Context()); err != nil || len(second.Peers()) != 2 {
			w.Errorf("one live seed: %v, with peers %v", err, second.Peers())
		}
		stranger := w.start(5, config{Cluster: 2, Join: seeds(1)})
		if err := stranger.Join(w.Context()); err == nil || !strings.Contains(err.Error(), "another cluster") {
			w.Errorf("a foreign seed: %v", err)
		}
		second.Close()
		if err := second.Join(w.Context()); !errors.Is(err, net.ErrClosed) {
			w.Errorf("closed: %v", err)
		}
	})
}

func TestPartitionHealsWithoutItsSeed(t *testing.T) {
	for _, length := range []time.Duration{1200 * time.Millisecond, 5 * time.Second, 31 * time.Second, 6 * time.Minute} {
		t.Run(length.String(), func(t *testing.T) {
			simulate(t, func(w *world) {
				nodes := w.cluster(1, 1, 5)
				nodes[0].Close()
				w.net.Partition([]string{ip(2), ip(3)}, []string{ip(4), ip(5)})
				time.Sleep(length)
				if known := len(nodes[1].Peers()); (known == 2) != (length > 5*time.Minute) {
					w.Errorf("%d peers are listed", known)
				}
				w.net.HealAll()
				w.converge(4*time.Second, nodes[1:]...)
			})
		})
	}
}

func TestRememberedAddressesAreCalled(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.start(1, config{}), w.start(2, config{})
		time.Sleep(time.Minute)
		a.Remember([]string{addr(1), "not an address", addr(2)})
		w.converge(200*time.Millisecond, a, b)

		b.Close()
		a.Remember(seeds(1))
		time.Sleep(6 * time.Minute)
		newcomer := w.start(2, config{ID: 9})
		time.Sleep(10 * time.Second)
		if peers := newcomer.Peers(); len(peers) != 1 {
			w.Errorf("an address that was given up is still called: %v", peers)
		}
	})
}

func TestSickNodeHarmsNobody(t *testing.T) {
	delay := func(d time.Duration) func(*simnet.Network, string, string) {
		return func(n *simnet.Network, sick, other string) {
			n.SetDelay(sick, other, d)
			n.SetDelay(other, sick, d)
		}
	}
	for name, tc := range map[string]struct {
		fault    func(n *simnet.Network, sick, other string)
		maxFlips int
	}{
		"deaf":      {func(n *simnet.Network, sick, other string) { n.Cut(other, sick) }, 1},
		"mute":      {func(n *simnet.Network, sick, other string) { n.Cut(sick, other) }, 1},
		"slow":      {delay(150 * time.Millisecond), 0},
		"very slow": {delay(600 * time.Millisecond), 7},
		"lossy":     {func(n *simnet.Network, _, _ string) { n.SetLoss(0.3) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				nodes := w.cluster(1, 1, 4)
				for i := 1; i <= 3; i++ {
					tc.fault(w.net, ip(4), ip(i))
				}
				flips := nodes[0].watch(time.Minute)
				if flips[2]+flips[3] > 0 || flips[4] > tc.maxFlips {
					w.Errorf("changes of verdict, by node: %v", flips)
				}
				w.net.HealAll()
				w.converge(6*time.Second, nodes...)
			})
		})
	}
}

func TestIdleTrafficDoesNotGrow(t *testing.T) {
	perNode := func(size int) (sent int64) {
		simulate(t, func(w *world) {
			nodes := w.cluster(1, 1, size)
			total := func() (sum int64) {
				for _, n := range nodes {
					sum += n.host.Traffic().Sent
				}
				return sum
			}
			time.Sleep(5 * time.Second)
			before := total()
			time.Sleep(10 * time.Second)
			sent = (total() - before) / int64(size)
		})
		return sent
	}
	// Among very few nodes memberlist leaves out up to a tenth of its probes, at random.
	if small, large := perNode(10), perNode(30); large > small*11/10 {
		t.Errorf("a node sends %d bytes among 10 and %d among 30", small, large)
	}
}

func TestEpochSpreadsAndDiesWithItsHolder(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.cluster(1, 1, 6)
		w.awaitEpoch(0, 0, 0, nodes...)
		nodes[1].Announce(6)
		w.awaitEpoch(500*time.Millisecond, 6, 2, nodes...)

		changed := nodes[5].Changed()
		nodes[0].Announce(7)
		nodes[0].Announce(3)
		<-changed
		w.awaitEpoch(500*time.Millisecond, 7, 1, nodes...)
		w.awaitEpoch(10*time.Millisecond, 7, 1, w.start(7, config{Join: seeds(3)}))

		nodes[0].host.Kill()
		w.awaitEpoch(4*time.Second, 6, 2, nodes[1:]...)
	})
}

func TestAdvertisedHostName(t *testing.T) {
	simulate(t, func(w *world) {
		w.net.SetName("a.example", "127.0.1.1", ip(1))
		a := w.start(1, config{Listen: "0.0.0.0:7101", Advertise: "a.example"})
		b := w.start(2, config{Join: seeds(1)})
		time.Sleep(5 * time.Second)
		w.converge(0, a, b)
		if p, _ := b.Lookup(1); p.Addr != "a.example:7101" {
			w.Errorf("address %q", p.Addr)
		}
	})
}

func TestCloseIsQuickAndTellsPeers(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.cluster(1, 1, 4)
		for i, fault := range []func(){
			func() {},
			func() { w.net.Partition([]string{ip(2)}, []string{ip(3), ip(4)}) },
			nodes[2].host.Freeze,
			nodes[3].host.Kill,
		} {
			fault()
			time.Sleep(1100 * time.Millisecond)
			start := time.Now()
			go nodes[i].Close()
			if err := nodes[i].Close(); err != nil || time.Since(start) > 260*time.Millisecond {
				w.Errorf("node %d: %v after %v", i+1, err, time.Since(start))
			}
			if i == 0 {
				w.converge(100*time.Millisecond, nodes[1:]...)
			}
		}
	})
}

// reentrant is a log handler that uses the Gossip that logs.
type reentrant struct {
	slog.Handler
	gossip atomic.Pointer[membership.Gossip]
	calls  atomic.Uint64
}

func (*reentrant) Enabled(context.Context, slog.Level) bool { return true }

func (h *reentrant) Handle(context.Context, slog.Record) error {
	if g := h.gossip.Load(); g != nil {
		g.Announce(h.calls.Add(1))
		g.SetCluster(g.Peers()[0].Cluster)
		g.Remember(nil)
	}
	return nil
}

func TestLogHandlerMayCallBack(t *testing.T) {
	simulate(t, func(w *world) {
		h := &reentrant{Handler: slog.DiscardHandler}
		a := w.start(1, config{Cluster: 1, Logger: slog.New(h)})
		h.gossip.Store(a.Gossip)
		b := w.start(2, config{Cluster: 1, Join: seeds(1)})
		w.start(3, config{Cluster: 2, Join: seeds(1)})
		w.converge(time.Second, a, b)
		b.host.Kill()
		w.converge(2*time.Second, a)
		if h.calls.Load() == 0 {
			w.Error("nothing was logged")
		}
	})
}
