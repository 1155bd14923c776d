package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/ring"
)

// clusterFlags belong to every command that talks to a cluster. One that takes
// long sets the variables timeout and awaited in its tag.
type clusterFlags struct {
	Seeds   []string      `group:"Cluster" default:"127.0.0.1:7101" placeholder:"ADDR" help:"Addresses of nodes; one that is alive is enough. By default ${default}."`
	Timeout time.Duration `group:"Cluster" default:"${timeout=10s}" help:"How long to wait for ${awaited=one answer, retries included}."`
	secretFlags
}

func (f *clusterFlags) Validate() error {
	if len(f.Seeds) == 0 {
		return errors.New("--seeds is empty; give the address of a node, as in 127.0.0.1:7101")
	}
	return cmp.Or(checkAddrs("--seeds", f.Seeds), atLeast("--timeout", f.Timeout, time.Millisecond))
}

func (f *clusterFlags) admin() admin.Cluster {
	return admin.Cluster{Seeds: f.Seeds, Credentials: f.credentials}
}

// sayIfWaiting says what is awaited, by default an answer, unless the function it returns is called soon.
func (f *clusterFlags) sayIfWaiting(awaited string) (cancel func() bool) {
	return sayIfSlow("waiting up to %v for %s", f.Timeout, cmp.Or(awaited, "an answer from the cluster at "+strings.Join(f.Seeds, ", ")))
}

// await bounds a wait by --timeout, and says what it is for if it takes long.
func (f *clusterFlags) await(ctx context.Context, awaited string) (_ context.Context, done func()) {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	hush := f.sayIfWaiting(awaited)
	return ctx, func() {
		hush()
		cancel()
	}
}

// insist repeats a question while it gets no reply, until --timeout: each try gives a node only a moment.
func insist[T any](ctx context.Context, f *clusterFlags, ask func(context.Context) (T, error)) (T, error) {
	ctx, done := f.await(ctx, "")
	defer done()
	var last error
	for {
		answer, err := ask(ctx)
		switch {
		case !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, client.ErrNotFounded):
			return answer, err
		case ctx.Err() != nil:
			return answer, cmp.Or(last, err) // a try that was cut short says less about why
		}
		last = err
	}
}

func (f *clusterFlags) status(ctx context.Context) (admin.Status, error) {
	return insist(ctx, f, f.admin().Status)
}

func (f *clusterFlags) dial(ctx context.Context) (*client.Client, error) {
	return insist(ctx, f, func(ctx context.Context) (*client.Client, error) {
		return f.admin().Dial(ctx, client.WithTimeout(f.Timeout))
	})
}

// An order is something for the cluster to do.
type order func(context.Context, admin.Cluster) error

// order gives an order, and prints the result once the cluster has taken it.
func (f *clusterFlags) order(ctx context.Context, out io.Writer, result string, give order) error {
	return f.longOrder(ctx, out, "", result, give)
}

// longOrder is for an order that waits for more than an answer.
func (f *clusterFlags) longOrder(ctx context.Context, out io.Writer, awaited, result string, give order) error {
	ctx, done := f.await(ctx, awaited)
	defer done()
	if err := give(ctx, f.admin()); err != nil {
		return err
	}
	fmt.Fprintln(out, result)
	return nil
}

// withTable runs use with a client of the named table.
func (f *clusterFlags) withTable(ctx context.Context, name string, use func(*client.Client, ring.Table) error) error {
	c, err := f.dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	table, ok := c.Topology().Table(name)
	if !ok || table.Internal {
		return fmt.Errorf(`there is no table %q; "demo-node table list" shows them, and "demo-node table create" adds one`, name)
	}
	return use(c.Table(name), table)
}

type tableFlag struct {
	Table string `default:"default" placeholder:"NAME" help:"The table to use. By default the one named \"${default}\"."`
}

// clientFlags belong to every command that reads or writes a table's rows.
type clientFlags struct {
	tableFlag
	clusterFlags
}

func (f *clientFlags) withClient(ctx context.Context, use func(*client.Client) error) error {
	return f.withTable(ctx, f.Table, func(c *client.Client, _ ring.Table) error { return use(c) })
}
