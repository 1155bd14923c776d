package vnode

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/secure"
	"github.com/onehop-go/onehop/vnode/internal/clock"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// DataFormat is the format of the data folders that this version writes, and the newest that it opens.
const DataFormat = store.Format

// Config describes a node. Name, Listen and Dir are required.
type Config struct {
	// Name is unique in the cluster, and stays with the data folder.
	Name string
	// Listen is the "host:port" for TCP and UDP. Port 0 picks a free one.
	Listen string
	// Advertise is where others reach the node, if not at Listen.
	Advertise string
	// Join lists seeds. It may hold this node, and nodes that are down.
	Join []string
	// Dir is the data folder. The memory store needs none.
	Dir   string
	Store Store
	// MaxMemory limits the bytes of rows in the memory store. At the limit the
	// node evicts rows of tables that were made caches, and refuses other
	// writes. Zero means a quarter of the machine's or the container's memory.
	MaxMemory int64

	// Credentials give mutual TLS and encrypted gossip. Every node and client
	// needs them. Without them, Listen and Admin must be on loopback.
	Credentials *secure.Credentials
	// Insecure lets the node listen beyond loopback without credentials, and
	// serve its dashboard there without a password.
	Insecure bool
	// MaxConnections bounds those of clients and other nodes. Zero means
	// [transport.DefaultMaxConnections].
	MaxConnections int

	// Admin, if set, is the "host:port" at which to serve [Node.Handler].
	Admin string
	// AdminAccess has that port's password and TLS. Beyond loopback, only
	// /healthz and /readyz are served unless there is a password, which needs TLS.
	AdminAccess secure.Access

	// Zone names nodes that may fail together. Copies go to different zones.
	Zone string
	// Weight is the node's share relative to the others. Zero means 1.
	Weight int

	// Handlers are the functions that clients can call by key. Give every node the same ones.
	Handlers map[string]Handler
	// Own, if set, runs in a goroutine of its own for each range that the node
	// begins to serve. Its context ends when the node learns that it has lost
	// the range, or that the range has split or merged, when one of the range's
	// backups has been silent for about three seconds, and when the node stops.
	// Close does not wait for it to return.
	Own func(ctx context.Context, r Ownership)

	// Logger defaults to [slog.Default]. Its handler may block or call the
	// node: lines wait for it in a bounded queue.
	Logger *slog.Logger
	Env    Env
}

// Env is the machine that a node runs on, for tests that simulate one. Zero
// fields mean the real thing.
type Env struct {
	Network transport.Network
	FS      vfs.FS
	Clock   Clock
}

// Clock is a machine's wall and monotonic clocks.
type Clock = clock.Source

// Store is where a node keeps its rows.
type Store uint8

const (
	// Disk syncs every write before it is acknowledged.
	Disk Store = iota
	// Memory loses the node's copies when it stops. The others rebuild them.
	Memory
)

var storeNames = []string{Disk: "disk", Memory: "memory"}

func (s Store) String() string {
	if int(s) >= len(storeNames) {
		return fmt.Sprintf("store(%d)", uint8(s))
	}
	return storeNames[s]
}

// MarshalText returns "disk" or "memory".
func (s Store) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText accepts "disk" and "memory".
func (s *Store) UnmarshalText(text []byte) error {
	i := slices.Index(storeNames, string(text))
	if i < 0 {
		return fmt.Errorf("there is no store %q; use disk or memory", text)
	}
	*s = Store(i)
	return nil
}

func (c *Config) node() ring.Node { return ring.Node{Name: c.Name, Zone: c.Zone, Weight: c.Weight} }

// complete checks the configuration and fills in its defaults.
func (c *Config) complete() error {
	if err := c.node().Validate(); err != nil {
		return err
	}
	switch {
	case c.Store > Memory:
		return fmt.Errorf("there is no %v; use vnode.Disk or vnode.Memory", c.Store)
	case c.Store == Disk && c.Dir == "":
		return errors.New("no data folder: give one, or choose the memory store")
	case c.MaxMemory < 0 || c.MaxConnections < 0:
		return errors.New("a limit on memory or connections cannot be negative; leave it zero for the default")
	}
	for _, addr := range append([]string{c.Listen}, c.Join...) {
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return fmt.Errorf("address %q is not a host:port such as 127.0.0.1:7101", addr)
		}
	}
	for name, h := range c.Handlers {
		if h == nil || name == "" || len(name) > protocol.MaxName {
			return fmt.Errorf("handler %.80q needs a function, and a name of 1 to %d bytes", name, protocol.MaxName)
		}
	}
	if c.Logger == nil {
		c.Logger = slog.Default()
	}
	if c.Env.Network == nil {
		c.Env.Network = transport.System{}
	}
	if c.Env.Clock == nil {
		c.Env.Clock = clock.System()
	}
	if c.Store == Memory {
		c.Env.FS = vfs.NewMem() // the ledger's log must die with the store's id
	} else if c.Env.FS == nil {
		c.Env.FS = vfs.Default
	}
	return nil
}
