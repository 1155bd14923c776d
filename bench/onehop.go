package main

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/onehop-go/onehop/client"
)

// onehopSystem is demo-node with its defaults, but for the store and the number of copies.
func onehopSystem(store string, replicas int) *system {
	return &system{
		name:    fmt.Sprintf("%s-%d", store, replicas),
		drivers: []driver{{"onehop", dialOnehop}},
		start: func(ctx context.Context, l *lab, s *servers) ([]string, error) {
			program, err := buildDemoNode(ctx, l.scratch)
			if err != nil {
				return nil, err
			}
			return startOnehop(ctx, s, program, store, replicas)
		},
	}
}

// buildDemoNode builds in the main module, with the versions that it pins.
func buildDemoNode(ctx context.Context, dir string) (string, error) {
	module, err := execute(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/onehop-go/onehop")
	if err != nil {
		return "", fmt.Errorf("run this command in the bench folder: %w", err)
	}
	program := filepath.Join(dir, "demo-node")
	if runtime.GOOS == "windows" {
		program += ".exe"
	}
	_, err = execute(ctx, "go", "build", "-C", module, "-o", program, "./cmd/demo-node")
	return program, err
}

func startOnehop(ctx context.Context, s *servers, program, store string, replicas int) ([]string, error) {
	ports, err := freePorts(ctx, clusterSize)
	if err != nil {
		return nil, err
	}
	addrs := loopbackAddrs(ports)
	seeds := strings.Join(addrs, ",")
	for i, addr := range addrs {
		args := []string{"serve", "--name", fmt.Sprint("node-", i+1), "--listen", addr, "--join", seeds, "--store", store}
		if store == "disk" {
			args = append(args, "--data", "data")
		}
		if err := s.launch(ctx, program, args...); err != nil {
			return nil, err
		}
	}
	if _, err := execute(ctx, program, "init", "--seeds", seeds, "--replicas", strconv.Itoa(replicas)); err != nil {
		return nil, err
	}
	_, err = execute(ctx, program, "status", "--seeds", seeds, "--wait", settleTimeout.String(), "--nodes", strconv.Itoa(clusterSize))
	return addrs, err
}

type onehopConn struct{ client *client.Client }

func dialOnehop(ctx context.Context, addrs []string) (conn, error) {
	c, err := client.Dial(ctx, addrs)
	return onehopConn{c}, err
}

func (c onehopConn) get(ctx context.Context, key string) ([]byte, error) {
	return c.client.Get(ctx, key)
}

func (c onehopConn) put(ctx context.Context, key string, value []byte) error {
	return c.client.Put(ctx, key, value)
}

func (c onehopConn) getMany(ctx context.Context, keys []string) ([][]byte, error) {
	return c.client.GetMany(ctx, keys)
}

func (c onehopConn) close() { _ = c.client.Close() }
