package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/onehop-go/onehop/membership"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/vnode"
)

const (
	// Ports are drawn from below the range that systems use for outgoing
	// connections, one of which could take a node's port while it is down.
	firstPort, portCount = 15000, 15000
	portTries            = 100

	startLimit = 30 * time.Second
	stopLimit  = leaveLimit + 10*time.Second
)

// machine is the world of nodes that are child processes, on loopback.
type machine struct {
	level slog.Level

	mu    sync.Mutex
	dir   string // holds a data folder for each node; made at the first start
	hosts map[string]*machineHost
	used  map[string]bool // addresses
}

// machineHost is a node or a client, and the addresses that it is cut off from.
type machineHost struct {
	addr    string // none for a client
	cut     map[string]bool
	process *process    // a node's latest
	network *cutNetwork // a client's
}

func newMachine(opts Options) *machine {
	return &machine{level: opts.LogLevel, hosts: map[string]*machineHost{}, used: map[string]bool{}}
}

// host returns the host of that name, new if need be. The caller holds the lock.
func (m *machine) host(name string) *machineHost {
	if m.hosts[name] == nil {
		m.hosts[name] = &machineHost{cut: map[string]bool{}, network: newCutNetwork()}
	}
	return m.hosts[name]
}

func (m *machine) place(name string) (addr string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for range portTries {
		addr = fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		if err = probe(addr); err == nil && !m.used[addr] {
			m.used[addr], m.host(name).addr = true, addr
			return addr, nil
		}
	}
	return "", errors.Join(fmt.Errorf("found no free port on loopback in %d tries", portTries), err)
}

// probe returns an error unless addr is free for both TCP and UDP.
func probe(addr string) error {
	streams, packets, err := membership.Listen(transport.System{}, addr)
	if err != nil {
		return err
	}
	return errors.Join(streams.Close(), packets.Close())
}

func (m *machine) erase(name string) error { return os.RemoveAll(filepath.Join(m.dir, name)) }

func (m *machine) network(name string) transport.Network {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.host(name).network
}

func (m *machine) seeds(addrs []string) []string { return addrs }

func (m *machine) cut(a, b string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.host(a).cutFrom(m.host(b).addr)
	m.host(b).cutFrom(m.host(a).addr)
}

func (m *machine) heal() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, h := range m.hosts {
		if len(h.cut) > 0 {
			clear(h.cut)
			h.announce()
		}
	}
}

func (h *machineHost) cutFrom(addr string) {
	if addr != "" && !h.cut[addr] {
		h.cut[addr] = true
		h.announce()
	}
}

func (h *machineHost) announce() {
	addrs := slices.Collect(maps.Keys(h.cut))
	h.network.setCut(addrs)
	if h.process != nil {
		h.process.send(command{Cut: addrs})
	}
}

func (m *machine) close() error {
	m.heal() // lets go of the connections that cuts hold
	return os.RemoveAll(m.dir)
}

func (m *machine) start(cfg vnode.Config, log *logStream) (life, error) {
	if !mainCalled.Load() {
		return nil, errors.New("nodes are this program run again: call chaos.Main first in TestMain or main")
	}
	p, ready, err := m.spawn(cfg, log)
	if err != nil {
		return nil, err
	}
	timeout := time.AfterFunc(startLimit, p.kill)
	defer timeout.Stop()
	if !<-ready {
		return nil, fmt.Errorf("its process ended before it listened; see its log: %w", p.wait())
	}
	return p, nil
}

// spawn starts a node's process. The channel tells whether it came to listen.
func (m *machine) spawn(cfg vnode.Config, log *logStream) (_ *process, _ <-chan bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dir == "" {
		if m.dir, err = os.MkdirTemp("", "onehop-chaos-data-"); err != nil {
			return nil, nil, err
		}
	}
	h := m.host(log.source)
	spec, err := json.Marshal(childSpec{
		Name: cfg.Name, Listen: cfg.Listen, Advertise: cfg.Advertise, Join: cfg.Join, Zone: cfg.Zone, Weight: cfg.Weight,
		MaxMemory: cfg.MaxMemory, MaxConnections: cfg.MaxConnections, Insecure: cfg.Insecure,
		Memory: cfg.Store == vnode.Memory, Dir: filepath.Join(m.dir, log.source),
		Level: m.level, Cut: slices.Collect(maps.Keys(h.cut)),
	})
	if err != nil {
		return nil, nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	cmd := exec.Command(self)
	// A race in a node that is later killed would otherwise go unreported.
	cmd.Env = append(os.Environ(), childVariable+"="+string(spec), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr, cmd.SysProcAttr = log, childAttributes()
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	h.process = &process{cmd: cmd, commands: stdin, ended: make(chan struct{})}
	ready := make(chan bool, 1)
	go h.process.attend(stdout, log, ready)
	return h.process, ready, nil
}
