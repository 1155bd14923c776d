package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/proxy"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/terminal"
)

type proxyCmd struct {
	clientFlags
	Listen   string     `default:"127.0.0.1:6379" placeholder:"ADDR" help:"Address for Redis clients; port 0 picks a free one (default: ${default})."`
	LogLevel slog.Level `default:"info" help:"Least severe messages to log: debug, info, warn or error."`
}

func (*proxyCmd) Help() string {
	return `The proxy keeps no state, so run as many as you like. It listens at once, even if the cluster is not up yet.

It asks for no password: whoever can reach --listen can read and write the table.`
}

func (c *proxyCmd) Validate() error {
	return cmp.Or(c.clientFlags.Validate(), checkAddrs("--listen", []string{c.Listen}))
}

func (c *proxyCmd) Run(ctx context.Context, out *terminal.Output) error {
	// Its work is mostly system calls, and every idle thread is woken to look for
	// more. On two cores, one thread answered a lone caller 20% sooner than two.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(1, runtime.GOMAXPROCS(0)/2))
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: c.LogLevel}))
	cluster, err := client.New(c.Seeds, client.WithTimeout(c.Timeout), client.WithLogger(log))
	if err != nil {
		return err
	}
	defer cluster.Close()
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another --listen", err)
	}
	fmt.Fprintf(out, "the proxy is listening at %s\n", l.Addr())

	table := cluster.Table(c.Table)
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { // a mistyped flag should not wait for the first command to show
		if err := table.Do(serving, []client.Op{client.PeekOp("", 0)})[0].Err; errors.Is(err, client.ErrNoTable) {
			stop(err)
		} else if errors.Is(err, client.ErrUnavailable) && serving.Err() == nil {
			log.Warn("the cluster does not answer yet; check --seeds", "error", err)
		}
	}()
	if err := proxy.Serve(serving, l, table, log); err != nil || ctx.Err() != nil {
		return err
	}
	return context.Cause(serving)
}
