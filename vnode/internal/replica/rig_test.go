package replica_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/vnode/internal/clock"
	"github.com/onehop-go/onehop/vnode/internal/replica"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

const (
	moment    = 20 * time.Millisecond  // many round trips, and a small part of a lease
	pastLease = 300 * time.Millisecond // by then any lease has ended
	quiet     = 2 * time.Second        // by then the marks are cleared too
)

const callersIP = "10.0.1.1"

var discard = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is three replica Sets with no steward: the test decides each topology,
// and who hears of it. All ranges have the same holders.
type rig struct {
	*testing.T
	net     *simnet.Network
	callers *transport.Pool
	a, b, c *node
	lanes   uint32

	mu     sync.Mutex
	agreed []*ring.Topology // by epoch, from 1
}

type nodes = []*node

// simulate runs f on disks. Node a is primary, b and c are in sync, and nobody holds a lease.
func simulate(t *testing.T, f func(*rig)) { simulateWith(t, ring.Settings{}, false, f) }

func simulateWith(t *testing.T, s ring.Settings, volatile bool, f func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, net: simnet.New(1)}
		r.callers = transport.NewPool(r.net.Host(callersIP))
		defer r.callers.Close()
		r.a, r.b, r.c = r.newNode(1, volatile), r.newNode(2, volatile), r.newNode(3, volatile)
		r.agreed = append(r.agreed, must(ring.Found(1, r.a.Member, s)))
		r.agree(func(d *ring.Draft) {
			d.SetMember(r.b.Member)
			d.SetMember(r.c.Member)
		})
		r.assign(r.all()[:r.topology().Settings().Replicas])
		for _, n := range r.all() {
			n.start()
			defer n.crash()
			n.clock.Witness(n.clock.Read())
		}
		r.announce()
		time.Sleep(quiet)
		f(r)
	})
}

// simulateEach runs f for each case, on a rig of its own.
func simulateEach[T any](t *testing.T, cases map[string]T, f func(*rig, T)) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) { simulate(t, func(r *rig) { f(r, tc) }) })
	}
}

func (r *rig) all() nodes { return nodes{r.a, r.b, r.c} }

func (r *rig) topology() *ring.Topology {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.agreed[len(r.agreed)-1]
}

// agree makes the next topology, and tells nobody.
func (r *rig) agree(edit func(*ring.Draft)) {
	d := r.topology().Edit()
	edit(d)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.agreed = append(r.agreed, must(d.Done()))
}

// assign agrees on every range's holders.
func (r *rig) assign(inSync nodes, learners ...*node) {
	ids := func(ns nodes) (ids []ring.NodeID) {
		for _, n := range ns {
			ids = append(ids, n.ID)
		}
		return ids
	}
	r.agree(func(d *ring.Draft) {
		for i := range d.Len() {
			d.SetReplicas(i, ids(inSync), ids(learners))
		}
	})
}

// announce tells some nodes, or all that run, of the newest topology.
func (r *rig) announce(to ...*node) {
	if to == nil {
		to = r.all()
	}
	for _, n := range to {
		if n.running {
			n.adopt(r.topology().Epoch())
		}
	}
}

// appoint assigns and announces.
func (r *rig) appoint(inSync nodes, learners ...*node) {
	r.assign(inSync, learners...)
	r.announce()
}

// renew agrees that a node has restarted.
func (r *rig) renew(n *node) {
	r.agree(func(d *ring.Draft) {
		d.SetMember(n.Member)
		for i := range d.Len() {
			if d.Range(i).Primary() == n.ID {
				d.Renew(i)
			}
		}
	})
}

// split cuts the ranges in two, and announces it.
func (r *rig) split() {
	r.agree(func(d *ring.Draft) { d.Place(r.b.ID) })
	r.announce()
}

// teach makes a node a learner, and waits until the primary claims it in every range.
func (r *rig) teach(inSync nodes, learner *node) {
	r.Helper()
	r.appoint(inSync, learner)
	for start := time.Now(); len(inSync[0].set.Claims()) < r.topology().Len(); time.Sleep(moment) {
		if time.Since(start) > 5*time.Second {
			r.Fatalf("%s has not caught up", learner.Name)
		}
	}
}

func (r *rig) cut(from *node, to ...*node) {
	for _, n := range to {
		r.net.Cut(from.ip, n.ip)
	}
}

// isolate cuts a node off from the other nodes. Callers still reach it.
func (r *rig) isolate(n *node) {
	for _, other := range r.all() {
		if other != n {
			r.net.Partition([]string{n.ip}, []string{other.ip})
		}
	}
}

// node is one machine. It implements [replica.Node].
type node struct {
	ring.Member
	rig   *rig
	ip    string
	files *vfs.MemFS

	running bool
	time    *machineTime
	clock   *clock.Clock
	disk    *slowStore
	set     *replica.Set
	pools   map[bool]*transport.Pool
	stop    func()

	mu    sync.Mutex
	epoch uint64 // outlasts a crash, as if on disk
}

func (r *rig) newNode(id ring.NodeID, volatile bool) *node {
	n := &node{rig: r, ip: fmt.Sprint("10.0.0.", uint64(id)), files: vfs.NewCrashableMem()}
	n.Member = ring.Member{ID: id, Boot: 1, Phase: ring.Active, Volatile: volatile}
	n.Name, n.Addr = string(rune('a'+id-1)), n.ip+":7101"
	return n
}

func (n *node) start() {
	host := n.rig.net.Host(n.ip)
	n.time = &machineTime{boot: time.Now()}
	n.clock = &clock.Clock{Source: n.time}
	if n.Volatile {
		n.disk = &slowStore{Store: store.NewMemory()}
	} else {
		n.disk = &slowStore{Store: must(store.Open(n.files, "data", discard))}
	}
	n.pools = map[bool]*transport.Pool{false: transport.NewPool(host), true: transport.NewPool(host)}
	n.set = must(replica.Open(replica.Config{Self: n.ID, Boot: n.Boot, Node: n, Store: n.disk, Clock: n.clock, Logger: discard}))
	if n.running = true; n.epoch > 0 {
		n.set.Apply(n.rig.agreed[n.epoch-1])
	}

	id, listener := transport.Identity{Node: n.ID}, must(host.Listen(n.Addr))
	server := &transport.Server{Identity: func() transport.Identity { return id }, Logger: discard}
	n.set.Register(server)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(ctx, listener) })
	n.stop = func() { cancel(); serving.Wait() }
}

// crash loses what the node has not synced, and what it has sent into a cut.
func (n *node) crash() {
	if !n.running {
		return
	}
	n.running = false
	for _, other := range n.rig.all() {
		n.rig.net.Reset(n.ip, other.ip)
	}
	n.rig.net.Host(n.ip).Kill()
	n.files = n.files.CrashClone(vfs.CrashCloneCfg{})
	n.disk.syncs.open()
	n.disk.reads.open()
	n.stop()
	n.set.Close()
	for _, pool := range n.pools {
		pool.Close()
	}
	n.disk.Close()
}

// restart crashes the node if it runs, and starts it again. The topology does not show that yet.
func (n *node) restart() {
	n.crash()
	n.Boot++
	n.start()
	time.Sleep(moment) // callers find their connections broken
}

func (n *node) adopt(epoch uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if epoch > n.epoch {
		n.rig.mu.Lock()
		t := n.rig.agreed[epoch-1]
		n.rig.mu.Unlock()
		n.epoch = epoch
		n.set.Apply(t)
	}
}

func (n *node) Await(_ context.Context, epoch uint64, _ ring.NodeID) error {
	n.adopt(epoch)
	return nil
}

func (n *node) Link(id ring.NodeID, bulk bool) *transport.Link {
	all := n.rig.all()
	peer := all[slices.IndexFunc(all, func(p *node) bool { return p.ID == id })]
	return n.pools[bulk].Link(peer.Addr, transport.Identity{Node: id})
}

func (n *node) Behind(uint64)  {}
func (n *node) Alert()         {}
func (n *node) Fail(err error) { n.rig.Errorf("%s failed: %v", n.Name, err) }

// machineTime is a pair of clocks that the test can move one by one.
type machineTime struct {
	boot            time.Time
	wall, monotonic atomic.Int64
}

func (m *machineTime) Wall() time.Time { return time.Now().Add(time.Duration(m.wall.Load())) }

func (m *machineTime) Monotonic() time.Duration {
	return time.Since(m.boot) + time.Duration(m.monotonic.Load())
}

func (m *machineTime) shift(wall, monotonic time.Duration) {
	m.wall.Add(int64(wall))
	m.monotonic.Add(int64(monotonic))
}

// slowStore is a store whose syncs and reads can be held up.
type slowStore struct {
	store.Store
	syncs, reads gate
}

func (s *slowStore) Sync() error {
	s.syncs.pass()
	return s.Store.Sync()
}

func (s *slowStore) Get(key, buf []byte) (store.Row, bool, error) {
	s.reads.pass()
	return s.Store.Get(key, buf)
}

type gate struct{ opened atomic.Pointer[chan struct{}] }

func (g *gate) shut() { g.opened.Store(new(make(chan struct{}))) }

func (g *gate) open() {
	if c := g.opened.Swap(nil); c != nil {
		close(*c)
	}
}

func (g *gate) pass() {
	if c := g.opened.Load(); c != nil {
		<-*c
	}
}
