package chaos

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/vnode"
)

const (
	simulatedPort = "7101"
	seedName      = "seeds.test"
)

// simulation is the world of nodes that share this process.
type simulation struct {
	net     *simnet.Network
	level   slog.Level
	zombies sync.WaitGroup // killed nodes whose goroutines are still ending

	mu        sync.Mutex
	rng       *rand.Rand
	hosts     map[string]*simHost
	addresses int // how many have been given out
}

// simHost is what outlasts a simulated node's life.
type simHost struct {
	ip     string
	isNode bool
	files  *vfs.MemFS
	skew   atomic.Int64 // of its wall clock, in nanoseconds
}

func newSimulation(opts Options) *simulation {
	return &simulation{
		net: simnet.New(opts.Seed), level: opts.LogLevel,
		rng: rand.New(rand.NewPCG(opts.Seed, diskStream)), hosts: map[string]*simHost{},
	}
}

// host returns the host of that name, new if need be. The caller holds the lock.
func (s *simulation) host(name string) *simHost {
	if s.hosts[name] == nil {
		s.hosts[name] = &simHost{ip: s.nextIP(), files: vfs.NewCrashableMem()}
	}
	return s.hosts[name]
}

func (s *simulation) nextIP() string {
	s.addresses++
	return fmt.Sprintf("10.0.%d.%d", s.addresses/250, s.addresses%250+1)
}

func (s *simulation) ip(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.host(name).ip
}

func (s *simulation) place(name string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.host(name)
	if h.isNode {
		h.ip = s.nextIP()
	}
	h.isNode = true
	return net.JoinHostPort(h.ip, simulatedPort), nil
}

func (s *simulation) erase(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.host(name).files = vfs.NewCrashableMem()
	return nil
}

func (s *simulation) network(name string) transport.Network { return s.net.Host(s.ip(name)) }

func (s *simulation) seeds(addrs []string) []string {
	ips := make([]string, len(addrs))
	for i, addr := range addrs {
		ips[i], _, _ = net.SplitHostPort(addr) // place made them
	}
	s.net.SetName(seedName, ips...)
	return []string{net.JoinHostPort(seedName, simulatedPort)}
}

func (s *simulation) cut(a, b string) { s.net.Partition([]string{s.ip(a)}, []string{s.ip(b)}) }

func (s *simulation) heal() { s.net.HealAll() }

func (s *simulation) close() error {
	s.zombies.Wait()
	return nil
}

func (s *simulation) start(cfg vnode.Config, log *logStream) (life, error) {
	s.mu.Lock()
	h := s.host(log.source)
	l := &simLife{
		sim: s, host: h, wire: s.net.Host(h.ip), disk: &disk{files: h.files},
		store: cfg.Store, log: log, ended: make(chan struct{}),
	}
	s.mu.Unlock()
	if cfg.Store != vnode.Memory {
		cfg.Dir = "/data"
	}
	if cfg.Logger == nil {
		cfg.Logger = newLogger(log, s.level)
	}
	cfg.Env = vnode.Env{Network: l.wire, FS: l.disk.fs(), Clock: &clock{boot: time.Now(), skew: &h.skew}}
	var err error
	if l.node, err = vnode.Start(context.Background(), cfg); err != nil {
		l.wire.Kill()
		return nil, err
	}
	return l, nil
}

// simLife is one run of a simulated node.
type simLife struct {
	sim   *simulation
	host  *simHost
	wire  *simnet.Host
	disk  *disk
	store vnode.Store
	log   *logStream
	node  *vnode.Node
	ended chan struct{}
}

func (l *simLife) kill() {
	l.wire.Kill()
	if l.disk.fault.Load() != nil {
		l.bury(0) // what a bad disk did not sync is gone
		return
	}
	l.bury(100) // the operating system has what was written
}

// bury follows the end of a node's network. Goroutines cannot be killed, so the
// next life gets a copy of the disk, with that percentage of its unsynced
// blocks, and the old node is closed on the original, where it can do no harm.
func (l *simLife) bury(unsyncedPercent int) {
	l.log.mute()
	l.sim.mu.Lock()
	defer l.sim.mu.Unlock()
	l.host.files = l.disk.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: l.sim.rng})
	close(l.ended)
	l.sim.zombies.Go(func() { _ = l.node.Close() }) // its errors are those of a dead machine
}

func (l *simLife) stop() error {
	defer l.kill()
	return shutDown(l.node, l.store)
}

func (l *simLife) freeze(on bool) error {
	if on {
		l.wire.Freeze()
	} else {
		l.wire.Thaw()
	}
	return nil
}

func (l *simLife) wait() error {
	select {
	case <-l.node.Done():
		return l.node.Err()
	case <-l.ended:
		return nil
	}
}

// clock is a node's own: its wall time can be off, its monotonic time cannot.
type clock struct {
	boot time.Time
	skew *atomic.Int64
}

func (c *clock) Wall() time.Time          { return time.Now().Add(time.Duration(c.skew.Load())).Round(0) }
func (c *clock) Monotonic() time.Duration { return time.Since(c.boot) }
