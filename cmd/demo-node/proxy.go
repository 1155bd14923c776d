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
	"github.com/onehop-go/onehop/transport/secure"
)

type proxyCmd struct {
	clientFlags
	Listen string `default:"127.0.0.1:6379" placeholder:"ADDR" help:"Address for Redis clients; port 0 picks a free one. By default ${default}."`
	logFlag

	PasswordFile   string `group:"Security" placeholder:"FILE" help:"The password that Redis clients must give, or set ONEHOP_PASSWORD. Required beyond loopback."`
	ListenCert     string `group:"Security" placeholder:"FILE" help:"A certificate, in PEM, with which to serve Redis clients over TLS. Required beyond loopback."`
	ListenKey      string `group:"Security" placeholder:"FILE" help:"That certificate's private key."`
	MaxConnections *int   `placeholder:"10000" help:"Most connections from Redis clients."`
	portFlags
}

func (*proxyCmd) Help() string {
	return `The proxy keeps no state, so run as many as you like. It listens at once, even if the cluster is not up yet.

On loopback it needs no password. Beyond loopback it needs one of its own, a certificate, and the cluster's secret.`
}

func (c *proxyCmd) Validate() error {
	return cmp.Or(c.clientFlags.Validate(), checkAddrs("--listen", []string{c.Listen}), c.checkPort(),
		together("--listen-cert", c.ListenCert, "--listen-key", c.ListenKey), positive("--max-connections", c.MaxConnections))
}

func (c *proxyCmd) Run(ctx context.Context, out *terminal.Output) error {
	// Its work is mostly system calls, and every idle thread is woken to look for
	// more. On two cores, one thread answered a lone caller 20% sooner than two.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(1, runtime.GOMAXPROCS(0)/2))
	}
	log := newLog(c.LogLevel)
	access, err := loadAccess(c.PasswordFile, "ONEHOP_PASSWORD", c.ListenCert, c.ListenKey, log)
	if err = cmp.Or(err, access.Password.Apart(c.credentials)); err != nil {
		return err
	}
	cluster, err := client.New(c.Seeds, client.WithCredentials(c.credentials), client.WithTimeout(c.Timeout), client.WithLogger(log))
	if err != nil {
		return err
	}
	defer cluster.Close()
	table := cluster.Table(c.Table)
	server := proxy.New(table, proxy.Config{Access: access, Insecure: c.Insecure, MaxConnections: orZero(c.MaxConnections), Logger: log})
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer l.Close()
	if err := errors.Join(c.credentials.Permit(l), server.Permit(l)); err != nil && !c.Insecure {
		return err
	}

	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	news := fmt.Sprintf("the proxy is listening at %s\n", l.Addr())
	if c.Admin != "" {
		port, err := c.listenAdmin(c.credentials, log)
		if err != nil {
			return err
		}
		go port.Serve(serving, server.Handler())
		news += fmt.Sprintf("its metrics are at %smetrics\n", port.URL())
	}
	fmt.Fprint(out, news)
	go func() {
		if err := tryTable(serving, table, log); err != nil {
			stop(err)
		}
	}()
	if err := server.Serve(serving, l); err != nil || ctx.Err() != nil {
		return err
	}
	return context.Cause(serving)
}

// tryTable returns what waiting will not mend, so that a mistyped flag shows before the first command.
func tryTable(ctx context.Context, table *client.Client, log *slog.Logger) error {
	err := table.Refresh(ctx)
	if !errors.Is(err, secure.ErrDenied) {
		err = table.Do(ctx, []client.Op{client.PeekOp("", 0)})[0].Err
	}
	if errors.Is(err, client.ErrNoTable) || errors.Is(err, secure.ErrDenied) {
		return err
	}
	if errors.Is(err, client.ErrUnavailable) && ctx.Err() == nil {
		log.Warn("the cluster does not answer yet; check --seeds", "error", err)
	}
	return nil
}
