// Package vnode is a onehop node, to embed in a program or to run alone.
//
// Start as many as you like, each with a seed to join, and found the cluster
// once with [Node.Init]. Nodes then share out the keys, replicate them, fail
// over and rebalance by themselves.
//
// A key has one owner at a time, through crashes, pauses and partitions. On the
// [Disk] store, an acknowledged write lasts while one in-sync copy's disk does.
package vnode

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/membership"
	"github.com/onehop-go/onehop/membership/ledger"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/transport/web"
	"github.com/onehop-go/onehop/vnode/internal/clock"
	"github.com/onehop-go/onehop/vnode/internal/replica"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// Node is a running node. It is safe for concurrent use.
type Node struct {
	cfg   Config
	self  ring.Member
	log   *slog.Logger
	lines logQueue
	clock *clock.Clock
	began time.Duration // by the monotonic clock
	// unannounced is set while a node that has been in a cluster has told the steward nothing of this start.
	unannounced atomic.Bool
	rejoined    atomic.Bool // it found a cluster that had gone on without it

	store    store.Store
	replicas *replica.Set
	ledger   *ledger.Ledger
	gossip   *membership.Gossip
	server   *transport.Server
	client   *client.Client
	// The application's writes may fill its client's connections while they wait for index entries.
	indexer   *client.Client
	adminPort *web.Port // nil if there is none
	// Each kind of traffic has its own connections, so that none queues behind another.
	control, replication, bulk, relays *transport.Pool

	view     view
	reporter reporter
	founding founding
	office   office
	monitor  monitor

	ctx     context.Context // ends when the node stops
	cancel  context.CancelFunc
	running sync.WaitGroup
	ending  atomic.Bool
	done    chan struct{}
	err     error // set before done is closed
}

// Start opens the store and listens, and joins the cluster in the background.
// The context governs only the start.
func Start(ctx context.Context, cfg Config) (_ *Node, err error) {
	if err := errors.Join(ctx.Err(), cfg.complete()); err != nil {
		return nil, err
	}
	n := &Node{
		cfg: cfg, clock: &clock.Clock{Source: cfg.Env.Clock},
		office: office{inbox: make(chan petition)}, done: make(chan struct{}),
	}
	n.log = slog.New(queuedHandler{cfg.Logger.Handler(), &n.lines}).With("node", cfg.Name)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.view.init()
	n.reporter.init()
	n.monitor.chronicle.news = wait.NewSignal()
	n.founding.turn = make(chan struct{}, 1)

	n.cfg.Env.Network = cfg.Credentials.Network(cfg.Env.Network)
	listener, packets, err := membership.Listen(n.cfg.Env.Network, cfg.Listen)
	if err != nil {
		return nil, err
	}
	if !cfg.Insecure {
		err = cfg.Credentials.Permit(listener)
	}
	if err == nil {
		err = n.openAdmin(cfg.Env.Network)
	}
	if err == nil {
		err = n.open(listener, packets)
	}
	if err != nil {
		n.stop(err, false)
		listener.Close()
		packets.Close()
		return nil, err
	}
	n.running.Go(func() { n.server.Serve(n.ctx, listener) })
	for _, loop := range []func(){
		n.followLoop, n.fetchLoop, n.hailLoop, n.reportLoop, n.stewardLoop, n.monitorLoop, n.indexLoop, n.adminLoop, n.explainUnjoined,
	} {
		n.running.Go(loop)
	}
	n.log.Info("started", "addr", n.self.Addr, "store", cfg.Store, "tls", cfg.Credentials != nil, "id", n.self.ID)
	return n, nil
}

// open builds the node's parts, each after those that it calls.
func (n *Node) open(listener net.Listener, packets net.PacketConn) (err error) {
	cfg := &n.cfg
	n.self = ring.Member{Node: cfg.node(), Volatile: cfg.Store == Memory}
	if n.self.Addr, err = membership.Advertised(listener.Addr(), cfg.Advertise); err != nil {
		return err
	}
	if cfg.Store == Memory {
		n.store = store.NewMemory()
	} else if n.store, err = store.Open(cfg.Env.FS, cfg.Dir, n.log); err != nil {
		return err
	}
	stored, err := n.restore()
	if err != nil {
		return err
	}
	n.began = n.clock.Monotonic()
	n.unannounced.Store(stored != nil)
	n.office.steward = n.newSteward()
	n.view.cluster.Store(uint64(stored.Cluster()))
	n.control, n.replication, n.bulk = n.newPool(), n.newPool(), n.newPool()
	n.relays = transport.NewPool(local{cfg.Env.Network, n})

	gossipStreams := newHandoff(listener.Addr())
	n.gossip, err = membership.Start(membership.Config{
		Name: cfg.Name, ID: n.self.ID, Cluster: stored.Cluster(), Advertise: n.self.Addr, Join: cfg.Join,
		Network: cfg.Env.Network, Credentials: cfg.Credentials, Logger: n.log, Streams: gossipStreams, Packets: packets,
	})
	if err != nil {
		return err
	}
	opened := make(chan struct{})
	n.ledger, err = ledger.Open(ledger.Config{
		ID: n.self.ID, FS: cfg.Env.FS, Dir: n.ledgerDir(), Logger: n.log,
		Send: func(ctx context.Context, to ring.NodeID, msgs [][]byte) error {
			<-opened
			return n.sendRaft(ctx, to, msgs)
		},
	})
	if close(opened); err != nil {
		return err
	}
	for _, c := range []**client.Client{&n.client, &n.indexer} {
		if *c, err = client.New([]string{n.self.Addr}, client.WithNetwork(local{cfg.Env.Network, n}), client.WithLogger(n.log)); err != nil {
			return err
		}
	}
	n.replicas, err = replica.Open(replica.Config{
		Self: n.self.ID, Boot: n.self.Boot, Node: host{n}, Store: n.store, Clock: n.clock, Logger: n.log,
		Name: cfg.Name, Handlers: adapt(cfg.Handlers), Own: cfg.own(), MaxMemory: cfg.MaxMemory, Client: n.indexer,
	})
	if err != nil {
		return err
	}
	if err := errors.Join(n.adopt(stored), n.adopt(n.ledger.Topology())); err != nil {
		return err
	}
	n.server = &transport.Server{Identity: n.identity, Logger: n.log, Foreign: gossipStreams.give, MaxConnections: cfg.MaxConnections}
	n.register()
	return nil
}

func (n *Node) register() {
	s := n.server
	n.replicas.Register(s)
	n.registerMonitor()
	n.registerIndexes()
	s.Handle(protocol.KindRelay, n.handleRelay)
	protocol.RelayScan.Handle(s, n.handleRelayScan)
	protocol.Command.Handle(s, n.handleCommand)
	protocol.Topology.Handle(s, n.handleTopology)
	protocol.Init.Handle(s, n.found)
	protocol.Report.Handle(s, n.handleStatus)
	protocol.Leave.Handle(s, n.handleLeave)
	protocol.Recover.Handle(s, n.handleRecover)
	protocol.Inspect.Handle(s, n.handleInspect)
	hailMethod.Handle(s, n.handleHail)
	raftMethod.Handle(s, n.handleRaft)
	reportMethod.Handle(s, n.handleReport)
	reserveMethod.Handle(s, n.handleReserve)
	quitMethod.Handle(s, n.handleQuit)
	surveyMethod.Handle(s, n.survey)
}

// Addr returns the address at which clients and other nodes reach the node.
func (n *Node) Addr() string { return n.self.Addr }

// Client returns a client of the node's cluster. Keys that this node owns skip
// the network. Its calls wait for the node to join, and it closes with the node.
func (n *Node) Client() *client.Client { return n.client }
