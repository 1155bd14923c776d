package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
)

// seedFlags belong to every command that talks to a cluster.
type seedFlags struct {
	Seeds []string `default:"127.0.0.1:7101" placeholder:"ADDR" help:"Addresses of nodes; one that is alive is enough (default: ${default})."`
}

func (f *seedFlags) check() error {
	if len(f.Seeds) == 0 {
		return errors.New("--seeds is empty; give the address of a node, as in 127.0.0.1:7101")
	}
	return checkAddrs("--seeds", f.Seeds)
}

func (f *seedFlags) admin() admin.Cluster { return admin.Cluster{Seeds: f.Seeds} }

// clientFlags belong to every command that reads or writes rows.
type clientFlags struct {
	seedFlags
	Timeout time.Duration `default:"10s" help:"How long one call may take, retries included."`
}

func (f *clientFlags) Validate() error {
	return cmp.Or(f.check(), atLeast("--timeout", f.Timeout, time.Millisecond))
}

// withClient runs use with a client of the cluster.
func (f *clientFlags) withClient(ctx context.Context, use func(*client.Client) error) error {
	c, err := client.Dial(ctx, f.Seeds, client.WithTimeout(f.Timeout))
	if errors.Is(err, transport.ErrRefused) {
		return fmt.Errorf("%w\nPoint --seeds at a running node, or start a cluster with \"demo-node up\"", err)
	} else if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}

// foundingFlags are the settings that a cluster is founded with.
type foundingFlags struct {
	Replicas int           `default:"3" help:"Copies of each row."`
	Strategy ring.Strategy `default:"ketama" help:"How keys are spread over nodes: ketama or jump."`
	Grace    time.Duration `default:"30s" help:"How long a node may be down before its copies are rebuilt elsewhere."`
}

func (f *foundingFlags) settings() ring.Settings {
	return ring.Settings{Strategy: f.Strategy, Replicas: f.Replicas, Grace: f.Grace}
}

func (f *foundingFlags) checkSettings() error {
	return cmp.Or(atLeast("--replicas", f.Replicas, 1), atLeast("--grace", f.Grace, time.Millisecond), f.settings().Validate())
}
