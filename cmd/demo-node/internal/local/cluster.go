// Package local runs a cluster of real processes on loopback, by running this
// program again for each node. No node outlives the program.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/secure"
	"github.com/onehop-go/onehop/vnode"
)

const (
	// DefaultNodes is the size of a new cluster, unless another is asked for.
	DefaultNodes = 3

	namePrefix = "node"
)

// Config describes a cluster.
type Config struct {
	Nodes    int    // 0: as many as Dir holds, or DefaultNodes
	Port     int    // of node1, with the others after it; 0: any free ports
	Dir      string // holds a folder for each node; "": a temporary one
	Store    vnode.Store
	Settings ring.Settings
	Log      io.Writer // gets the nodes' logs
	LogLevel slog.Level

	Credentials *secure.Credentials // the same that Args give the nodes
	Args        []string            // more flags for each node
	Admin       bool                // gives each node an admin port, for [Cluster.Dashboard]
}

// A Cluster is a set of node processes. It is for use by one goroutine.
type Cluster struct {
	Nodes   []*Process
	Founded bool // by Start, rather than in an earlier run

	cfg     Config
	tether  Tether
	newest  int // the highest number in a node's name
	closing atomic.Bool
}

// Start starts the nodes, and founds the cluster unless its folder holds one.
func Start(ctx context.Context, cfg Config) (*Cluster, error) {
	c := &Cluster{cfg: cfg, tether: keepData}
	numbers, err := c.plan()
	if err != nil {
		return nil, err
	}
	if cfg.Dir == "" {
		c.tether = discardData
		if c.cfg.Dir, err = os.MkdirTemp("", "onehop-"); err != nil {
			return nil, err
		}
	}
	if err := c.start(ctx, numbers); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// plan numbers the nodes to start: all that have a folder, then new ones.
func (c *Cluster) plan() ([]int, error) {
	var numbers []int
	if c.cfg.Dir != "" {
		entries, err := os.ReadDir(c.cfg.Dir)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			n, _ := strconv.Atoi(strings.TrimPrefix(entry.Name(), namePrefix))
			if n > 0 && entry.IsDir() && entry.Name() == nodeName(n) {
				numbers = append(numbers, n)
			}
		}
	}
	slices.Sort(numbers)
	want := c.cfg.Nodes
	switch {
	case want == 0 && len(numbers) == 0:
		want = DefaultNodes
	case want != 0 && want < len(numbers):
		return nil, fmt.Errorf("%s holds %d nodes, and each may have data that the others lack; leave out --nodes, or choose another --data folder",
			c.cfg.Dir, len(numbers))
	}
	for last := slices.Max(append([]int{0}, numbers...)); len(numbers) < want; {
		last++
		numbers = append(numbers, last)
	}
	return numbers, nil
}

func nodeName(number int) string { return namePrefix + strconv.Itoa(number) }

// start runs one node at a time, each joining those before it. So none is ever
// pointed at a port that turns out to be another cluster's.
func (c *Cluster) start(ctx context.Context, numbers []int) error {
	for _, number := range numbers {
		if _, err := c.add(ctx, number); err != nil {
			return err
		}
	}
	ctx, cancel := c.watchful(ctx)
	defer cancel()
	// Every node is asked first. One that has left is blank, and may not have
	// heard yet of the cluster that the others remember.
	nodes := c.Admin()
	_, err := nodes.Status(ctx)
	if errors.Is(err, client.ErrNotFounded) {
		err = c.found(ctx, nodes)
	}
	return blame(ctx, err)
}

// found lets the first nodes take their places before any move needs approval.
func (c *Cluster) found(ctx context.Context, nodes admin.Cluster) (err error) {
	settings := c.cfg.Settings
	settings.Manual = false
	if c.Founded, err = nodes.Init(ctx, settings); !c.Founded || !c.cfg.Settings.Manual {
		return err
	}
	if _, err := c.Settle(ctx); err != nil {
		return err
	}
	return nodes.SetManual(ctx, true)
}

// Add starts one more node.
func (c *Cluster) Add(ctx context.Context) (*Process, error) { return c.add(ctx, c.newest+1) }

// Next returns the name, address and folder that one more node would have.
func (c *Cluster) Next() (name, addr, dir string) { return c.place(c.newest + 1) }

func (c *Cluster) place(number int) (name, addr, dir string) {
	port := 0
	if c.cfg.Port != 0 {
		port = c.cfg.Port + number - 1
	}
	name = nodeName(number)
	return name, net.JoinHostPort("127.0.0.1", strconv.Itoa(port)), filepath.Join(c.cfg.Dir, name)
}

func (c *Cluster) add(ctx context.Context, number int) (*Process, error) {
	name, addr, dir := c.place(number)
	args := []string{"--listen", addr, "--store", c.cfg.Store.String(), "--log-level", c.cfg.LogLevel.String(), "--tether", string(c.tether)}
	if len(c.Nodes) > 0 {
		args = append(args, "--join", strings.Join(c.Seeds(), ","))
	}
	p, err := spawn(ctx, name, dir, append(args, c.cfg.Args...), c.cfg.Admin, func(line string) {
		if !c.closing.Load() { // nodes that stop together complain of each other
			fmt.Fprintf(c.cfg.Log, "%s: %s\n", name, line)
		}
	})
	if err != nil {
		return nil, err
	}
	c.Nodes, c.newest = append(c.Nodes, p), number
	return p, nil
}

// Destroy kills a node and removes its folder, as when a machine is lost.
func (c *Cluster) Destroy(p *Process) error {
	c.Nodes = slices.DeleteFunc(c.Nodes, func(other *Process) bool { return other == p })
	p.Kill()
	return os.RemoveAll(p.Dir)
}

// Seeds returns the nodes' addresses.
func (c *Cluster) Seeds() []string {
	seeds := make([]string, len(c.Nodes))
	for i, p := range c.Nodes {
		seeds[i] = p.Addr
	}
	return seeds
}

// Admin returns the way to reach the nodes.
func (c *Cluster) Admin() admin.Cluster {
	return admin.Cluster{Seeds: c.Seeds(), Credentials: c.cfg.Credentials}
}

// Close stops every node, and removes the folder if it was temporary.
func (c *Cluster) Close() error {
	c.closing.Store(true)
	var stopping sync.WaitGroup
	for _, p := range c.Nodes {
		if c.tether == discardData {
			stopping.Go(p.Kill)
		} else {
			stopping.Go(p.stop)
		}
	}
	stopping.Wait()
	if c.tether == discardData {
		return os.RemoveAll(c.cfg.Dir)
	}
	return nil
}
