// Package ledger agrees a cluster's topology through etcd's Raft library.
//
// Every node opens a ledger, which idles until it is founded or a leader
// contacts it. The leader picks and replaces the voters by itself, from the
// topology's members. Within a generation an epoch names one topology on all
// nodes, and a topology is on this node's disk before the ledger shows it.
//
// The package has a log file but no sockets: messages leave through
// Config.Send and arrive through Ledger.Receive.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3"

	"github.com/onehop-go/onehop/ring"
)

// Errors that callers tell apart with errors.Is.
var (
	// ErrNotLeader means that this node does not lead, or has stopped leading.
	ErrNotLeader = errors.New("this node does not lead the ledger; ask the leader")
	// ErrStale means that a proposal was not applied and never will be.
	ErrStale = errors.New("the proposal was not built on the current topology; build it again")
	// ErrOutcomeUnknown means that a proposal was logged and may yet be
	// applied. It comes with the reason why the wait ended.
	ErrOutcomeUnknown = errors.New("the proposal may yet be applied")
	// ErrFounded means that the ledger already follows that generation or a later one.
	ErrFounded = errors.New("the ledger is founded already")
	// ErrClosed means that Close was called.
	ErrClosed = errors.New("the ledger is closed")
)

const (
	maxQueuedMessages   = 1024 // then arrivals are dropped, and Raft sends them again
	maxQueuedSuspicions = 64
)

// Config is what a ledger needs from its node.
type Config struct {
	// ID is the node's id. It must never be used with another Dir.
	ID ring.NodeID
	// FS holds Dir. Nil means the operating system's files.
	FS vfs.FS
	// Dir holds the log file. The caller keeps other processes out of it.
	Dir string
	// Logger may be nil, for no logs.
	Logger *slog.Logger
	// Send carries messages to the Receive of another node's ledger. It may
	// fail, or block until ctx ends. The ledger's own goroutines call it, one
	// call at a time for each peer. One message may hold a whole topology.
	Send func(ctx context.Context, to ring.NodeID, msgs [][]byte) error
}

// Ledger is one node's copy of the agreed topology log. It is safe for
// concurrent use.
type Ledger struct {
	id   ring.NodeID
	view atomic.Pointer[view]

	// One goroutine owns the node. These channels are the ways to reach it.
	calls      chan func(*node)
	inbox      chan message
	suspicions chan ring.NodeID

	ctx      context.Context // ends, with the cause, when the ledger stops
	stop     context.CancelCauseFunc
	running  sync.WaitGroup
	closeErr error
}

// view is what the ledger shows at one moment.
type view struct {
	topology *ring.Topology
	leader   ring.NodeID
	err      error
	replaced chan struct{}
}

// Open reads the log in cfg.Dir, if there is one, and starts the ledger. A
// sole voter leads by the time that Open returns.
func Open(cfg Config) (*Ledger, error) {
	if !validID(uint64(cfg.ID)) {
		return nil, fmt.Errorf("open ledger: node id %v is reserved; draw another", cfg.ID)
	}
	if cfg.Send == nil {
		return nil, errors.New("open ledger: Config.Send is nil; set it to reach the other nodes")
	}
	if cfg.FS == nil {
		cfg.FS = vfs.Default
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	store, err := openStorage(cfg.FS, cfg.Dir, cfg.ID)
	if err != nil {
		return nil, fmt.Errorf("open ledger in %q: %w", cfg.Dir, err)
	}
	l := &Ledger{
		id:         cfg.ID,
		calls:      make(chan func(*node)),
		inbox:      make(chan message, maxQueuedMessages),
		suspicions: make(chan ring.NodeID, maxQueuedSuspicions),
	}
	l.ctx, l.stop = context.WithCancelCause(context.Background())
	l.view.Store(&view{replaced: make(chan struct{})})
	n := &node{id: cfg.ID, log: cfg.Logger, store: store, show: l.show, outbox: newOutbox(l, cfg)}
	n.restart()
	n.advance()
	l.running.Go(func() { l.run(n) })
	if err := l.call(context.Background(), func(*node) error { return nil }); err != nil {
		_ = l.Close() // the first failure says more
		return nil, err
	}
	return l, nil
}

// Close stops the ledger and its goroutines. It may be called again.
func (l *Ledger) Close() error {
	l.stop(ErrClosed)
	l.running.Wait()
	return l.closeErr
}

// Topology returns the newest topology applied here, or nil. It stops
// advancing on a node that is neither a voter nor about to become one.
func (l *Ledger) Topology() *ring.Topology { return l.view.Load().topology }

// Leader returns the leader's id, or 0 if this node knows of none. A node
// names itself only once it has applied all that earlier leaders committed.
func (l *Ledger) Leader() ring.NodeID { return l.view.Load().leader }

// Err returns the disk failure that stopped the ledger, or nil.
func (l *Ledger) Err() error { return l.view.Load().err }

// Changed returns a channel that is closed at the next change of Topology,
// Leader or Err. Call it before reading them, and again for the next change.
func (l *Ledger) Changed() <-chan struct{} { return l.view.Load().replaced }

// Found begins t's generation with this node as its only voter and leader,
// replacing the log of any earlier generation. If t marks other voters, the
// ledger begins one epoch later, with the marks corrected. The log is durable
// on return.
func (l *Ledger) Found(t *ring.Topology) error {
	first, err := foundingState(t, l.id)
	if err != nil {
		return fmt.Errorf("found ledger: %w", err)
	}
	return l.call(context.Background(), func(n *node) error { return n.found(first) })
}

// Abandon durably forgets a log older than the given generation, and makes the
// ledger deaf to older generations. It leaves any other log alone.
func (l *Ledger) Abandon(generation uint64) error {
	return l.call(context.Background(), func(n *node) error {
		if old := n.store.lineage; old.Generation < generation {
			n.reset(lineage{Cluster: old.Cluster, Generation: generation}, state{})
		}
		return nil
	})
}

// Receive takes messages that another ledger sent. It never waits and does not
// keep msgs. A malformed message is an error, and ends the batch. Messages for
// another node, cluster or an older generation are dropped.
func (l *Ledger) Receive(msgs [][]byte) error {
	if err := context.Cause(l.ctx); err != nil {
		return err
	}
	for _, data := range msgs {
		m, err := decodeMessage(data)
		if err != nil {
			return fmt.Errorf("malformed ledger message: %w", err)
		}
		if ring.NodeID(m.GetTo()) != l.id {
			continue
		}
		select {
		case l.inbox <- m:
		default:
		}
	}
	return nil
}

// Suspect reports that a node's process is known to be dead. If that node
// leads, an election starts now rather than after the time-out. It succeeds
// once a majority has been told, so one mistaken node deposes nobody. Suspect
// never waits.
func (l *Ledger) Suspect(id ring.NodeID) {
	select {
	case l.suspicions <- id:
	default:
	}
}

// call runs f on the node, and returns once what f changed is on disk and shown.
func (l *Ledger) call(ctx context.Context, f func(*node) error) error {
	result := make(chan error, 1)
	if err := l.submit(ctx, func(n *node) {
		err := f(n)
		n.advance()
		result <- cmp.Or(n.err, err)
	}); err != nil {
		return err
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// submit hands f to the node's goroutine. After an error, f never runs.
func (l *Ledger) submit(ctx context.Context, f func(*node)) error {
	if err := cmp.Or(context.Cause(l.ctx), ctx.Err()); err != nil {
		return err
	}
	select {
	case l.calls <- f:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
	}
}

// run drives the node until Close or a failure.
func (l *Ledger) run(n *node) {
	tick := time.After(tickInterval)
	for n.err == nil && l.ctx.Err() == nil {
		select {
		case <-l.ctx.Done():
		case f := <-l.calls:
			f(n)
		case id := <-l.suspicions:
			n.suspect(id)
		case m := <-l.inbox:
			n.receive(m)
			for range len(l.inbox) { // one sync serves all that has queued
				n.receive(<-l.inbox)
			}
		case <-tick:
			tick = nil
			n.tick()
		case <-n.rush.alarm():
		}
		n.advance()
		if tick == nil && !n.idle() {
			tick = time.After(tickInterval)
		}
	}
	if n.err != nil {
		n.log.Error("ledger stopped", "err", n.err)
		l.stop(n.err)
	}
	l.show(l.Topology(), 0, n.err)
	n.resign(context.Cause(l.ctx))
	l.closeErr = n.store.file.close()
}

func (l *Ledger) show(t *ring.Topology, leader ring.NodeID, err error) {
	if old := l.view.Load(); old.topology != t || old.leader != leader || err != nil {
		l.view.Store(&view{t, leader, err, make(chan struct{})})
		close(old.replaced)
	}
}

func validID(id uint64) bool { return id != raft.None && !raft.IsLocalMsgTarget(id) }
