package membership_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/membership"
	"github.com/onehop-go/onehop/ring"
)

// world is a simulated network. By default node i has ID i and lives at ip(i).
type world struct {
	*testing.T
	net     *simnet.Network
	started []*node
}

type node struct {
	*membership.Gossip
	id   ring.NodeID
	host *simnet.Host
	log  logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(s string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), s)
}

// simulate closes all nodes at once at the end, and the bubble then fails the
// test if a goroutine is left.
func simulate(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, net: simnet.New(1)}
		defer func() {
			var closing sync.WaitGroup
			for _, n := range w.started {
				closing.Go(func() { n.Close() })
			}
			closing.Wait()
		}()
		test(w)
	})
}

func ip(i int) string   { return fmt.Sprintf("10.0.0.%d", i) }
func addr(i int) string { return ip(i) + ":7101" }

func seeds(hosts ...int) (addrs []string) {
	for _, i := range hosts {
		addrs = append(addrs, addr(i))
	}
	return addrs
}

func (w *world) start(i int, cfg membership.Config) *node {
	w.Helper()
	if cfg.ID == 0 {
		cfg.ID = ring.NodeID(i)
	}
	if cfg.Listen == "" {
		cfg.Listen = addr(i)
	}
	if cfg.Name == "" {
		cfg.Name = fmt.Sprintf("n%03d", uint64(cfg.ID))
	}
	n := &node{id: cfg.ID, host: w.net.Host(ip(i))}
	cfg.Network = n.host
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(&n.log, nil))
	}
	var err error
	if n.Gossip, err = membership.Start(cfg); err != nil {
		w.Fatal(err)
	}
	w.started = append(w.started, n)
	return n
}

// cluster starts nodes first to last, with the first as their seed.
func (w *world) cluster(id ring.ClusterID, first, last int) (nodes []*node) {
	w.Helper()
	for i := first; i <= last; i++ {
		nodes = append(nodes, w.start(i, membership.Config{Cluster: id, Join: seeds(first)}))
	}
	w.converge(3*time.Second, nodes...)
	return nodes
}

// await returns how long it took for ok to hold.
func (w *world) await(limit time.Duration, what string, ok func() bool) time.Duration {
	w.Helper()
	start := time.Now()
	for !ok() {
		if time.Since(start) >= limit {
			for _, n := range w.started {
				w.Logf("%v sees %v", n.id, n.alive())
			}
			w.Fatalf("not within %v: %s", limit, what)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return time.Since(start)
}

// converge waits until each node sees exactly these nodes alive.
func (w *world) converge(limit time.Duration, nodes ...*node) time.Duration {
	w.Helper()
	var want []ring.NodeID
	for _, n := range nodes {
		want = append(want, n.id)
	}
	slices.Sort(want)
	return w.await(limit, fmt.Sprint("agreement on ", want), func() bool {
		return !slices.ContainsFunc(nodes, func(n *node) bool { return !slices.Equal(n.alive(), want) })
	})
}

func (w *world) awaitEpoch(limit time.Duration, epoch uint64, from ring.NodeID, nodes ...*node) {
	w.Helper()
	w.await(limit, fmt.Sprint("epoch ", epoch, " from ", from), func() bool {
		return !slices.ContainsFunc(nodes, func(n *node) bool {
			gotEpoch, gotFrom := n.Newest()
			return gotEpoch != epoch || gotFrom != from
		})
	})
}

// watch counts how often the node's verdict on each peer changes during d.
func (n *node) watch(d time.Duration) map[ring.NodeID]int {
	flips, last := map[ring.NodeID]int{}, map[ring.NodeID]bool{}
	for end := time.After(d); ; {
		changed := n.Changed()
		for _, p := range n.Peers() {
			if was, known := last[p.ID]; known && was != p.Alive {
				flips[p.ID]++
			}
			last[p.ID] = p.Alive
		}
		select {
		case <-changed:
		case <-end:
			return flips
		}
	}
}

func (n *node) alive() (ids []ring.NodeID) {
	for _, p := range n.Peers() {
		if p.Alive {
			ids = append(ids, p.ID)
		}
	}
	slices.Sort(ids)
	return ids
}
