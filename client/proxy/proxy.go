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
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/onehop-go/onehop/client"
)

const (
	maxConnections = 10_000
	// An error of Accept, such as a lack of file descriptors, may pass.
	acceptPause = 100 * time.Millisecond
)

// Serve answers the connections of l from c's table until ctx ends, and then
// closes them and l, and returns nil. If l is closed first, it returns that
// error. A nil log means [slog.Default].
func Serve(ctx context.Context, l net.Listener, c *client.Client, log *slog.Logger) error {
	if log == nil {
		log = slog.Default()
	}
	var conns sync.WaitGroup
	defer conns.Wait()
	serving, stop := context.WithCancel(ctx)
	defer stop()
	defer l.Close()
	context.AfterFunc(serving, func() { l.Close() })

	places := make(chan struct{}, maxConnections)
	for id := int64(1); ; id++ {
		sock, err := l.Accept()
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			log.Warn("the proxy cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		select {
		case places <- struct{}{}:
			conns.Go(func() {
				if err := serveConn(serving, sock, c, id); err != nil {
					log.Debug("the proxy ended a connection", "from", sock.RemoteAddr(), "error", err)
				}
				<-places
			})
		default:
			_, _ = sock.Write(appendError(nil, "ERR max number of clients reached"))
			sock.Close()
		}
	}
}
