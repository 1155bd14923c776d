package chaos

import (
	"context"
	"fmt"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/transport"
)

// Client returns the client named "client". See [Cluster.ClientAt].
func (c *Cluster) Client() *client.Client { return c.ClientAt("client") }

// ClientAt returns the client of that name, dialing it on first use with opts.
// Each has a host of its own, which cuts can name. The cluster closes it.
func (c *Cluster) ClientAt(name string, opts ...client.Option) *client.Client {
	cl, err := c.dial(name, opts...)
	c.fail(err)
	return cl
}

func (c *Cluster) dial(name string, opts ...client.Option) (*client.Client, error) {
	if c.find(name) != nil {
		return nil, fmt.Errorf("%q is a node; give the client another name", name)
	}
	cl, err, _ := c.dialing.Do(name, func() (any, error) { return c.dialOnce(name, opts) })
	return cl.(*client.Client), err
}

// dialOnce runs for one caller at a time, or each of a crowd would dial.
func (c *Cluster) dialOnce(name string, opts []client.Option) (*client.Client, error) {
	var cl *client.Client
	c.locked(func() {
		cl = c.clients[name]
		c.clients[name] = cl
	})
	if cl != nil {
		return cl, nil
	}
	network := c.world.network(name)
	if !c.opts.Simulated {
		network = following{network, c}
	}
	opts = append([]client.Option{
		client.WithNetwork(network),
		client.WithLogger(newLogger(c.journal.stream(name), c.opts.LogLevel)),
	}, opts...)
	c.applyCuts()
	dialed, err := client.Dial(c.ctx, c.Seeds(), opts...)
	if err != nil {
		return nil, fmt.Errorf("dialing client %q: %w", name, err)
	}
	c.locked(func() { c.clients[name] = dialed })
	return dialed, nil
}

// following resolves any seed to the nodes as they are now, as a simulation's
// host name does. A client that uses only its seeds would otherwise be left behind.
type following struct {
	transport.Network
	cluster *Cluster
}

func (f following) Resolve(context.Context, string) ([]string, error) { return f.cluster.addrs(), nil }

// Admin returns an operator's handle on the nodes as they are now.
func (c *Cluster) Admin() admin.Cluster {
	return admin.Cluster{Seeds: c.addrs(), Network: c.world.network(operator)}
}
