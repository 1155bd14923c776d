// Package replica keeps a node's copies of ranges, and replicates them.
//
// It is primary-backup under an agreed topology. A primary orders a range's
// writes (order.go), sends them down one stream for each peer (stream.go), and
// answers once every in-sync copy has them. It reads alone, under leases
// (lease.go). A new primary first makes the copies equal (takeover.go), and a
// learner is taught the difference (catchup.go). docs/architecture.md gives
// the reasoning.
//
// Locks are taken in this order: Set.mu, replica.mu, then journal.mu or a
// stream's. None is held while waiting for the network or a sync.
package replica

import (
	"cmp"
	"context"
	"hash/maphash"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode/internal/clock"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// Node is what a Set needs of the node around it. Only Await may block.
type Node interface {
	// Link returns the way to another node, for replication or for bulk requests.
	Link(id ring.NodeID, bulk bool) *transport.Link
	// Behind says that an epoch exists which this node has not applied.
	Behind(epoch uint64)
	// Await returns once the Set has applied an epoch that another node has.
	Await(ctx context.Context, epoch uint64, from ring.NodeID) error
	// Alert says that Stalled, Claims or Pulse has news for the steward.
	Alert()
	// Fail stops the node, whose store has failed.
	Fail(error)
}

// Config is what a Set is made of.
type Config struct {
	Self   ring.NodeID
	Boot   uint64
	Node   Node
	Store  store.Store
	Clock  *clock.Clock
	Logger *slog.Logger

	Client    *client.Client // writes the entries of global indexes
	MaxMemory int64

	Name     string
	Handlers map[string]Handler
	// Own, if set, runs in a goroutine of its own for each range that the node
	// begins to serve. The context ends with the tenure.
	Own func(ctx context.Context, table ring.Table, span ring.Span, token uint64)
}

// Set is all of a node's replicas.
type Set struct {
	Config

	// mu is held for reading by whatever acts on a topology, so once Apply
	// returns, nothing is still being done under an older one.
	mu       sync.RWMutex
	topo     *ring.Topology
	replicas []*replica // by index of range; nil where this node holds no copy
	held     []*replica // the same without the nils, which are nearly all in a large cluster
	peers    map[ring.NodeID]*peer

	seq      atomic.Uint64 // numbers every entry that this node orders
	journal  journal
	disk     *stream // acknowledges this node's own writes; nil in memory
	grants   grants
	parked   parked
	calls    sync.Pool
	actors   actors
	parts    parts
	pins     pins
	chores   chores
	evicting wait.Signal
	building wait.Signal
	hot      sketch
	meter    meter
	pulse    atomic.Pointer[Pulse]
	busy     list[*replica] // primaries with something for tick to look at
	unwanted list[ring.Span]
	claims   list[Claim]
	purging  wait.Signal
	limits   limits
	pump     pump
	throttle *rate.Limiter
	ticks    atomic.Int64
	copied   atomic.Uint64
	demand   atomic.Int64 // requests in the last pulse's interval
	failed   atomic.Bool

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Open loads the protocol's state from the store. The Set holds nothing until the first Apply.
func Open(cfg Config) (*Set, error) {
	s := &Set{
		Config: cfg, peers: map[ring.NodeID]*peer{}, purging: wait.NewSignal(), building: wait.NewSignal(),
		throttle: rate.NewLimiter(rate.Inf, pageBytes),
	}
	if err := s.journal.load(cfg.Store, cfg.Clock); err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.MaxMemory = cmp.Or(s.MaxMemory, defaultMaxMemory())
	s.grants.init(cfg)
	s.limits.init()
	s.pump.wanted = wait.NewSignal()
	s.parked.news, s.chores.news, s.evicting = wait.NewSignal(), wait.NewSignal(), wait.NewSignal()
	s.actors.seed, s.actors.queues = maphash.MakeSeed(), map[actor][]*call{}
	s.pulse.Store(new(Pulse))
	if cfg.Store.Durable() {
		s.disk = s.newStream(s.ctx, cfg.Self, &ownDisk{set: s})
	}
	for _, loop := range []func(){s.pumpLoop, s.retryLoop, s.tickLoop, s.sweepLoop, s.pulseLoop, s.purgeLoop, s.buildLoop, s.choreLoop, s.evictLoop} {
		s.running.Go(loop)
	}
	return s, nil
}

// Close stops the Set's goroutines. Nothing else may be called afterwards.
func (s *Set) Close() {
	s.cancel()
	s.running.Wait()
	// A handler may outlive the Set. The calls behind it must not reach the store.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed.Store(true)
}

// check stops the node on an error from the store: what it holds in memory
// may now be ahead of its disk, so it must answer nothing more.
func (s *Set) check(err error) error {
	if err != nil {
		s.failed.Store(true)
		s.Node.Fail(err)
	}
	return err
}

// at returns the copy of the range that holds a row key, if any. The caller holds s.mu.
func (s *Set) at(key []byte) *replica {
	if s.topo == nil {
		return nil
	}
	if i := s.topo.Locate(key); i >= 0 {
		return s.replicas[i]
	}
	return nil
}

// leading calls f, with the locks held, if this node is primary for a row key.
func (s *Set) leading(key string, f func(*replica)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if r := s.at([]byte(key)); r != nil && r.primary != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		f(r)
	}
}

// eachLed calls f, with the locks held, for every range that this node is primary for.
func (s *Set) eachLed(f func(*replica)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, r := range s.held {
		if r.primary != nil {
			r.mu.Lock()
			f(r)
			r.mu.Unlock()
		}
	}
}

// list is a slice that several goroutines add to.
type list[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(items ...T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, items...)
}

func (l *list[T]) take() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	items := l.items
	l.items = nil
	return items
}
