// Package proxy serves a cluster over the Redis protocol, so that programs in
// any language can use it. It keeps no state: run as many as you like.
//
// Each key of a command is one call of the client, with its guarantees. A
// connection's pipelined commands run concurrently, keep their order for each
// key, and are answered in order. An error reply that starts with UNAVAILABLE
// means that nothing was applied, and one that starts with UNKNOWN that a write
// may have been. docs/routes.md lists the commands, and where they differ from Redis.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/transport/door"
	"github.com/onehop-go/onehop/transport/guess"
	"github.com/onehop-go/onehop/transport/secure"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	// DefaultMaxConnections is Redis's default too.
	DefaultMaxConnections = 10_000
	// An error of Accept, such as a lack of file descriptors, may pass.
	acceptPause = 100 * time.Millisecond
)

// Config describes a proxy. The zero value will do on loopback.
type Config struct {
	// Access has the password for AUTH, and TLS. Beyond loopback both are required.
	Access secure.Access
	// Insecure lets the proxy serve beyond loopback without them.
	Insecure bool
	// MaxConnections bounds the authenticated ones. Zero means [DefaultMaxConnections].
	MaxConnections int
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Proxy serves a client's table to Redis clients.
type Proxy struct {
	cfg     Config
	client  *client.Client
	door    door.Door
	news    door.News
	guesses guess.Limit
	lastID  atomic.Int64
	metrics *metrics
}

// New returns a proxy for c's table. It does not close c.
func New(c *client.Client, cfg Config) *Proxy {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	p := &Proxy{cfg: cfg, client: c, door: door.Door{Capacity: cmp.Or(cfg.MaxConnections, DefaultMaxConnections)}}
	p.metrics = newMetrics(p)
	return p
}

// Serve runs a proxy with the default [Config] on l, which must be on loopback,
// until ctx ends. A nil log means [slog.Default]. For a password, TLS or metrics, use [New].
func Serve(ctx context.Context, l net.Listener, c *client.Client, log *slog.Logger) error {
	return New(c, Config{Logger: log}).Serve(ctx, l)
}

// Permit returns the error with which [Proxy.Serve] would refuse l, or nil.
// A listener that wraps another is taken for loopback unless it is on every address.
func (p *Proxy) Permit(l net.Listener) error {
	const instead = "On a network that you trust entirely, use --insecure (Config.Insecure) instead"
	switch {
	case p.cfg.Insecure || !door.Exposed(l):
	case p.cfg.Access.Password == nil:
		return fmt.Errorf(`refusing to listen on %s, beyond loopback, without a password: make one with "demo-node secret create FILE", `+
			"and give it with --password-file (Config.Access). %s", l.Addr(), instead)
	case p.cfg.Access.InClear(l):
		return fmt.Errorf("refusing to take a password and rows in clear on %s, beyond loopback: "+
			"give the proxy a certificate with --listen-cert and --listen-key (Config.Access). %s", l.Addr(), instead)
	}
	return nil
}

// Serve answers the connections of l until ctx ends, and then closes them and
// l, and returns nil. If l is closed first, it returns that error.
func (p *Proxy) Serve(ctx context.Context, l net.Listener) error {
	var conns sync.WaitGroup
	defer conns.Wait()
	serving, stop := context.WithCancel(ctx)
	defer stop()
	defer l.Close()
	if err := p.Permit(l); err != nil {
		return err
	}
	context.AfterFunc(serving, func() { l.Close() })

	for {
		sock, err := l.Accept()
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			p.cfg.Logger.Warn("the proxy cannot accept a connection", "error", err)
			wait.For(serving, acceptPause)
			continue
		}
		visit := p.door.Enter(sock)
		conns.Go(func() {
			defer visit.Leave()
			if err := p.serveConn(serving, p.cfg.Access.Conn(sock), visit); err != nil {
				p.cfg.Logger.Debug("the proxy ended a connection", "from", sock.RemoteAddr(), "error", err)
			}
		})
	}
}
