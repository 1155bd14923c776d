package admin

import (
	"context"
	"errors"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/secure"
	"github.com/onehop-go/onehop/transport/wait"
)

const pollInterval = 50 * time.Millisecond

// ask puts a request to the first seed that can answer it.
func ask[Request, Reply any](ctx context.Context, c Cluster, m transport.Method[Request, Reply], req Request) (reply Reply, err error) {
	pool := transport.NewPool(c.network())
	defer pool.Close()
	var errs []error
	for _, seed := range c.Seeds {
		addrs, err := c.network().Resolve(ctx, seed)
		errs = append(errs, err)
		for _, addr := range addrs {
			reply, err = m.Call(ctx, pool.Link(addr, transport.Identity{}), req)
			_, answered := errors.AsType[*transport.Error](err)
			if err == nil || answered && !errors.Is(err, client.ErrNotFounded) {
				return reply, err
			}
			errs = append(errs, err)
		}
	}
	return reply, unanswered(c.Seeds, errs)
}

// await repeats a request for as long as the cluster says that it is working on it.
func await[Request, Reply any](ctx context.Context, c Cluster, m transport.Method[Request, Reply], req Request) (reply Reply, err error) {
	err = poll(ctx, func() (bool, error) {
		reply, err = ask(ctx, c, m, req)
		return !errors.Is(err, protocol.ErrPending), err
	})
	return reply, err
}

// poll calls try until it is done or ctx ends. Waiting does not mend a wrong secret.
func poll(ctx context.Context, try func() (done bool, err error)) error {
	var last error
	for {
		done, err := try()
		if done || errors.Is(err, secure.ErrDenied) {
			return err
		}
		if ctx.Err() == nil || last == nil {
			last = err
		}
		if !wait.For(ctx, pollInterval) {
			return gaveUp(ctx, last)
		}
	}
}
