package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

const (
	// nodeCommand makes this program a node: demo-node has no handlers.
	nodeCommand = "handler-node"
	handlerName = "store"
)

// handlerSystem is a cluster of applications that embed a node with one handler.
func handlerSystem(store vnode.Store, replicas int) *system {
	return &system{
		name:    fmt.Sprintf("%s-%d", store, replicas),
		drivers: []driver{{"onehop", dialOnehop}},
		start: func(ctx context.Context, _ *lab, s *servers) ([]string, error) {
			program, err := os.Executable()
			if err != nil {
				return nil, err
			}
			ports, err := freePorts(ctx, clusterSize)
			if err != nil {
				return nil, err
			}
			addrs := loopbackAddrs(ports)
			for _, addr := range addrs {
				if err := s.launch(ctx, program, nodeCommand, store.String(), addr, strings.Join(addrs, ",")); err != nil {
					return nil, err
				}
			}
			ctx, cancel := context.WithTimeout(ctx, settleTimeout)
			defer cancel()
			cluster := admin.Cluster{Seeds: addrs}
			if _, err = cluster.Init(ctx, ring.Settings{Replicas: replicas}); err == nil {
				_, err = cluster.Wait(ctx, clusterSize)
			}
			return addrs, err
		},
	}
}

// serveHandlerNode runs until it is killed, or fails.
func serveHandlerNode(store, addr, seeds string) error {
	cfg := vnode.Config{Name: addr, Listen: addr, Join: strings.Split(seeds, ","), Dir: "data", Handlers: map[string]vnode.Handler{
		handlerName: func(_ context.Context, tx *vnode.Tx, arg []byte) ([]byte, error) {
			tx.Put(arg)
			return nil, nil
		},
	}}
	if err := cfg.Store.UnmarshalText([]byte(store)); err != nil {
		return err
	}
	n, err := vnode.Start(context.Background(), cfg)
	if err != nil {
		return err
	}
	<-n.Done()
	return n.Err()
}

// callingConn puts by calling the handler.
type callingConn struct{ onehopConn }

func (c callingConn) put(ctx context.Context, key string, value []byte) error {
	_, err := c.client.Call(ctx, key, handlerName, value)
	return err
}
