package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onehop-go/onehop/ring"
)

const (
	testCluster = ring.ClusterID(0xc1)
	testDir     = "data/node/ledger"
	linkDelay   = 500 * time.Microsecond
	syncDelay   = time.Millisecond
)

type ids = []ring.NodeID

// cluster runs ledgers on a fake network and fake disks, and checks throughout
// that an epoch names one topology.
type cluster struct {
	t        *testing.T
	watchers sync.WaitGroup

	mu      sync.Mutex
	rng     *rand.Rand
	hosts   map[ring.NodeID]*host
	cut     map[[2]ring.NodeID]bool // from, to
	loss    float64
	sent    map[ring.NodeID]int // messages, by sender
	history map[uint64][]byte   // by epoch
}

type host struct {
	*Ledger // nil while it is off
	disk    *vfs.MemFS
	broken  atomic.Bool // every disk operation fails
	off     chan struct{}
}

func inBubble(t *testing.T, test func(c *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{
			t: t, rng: rand.New(rand.NewPCG(1, 2)), hosts: map[ring.NodeID]*host{},
			cut: map[[2]ring.NodeID]bool{}, sent: map[ring.NodeID]int{}, history: map[uint64][]byte{},
		}
		defer func() {
			c.kill(c.running()...)
			c.watchers.Wait()
		}()
		test(c)
	})
}

func member(id ring.NodeID) ring.Member {
	return ring.Member{Node: ring.Node{Name: fmt.Sprint("n", uint64(id)), Addr: "127.0.0.1:7101"}, ID: id, Phase: ring.Active}
}

// founding returns a first topology in which node 1 holds every range.
func founding(t testing.TB, cluster ring.ClusterID) *ring.Topology {
	t.Helper()
	first, err := ring.Found(cluster, member(1), ring.Settings{})
	must(t, err)
	return first
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func edited(t testing.TB, base *ring.Topology, edit func(*ring.Draft)) *ring.Topology {
	t.Helper()
	d := base.Edit()
	edit(d)
	next, err := d.Done()
	must(t, err)
	return next
}

func alter(id ring.NodeID, change func(*ring.Member)) func(*ring.Draft) {
	return func(d *ring.Draft) {
		m, ok := d.Member(id)
		if !ok {
			m = member(id)
		}
		change(&m)
		d.SetMember(m)
	}
}

func leaving(m *ring.Member) { m.Phase = ring.Leaving }
func down(m *ring.Member)    { m.Down = true }
func healthy(m *ring.Member) { m.Down, m.Phase = false, ring.Active }
func reboot(m *ring.Member)  { m.Boot++ }

// form founds a cluster of nodes 1 to size, and waits for its voters.
func (c *cluster) form(size int) {
	c.t.Helper()
	c.start(1)
	must(c.t, c.node(1).Found(founding(c.t, testCluster)))
	for id := ring.NodeID(2); id <= ring.NodeID(size); id++ {
		c.start(id)
		c.change(alter(id, healthy))
	}
	c.await("complete voters", time.Second, func() bool { return VotersComplete(c.node(c.leader()).Topology()) })
	time.Sleep(50 * time.Millisecond)
}

func (c *cluster) start(list ...ring.NodeID) {
	c.t.Helper()
	for _, id := range list {
		h := &host{disk: vfs.NewCrashableMem(), off: make(chan struct{})}
		if old := c.host(id); old != nil {
			h.disk = old.disk
		}
		disk := errorfs.Wrap(h.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileSync {
				time.Sleep(syncDelay)
			}
			if h.broken.Load() {
				return errorfs.ErrInjected
			}
			return nil
		}))
		l, err := Open(Config{ID: id, FS: disk, Dir: testDir, Send: func(_ context.Context, to ring.NodeID, msgs [][]byte) error {
			return c.send(h, id, to, msgs)
		}})
		must(c.t, err)
		h.Ledger = l
		c.locked(func() { c.hosts[id] = h })
		c.watchers.Go(func() { c.watch(l, h.off) })
	}
}

// kill cuts the nodes' power at one instant. Part of what they had not synced survives.
func (c *cluster) kill(list ...ring.NodeID) {
	synctest.Wait()
	var dying []*host
	c.locked(func() {
		for _, id := range list {
			h := c.hosts[id]
			h.broken.Store(true)
			close(h.off)
			c.hosts[id] = &host{disk: h.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * c.rng.IntN(3), RNG: c.rng})}
			dying = append(dying, h)
		}
	})
	for _, h := range dying {
		_ = h.Close() // its disk is gone
	}
}

func (c *cluster) send(sender *host, from, to ring.NodeID, msgs [][]byte) error {
	time.Sleep(linkDelay)
	var target *Ledger
	var lost bool
	c.locked(func() {
		c.sent[from] += len(msgs)
		if h := c.hosts[to]; h != nil && c.hosts[from] == sender && !c.cut[[2]ring.NodeID{from, to}] {
			target = h.Ledger
		}
		lost = c.rng.Float64() < c.loss
	})
	if target == nil {
		return errors.New("unreachable")
	}
	if lost {
		return nil
	}
	err := target.Receive(msgs)
	if err != nil && !errors.Is(err, ErrClosed) && !errors.Is(err, errorfs.ErrInjected) {
		c.t.Errorf("node %v refused a message from %v: %v", to, from, err)
	}
	return err
}

func (c *cluster) watch(l *Ledger, off <-chan struct{}) {
	for {
		changed := l.Changed()
		c.record(l.Topology())
		if err := l.Err(); err != nil && !errors.Is(err, errorfs.ErrInjected) {
			c.t.Errorf("node %v stopped: %v", l.id, err)
		}
		select {
		case <-changed:
		case <-off:
			return
		}
	}
}

func (c *cluster) record(t *ring.Topology) {
	if t.Cluster() != testCluster {
		return
	}
	data, err := t.Since(0).MarshalBinary()
	c.locked(func() {
		if seen, ok := c.history[t.Epoch()]; err != nil || ok && !bytes.Equal(seen, data) {
			c.t.Errorf("epoch %d names two topologies (%v)", t.Epoch(), err)
		}
		c.history[t.Epoch()] = data
	})
}

func (c *cluster) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *cluster) host(id ring.NodeID) (h *host) {
	c.locked(func() { h = c.hosts[id] })
	return h
}

func (c *cluster) node(id ring.NodeID) *Ledger { return c.host(id).Ledger }

func (c *cluster) running() (list ids) {
	c.locked(func() {
		list = slices.DeleteFunc(slices.Sorted(maps.Keys(c.hosts)), func(id ring.NodeID) bool { return c.hosts[id].Ledger == nil })
	})
	return list
}

// isolate cuts every link between side and the other nodes.
func (c *cluster) isolate(side ...ring.NodeID) {
	c.locked(func() {
		for other := range c.hosts {
			for _, id := range side {
				if !slices.Contains(side, other) {
					c.cut[[2]ring.NodeID{id, other}], c.cut[[2]ring.NodeID{other, id}] = true, true
				}
			}
		}
	})
}

func (c *cluster) heal() { c.locked(func() { clear(c.cut); c.loss = 0 }) }

// await polls, and returns how long that took.
func (c *cluster) await(what string, limit time.Duration, done func() bool) time.Duration {
	c.t.Helper()
	began := time.Now()
	for !done() {
		if time.Since(began) > limit {
			for _, id := range c.running() {
				if l := c.node(id); l.Topology() != nil {
					c.t.Logf("node %v: leader %v, epoch %d, members %v", id, l.Leader(), l.Topology().Epoch(), l.Topology().Members())
				}
			}
			c.t.Fatalf("no %s within %v", what, limit)
		}
		time.Sleep(time.Millisecond + time.Since(began)/50)
	}
	return time.Since(began)
}

// leaders lists those among the given nodes that believe that they lead.
func (c *cluster) leaders(among ids) ids {
	return slices.DeleteFunc(slices.Clone(among), func(id ring.NodeID) bool { return c.node(id).Leader() != id })
}

// leader waits until exactly one of the running nodes, less any exceptions, leads.
func (c *cluster) leader(except ...ring.NodeID) ring.NodeID {
	c.t.Helper()
	var found ids
	c.await("single leader", 10*time.Second, func() bool {
		found = c.leaders(without(c.running(), except))
		return len(found) == 1
	})
	return found[0]
}

// change proposes an edit until it is applied.
func (c *cluster) change(edit func(*ring.Draft), except ...ring.NodeID) (next *ring.Topology) {
	c.t.Helper()
	c.await("accepted proposal", 10*time.Second, func() bool {
		l := c.node(c.leader(except...))
		next = edited(c.t, l.Topology(), edit)
		return l.Propose(c.t.Context(), next) == nil
	})
	return next
}

// wantVoters waits until exactly these nodes vote, and all that run know it.
func (c *cluster) wantVoters(limit time.Duration, want ...ring.NodeID) {
	c.t.Helper()
	c.await(fmt.Sprint("voters ", want), limit, func() bool {
		return len(c.leaders(without(want, without(want, c.running())))) == 1 && !slices.ContainsFunc(want, func(id ring.NodeID) bool {
			l := c.node(id)
			return l != nil && (l.Topology() == nil || !slices.Equal(markedVoters(l.Topology()), want))
		})
	})
}

func (c *cluster) wantEpoch(limit time.Duration, epoch uint64, list ...ring.NodeID) {
	c.t.Helper()
	c.await(fmt.Sprint("epoch ", epoch, " on ", list), limit, func() bool {
		return !slices.ContainsFunc(list, func(id ring.NodeID) bool { return c.node(id).Topology().Epoch() < epoch })
	})
}

// peek reads something from inside a node.
func peek[T any](c *cluster, id ring.NodeID, read func(*node) T) (value T) {
	c.t.Helper()
	must(c.t, c.node(id).call(c.t.Context(), func(n *node) error {
		value = read(n)
		return nil
	}))
	return value
}

func termOf(n *node) uint64  { return n.raft.BasicStatus().GetTerm() }
func learnersOf(n *node) ids { return n.store.applied.learners() }
