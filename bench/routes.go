package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/redis/rueidis"

	"github.com/onehop-go/onehop/client"
)

// The routes to one copy in memory, besides the smart client's, and the proxy's peer.
var (
	onehopRelayed = &system{name: "memory-1-any-node", start: onehopMemory1.start, drivers: []driver{{"onehop, ViaAnyNode", dialAnyNode}}}
	onehopProxied = &system{name: "memory-1-proxy", start: startProxy, drivers: []driver{{"rueidis, onehop proxy", dialRedisProxy}}}
	twemproxy     = &system{name: "twemproxy", start: startTwemproxy, drivers: []driver{{"rueidis, twemproxy", dialRedisProxy}}}
)

func dialAnyNode(ctx context.Context, addrs []string) (conn, error) {
	c, err := client.Dial(ctx, addrs[:1], client.ViaAnyNode())
	return onehopConn{c}, err
}

func startProxy(ctx context.Context, l *lab, s *servers) ([]string, error) {
	seeds, err := onehopMemory1.start(ctx, l, s)
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(ctx, 1)
	if err != nil {
		return nil, err
	}
	addrs := loopbackAddrs(ports)
	if err := s.launch(ctx, s.running[0].Path, "proxy", "--listen", addrs[0], "--seeds", strings.Join(seeds, ",")); err != nil {
		return nil, err
	}
	return addrs, awaitListeners(ctx, addrs)
}

// startTwemproxy starts nutcracker in front of Valkey servers with no replicas and no persistence.
func startTwemproxy(ctx context.Context, l *lab, s *servers) ([]string, error) {
	valkey, err := findValkey(ctx, l.valkeyServer)
	if err != nil {
		return nil, err
	}
	nutcracker, err := exec.LookPath("nutcracker")
	if err != nil {
		return nil, fmt.Errorf("%w; install twemproxy (Debian's nutcracker puts it in /usr/sbin), or pass -alone", err)
	}
	ports, err := freePorts(ctx, 2+clusterSize)
	if err != nil {
		return nil, err
	}
	statsPort, front, backs := ports[0], loopbackAddrs(ports[1:2]), loopbackAddrs(ports[2:])
	config := fmt.Sprintf("pool:\n  listen: %s\n  redis: true\n  hash: murmur\n  distribution: ketama\n  preconnect: true\n  servers:\n", front[0])
	for i, port := range ports[2:] {
		if err := s.launch(ctx, valkey, "--bind", loopback, "--port", port, "--save", "", "--appendonly", "no", "--latency-tracking", "no"); err != nil {
			return nil, err
		}
		config += fmt.Sprintf("   - %s:1 server%d\n", backs[i], i)
	}
	file := filepath.Join(l.scratch, "nutcracker.yml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return nil, err
	}
	if err := awaitListeners(ctx, backs); err != nil {
		return nil, err
	}
	// Every request takes a buffer, so the smallest size suits small values best.
	if err := s.launch(ctx, nutcracker, "--conf-file", file, "--stats-addr", loopback, "--stats-port", statsPort, "--mbuf-size", "512"); err != nil {
		return nil, err
	}
	return front, awaitListeners(ctx, front)
}

func awaitListeners(ctx context.Context, addrs []string) error {
	return eventually(ctx, func() error {
		for _, addr := range addrs {
			sock, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if err != nil {
				return err
			}
			sock.Close()
		}
		return nil
	})
}

// dialRedisProxy is rueidis with its default pipelining, and the only handshake that twemproxy allows: none.
func dialRedisProxy(_ context.Context, addrs []string) (conn, error) {
	c, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: addrs, ForceSingleClient: true, AlwaysRESP2: true, DisableCache: true, DisableRetry: true,
		ClientSetInfo: rueidis.DisableClientSetInfo,
		DialCtxFn: func(ctx context.Context, addr string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
			sock, err := dialer.DialContext(ctx, "tcp", addr)
			return &helloless{sock, io.MultiReader(strings.NewReader("-ERR unknown command 'HELLO'\r\n"), sock)}, err
		},
	})
	return rueidisConn{c}, err
}

// helloless answers the HELLO that rueidis always sends first, and on which twemproxy hangs up.
type helloless struct {
	net.Conn
	replies io.Reader
}

var hello = []byte("*2\r\n$5\r\nHELLO\r\n$1\r\n2\r\n")

func (c *helloless) Read(p []byte) (int, error) { return c.replies.Read(p) }

func (c *helloless) Write(p []byte) (int, error) {
	if bytes.Equal(p, hello) {
		return len(p), nil
	}
	return c.Conn.Write(p)
}
