// Package membership tells a node who else is there, using memberlist's gossip.
// Its view may be wrong, so it never grants ownership: package ledger does.
//
// In a small cluster a dead peer is noticed in about 1.3 seconds. Nodes keep
// calling their seeds and the peers they lost, so a partition of any length
// heals by itself. Nodes pinned to different clusters never mix.
package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/secure"
)

// Faster probes than these give false verdicts on a saturated machine.
const (
	probeInterval  = 200 * time.Millisecond
	probeTimeout   = 100 * time.Millisecond
	gossipInterval = 50 * time.Millisecond
)

// Config describes one node. Name and Listen are enough for the first.
type Config struct {
	// Name is for people. Gossip does not require it to be unique.
	Name string
	// ID identifies the node across restarts. Zero draws a random one.
	ID ring.NodeID
	// Cluster is the initial value for [Gossip.SetCluster].
	Cluster ring.ClusterID
	// Listen is the "host:port" for both TCP and UDP. Port 0 picks a free one.
	Listen string
	// Advertise is where peers reach this node, if not at Listen: see
	// [Advertised]. Gossip itself resolves a host name here once, at the start.
	Advertise string
	// Join lists seeds as "host:port". It may hold this node, nodes that are
	// down, and names with many addresses, which are resolved anew at each try.
	Join []string
	// Network defaults to [transport.System].
	Network transport.Network
	// Credentials, if set, encrypt all gossip and keep out nodes that lack the secret.
	Credentials *secure.Credentials
	// Logger defaults to [slog.Default].
	Logger *slog.Logger

	// Streams and Packets, given together, replace Listen, so that gossip can
	// share a port: the first byte of its streams is never 'O'. Gossip closes
	// both, even if Start fails. With Credentials, Streams must come from their Network.
	Streams net.Listener
	Packets net.PacketConn
}

// Peer is a node as gossip sees it.
type Peer struct {
	ID      ring.NodeID
	Name    string
	Addr    string         // as the node advertises it, so possibly a host name
	Cluster ring.ClusterID // zero until the node is pinned
	// Alive turns false when the node closes or stops answering. One that dies
	// again and again counts as alive only once it has stayed up for three seconds.
	Alive bool
}

// Gossip is one node's part in the gossip. It is safe for concurrent use, and
// only Join and Close block.
type Gossip struct {
	view    *view
	link    *link
	list    *memberlist.Memberlist
	joiner  *joiner
	log     *journal
	closing atomic.Bool
	closed  chan struct{}
}

// Start listens and returns, and joins the seeds in the background.
func Start(cfg Config) (_ *Gossip, err error) {
	defer func() {
		if err != nil {
			for _, socket := range []io.Closer{cfg.Streams, cfg.Packets} {
				if socket != nil {
					_ = socket.Close()
				}
			}
			err = fmt.Errorf("start gossip: %w", err)
		}
	}()
	cfg.Network = cfg.Credentials.Network(cfg.Network)
	seal, err := newSeal(cfg.Credentials)
	if err != nil {
		return nil, err
	}
	self, at, err := cfg.open()
	if err != nil {
		return nil, err
	}

	g := &Gossip{
		view:   newView(self),
		log:    &journal{logger: cmp.Or(cfg.Logger, slog.Default())},
		closed: make(chan struct{}),
	}
	g.link = newLink(cfg, at, seal, g.view, g.log)
	g.joiner = newJoiner(slices.Clone(cfg.Join), g.link, g.view, g.log)
	if g.list, err = memberlist.Create(g.listConfig()); err != nil {
		return nil, err
	}
	g.joiner.start(g.list)
	g.link.serve(g.joiner.compare)
	return g, nil
}

// open checks the configuration and opens its sockets. It returns the node and
// the IP address of its gossip.
func (cfg *Config) open() (self Peer, at netip.AddrPort, err error) {
	for _, seed := range cfg.Join {
		if err := checkAddr(seed); err != nil {
			return self, at, fmt.Errorf("seed %q: %w", seed, err)
		}
	}
	if (cfg.Streams == nil) != (cfg.Packets == nil) {
		return self, at, errors.New("give both Streams and Packets, or neither")
	}
	if cfg.Streams == nil {
		if cfg.Streams, cfg.Packets, err = Listen(cfg.Network, cfg.Listen); err != nil {
			return self, at, err
		}
	}
	self = Peer{ID: cfg.ID, Name: cfg.Name, Cluster: cfg.Cluster, Alive: true}
	if self.ID == 0 {
		self.ID = ring.NodeID(1 + rand.Uint64N(math.MaxUint64))
	}
	if self.Addr, err = Advertised(cfg.Streams.Addr(), cfg.Advertise); err != nil {
		return self, at, err
	}
	if err := (ring.Node{Name: self.Name, Addr: self.Addr}).Validate(); err != nil {
		return self, at, err
	}
	at, err = locate(cfg.Network, self.Addr, cfg.Streams.Addr())
	return self, at, err
}

func (g *Gossip) listConfig() *memberlist.Config {
	c := memberlist.DefaultLANConfig()
	c.Name = g.view.boot.String()
	c.Transport = g.link
	c.Logger = log.New(g.log, "", 0)
	d := &delegate{view: g.view, log: g.log, compare: g.joiner.compare, lost: g.joiner.hurry}
	c.Delegate, c.Events, c.Alive, c.Ping = d, d, d, d

	c.ProbeInterval, c.ProbeTimeout, c.GossipInterval = probeInterval, probeTimeout, gossipInterval
	c.TCPTimeout = exchangeTimeout
	c.Keyring = g.link.seal.keyring
	c.UDPBufferSize = maxPacket - g.link.seal.headerSize()
	// Earlier boots count towards the cluster's size for a while, so the
	// confirmations that shorten a suspicion may never come.
	c.SuspicionMaxTimeoutMult = 2
	// A stretched probe would outlive Close, and delay verdicts when several nodes die.
	c.AwarenessMaxMultiplier = 1
	// A node that misses a refutation gives a false verdict.
	c.RetransmitMult = 6
	// Whole views are exchanged only when digests differ, which keeps idle traffic flat.
	c.PushPullInterval = 0
	// It sets up 64 KiB of tables for each tiny packet.
	c.EnableCompression = false
	return c
}

// Peers returns this node and those it knows, sorted by name and then ID. Of a
// node that restarted, the newest live boot counts. The dead are listed for five minutes.
func (g *Gossip) Peers() []Peer { return g.view.peers() }

// Lookup returns the entry of [Gossip.Peers] with that ID.
func (g *Gossip) Lookup(id ring.NodeID) (Peer, bool) { return g.view.lookup(id) }

// Changed returns a channel that is closed at the next change of Peers or of
// the newest epoch. Call it before reading those, so as to miss nothing.
func (g *Gossip) Changed() <-chan struct{} { return g.view.nextChange() }

// Join tries all seeds at once and waits for the outcomes: a seed that does not
// answer takes two seconds. It fails if there are seeds besides this node and
// none was joined. Joining in the background goes on regardless.
func (g *Gossip) Join(ctx context.Context) error { return g.joiner.joinSeeds(ctx) }

// Remember replaces the addresses that are called, like seeds, whenever no live
// peer has them. While there are none, the addresses of forgotten peers serve instead.
func (g *Gossip) Remember(addrs []string) {
	g.view.remember(slices.Clone(addrs))
	g.joiner.hurry()
}

// SetCluster pins this node to a cluster. Nodes pinned to another are refused,
// with a warning in the log. A node that is not pinned mixes with any cluster,
// but with one at a time: the first it meets, until that falls silent.
func (g *Gossip) SetCluster(id ring.ClusterID) {
	g.view.pin(id)
	g.joiner.hurry()
}

// Announce tells the peers that this node has that epoch. An epoch below an
// earlier one is ignored.
func (g *Gossip) Announce(epoch uint64) { g.view.announce(epoch) }

// Newest returns the highest epoch known to be held by a live node, and one such
// node: this one if possible. It returns zeros if there is none. The epoch can
// fall when its holder dies.
func (g *Gossip) Newest() (epoch uint64, from ring.NodeID) {
	r := g.view.report()
	return r.epoch, r.holder.id
}

// Close says goodbye, closes the sockets and stops all goroutines. It takes a
// quarter of a second, reachable peers or not, and no time if it knows of none.
func (g *Gossip) Close() error {
	if g.closing.Swap(true) {
		<-g.closed
		return nil
	}
	defer close(g.closed)
	g.joiner.stop()
	// One round of gossip is enough: those who hear it pass it on. Leave reports
	// a time-out, as it would like to wait for several.
	_ = g.list.Leave(gossipInterval + time.Millisecond)
	err := g.list.Shutdown()
	g.joiner.wait()
	g.link.loops.Wait()
	if g.view.size() > 1 {
		// Shutdown neither ends nor awaits a probe that is under way.
		time.Sleep(probeInterval + time.Millisecond)
	}
	g.log.mute()
	return err
}
