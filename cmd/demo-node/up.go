package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"

	"github.com/onehop-go/onehop/cmd/demo-node/internal/local"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/terminal"
	"github.com/onehop-go/onehop/vnode"
)

// maxLocalNodes keeps a slip of the finger from swamping a laptop.
const maxLocalNodes = 64

type upCmd struct {
	Nodes *int        `placeholder:"3" help:"How many nodes to run. By default 3, or as many as --data holds."`
	Port  int         `default:"7101" help:"Port of the first node; the others follow it. 0 picks free ports."`
	Data  string      `placeholder:"DIR" help:"Folder that keeps the cluster from one run to the next. By default a temporary one, removed at the end."`
	Store vnode.Store `default:"disk" help:"Where rows are kept: disk or memory."`
	foundingFlags
	LogLevel slog.Level `default:"error" help:"Least severe of the nodes' messages to show: debug, info, warn or error."`
}

func (c *upCmd) nodes() int {
	if c.Nodes == nil {
		return 0
	}
	return *c.Nodes
}

func (c *upCmd) Validate() error {
	if c.Nodes != nil && (*c.Nodes < 1 || *c.Nodes > maxLocalNodes) {
		return fmt.Errorf("--nodes must be from 1 to %d, not %d", maxLocalNodes, *c.Nodes)
	}
	if highest := math.MaxUint16 + 1 - cmp.Or(c.nodes(), local.DefaultNodes); c.Port < 0 || c.Port > highest {
		return fmt.Errorf("--port must be from 0 to %d, not %d", highest, c.Port)
	}
	return c.checkSettings()
}

func (c *upCmd) Run(ctx context.Context, out *terminal.Output) (err error) {
	cluster, err := local.Start(ctx, local.Config{
		Nodes: c.nodes(), Port: c.Port, Dir: c.Data, Store: c.Store, Settings: c.settings(), Log: os.Stderr, LogLevel: c.LogLevel,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	if !cluster.Founded {
		say("continuing the cluster in %s, with the settings it was founded with", c.Data)
	}
	status, err := cluster.Settle(ctx)
	if err != nil {
		return err
	}
	if p := status.Plan; p.Manual || p.Paused {
		say("rebalancing: %s; %s", controls(p), progress(p))
	}
	c.introduce(out, cluster)

	ended := make(chan *local.Process, len(cluster.Nodes))
	for _, p := range cluster.Nodes {
		go func() {
			p.Ending()
			ended <- p
		}()
	}
	for range cluster.Nodes {
		select {
		case p := <-ended:
			say("%s has ended (%s). To start it again:\n  %s", p.Name, p.Ending(), c.serveLine(cluster, p.Name, p.Addr, p.Dir))
		case <-ctx.Done():
			return nil
		}
	}
	return errors.New("every node has ended")
}

func (c *upCmd) introduce(out *terminal.Output, cluster *local.Cluster) {
	table := columns(out)
	fmt.Fprintln(table, "NODE\tADDRESS\tPID")
	for _, p := range cluster.Nodes {
		fmt.Fprintf(table, "%s\t%s\t%d\n", p.Name, p.Addr, p.PID())
	}
	_ = table.Flush() // out keeps the error

	fate := "Its rows stay in " + c.Data
	if c.Data == "" || c.Store == vnode.Memory {
		fate = "Its rows go with it"
	}
	name, addr, dir := cluster.Next()
	fmt.Fprintf(os.Stderr, `
The cluster is ready, and runs until Ctrl-C. %s.
In another terminal, store a row, add a node, or kill one and watch:
  demo-node put greeting hello --seeds %s
  %s
  demo-node status --seeds %s
`, fate, cluster.Nodes[0].Addr, c.serveLine(cluster, name, addr, dir), strings.Join(cluster.Seeds(), ","))
}

// serveLine is the command that runs a node of the cluster by hand.
func (c *upCmd) serveLine(cluster *local.Cluster, name, addr, dir string) string {
	if strings.ContainsAny(dir, " \t\"$&()*;<>?|") {
		dir = "'" + dir + "'"
	}
	store := "--data " + dir
	if c.Store == vnode.Memory {
		store = "--store memory"
	}
	return fmt.Sprintf("demo-node serve --name %s --listen %s %s --join %s", name, addr, store, strings.Join(cluster.Seeds(), ","))
}
