package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/vnode"
)

const (
	proxyIP   = "10.0.1.1"
	proxyAddr = proxyIP + ":6379"
)

var nodeIPs = []string{"10.0.0.1", "10.0.0.2"}

// rig is a simulated cluster with one copy of each row, a proxy, and a connection to it.
type rig struct {
	*testing.T
	net    *simnet.Network
	admin  admin.Cluster
	client *client.Client
	proxy  *Proxy
	sock   net.Conn
	in     *bufio.Reader
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func withProxy(t *testing.T, f func(*rig)) { withConfig(t, Config{}, f) }

func withConfig(t *testing.T, cfg Config, f func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r, quiet, seeds := &rig{T: t, net: simnet.New(1)}, slog.New(slog.DiscardHandler), []string{nodeIPs[0] + ":7101"}
		for i, ip := range nodeIPs {
			n := must(vnode.Start(t.Context(), vnode.Config{
				Name: ip, Listen: ip + ":7101", Join: seeds, Store: vnode.Memory,
				Logger: quiet, Env: vnode.Env{Network: r.net.Host(ip), FS: vfs.NewMem()},
			}))
			defer n.Close()
			if i == 0 {
				must(0, n.Init(t.Context(), vnode.Replicas(1)))
			}
		}
		host := r.net.Host(proxyIP)
		r.admin = admin.Cluster{Seeds: seeds, Network: host}
		must(r.admin.Wait(t.Context(), len(nodeIPs)))
		r.client = must(client.Dial(t.Context(), seeds, client.WithNetwork(host), client.WithLogger(quiet), client.WithTimeout(3*time.Second)))
		defer r.client.Close()

		ctx, stop := context.WithCancel(t.Context())
		l, served := must(host.Listen(proxyAddr)), make(chan error)
		cfg.Logger = quiet
		r.proxy = New(r.client, cfg)
		go func() { served <- r.proxy.Serve(ctx, l) }()
		defer func() {
			stop()
			if err := <-served; err != nil {
				t.Error(err)
			}
		}()
		r.connect()
		f(r)
	})
}

func (r *rig) connect() { r.connectFrom("10.0.2.1") }

func (r *rig) connectFrom(ip string) {
	sock := must(r.net.Host(ip).Dial(r.Context(), proxyAddr))
	r.Cleanup(func() { sock.Close() })
	must(0, sock.SetDeadline(time.Now().Add(time.Minute)))
	r.sock, r.in = sock, bufio.NewReader(sock)
}

// send writes inline commands, all at once.
func (r *rig) send(commands ...string) {
	must(io.WriteString(r.sock, strings.Join(commands, crlf)+crlf))
}

// receive reads a reply, with an array's elements in brackets and a string bare.
func (r *rig) receive() string {
	line, err := r.in.ReadString('\n')
	if err != nil {
		return err.Error()
	}
	line = strings.TrimSuffix(line, crlf)
	switch n, _ := strconv.Atoi(line[1:]); {
	case line[0] == '$' && n >= 0:
		value := make([]byte, n+len(crlf))
		must(io.ReadFull(r.in, value))
		return string(value[:n])
	case line[0] == '%':
		n *= 2
		fallthrough
	case line[0] == '*':
		elements := make([]string, n)
		for i := range elements {
			elements[i] = r.receive()
		}
		return fmt.Sprint(elements)
	}
	return line
}

// expect reads replies. One that ends in "..." is a prefix.
func (r *rig) expect(replies ...string) {
	r.Helper()
	for i, want := range replies {
		got := r.receive()
		if prefix, open := strings.CutSuffix(want, "..."); got != want && (!open || !strings.HasPrefix(got, prefix)) {
			r.Fatalf("reply %d is %.200q, want %.200q", i, got, want)
		}
	}
}

// converse pipelines the lines of a script, each "command -> reply".
func (r *rig) converse(script string) {
	r.Helper()
	var commands, replies []string
	for line := range strings.Lines(strings.TrimSpace(script)) {
		command, reply, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		commands, replies = append(commands, command), append(replies, reply)
	}
	r.send(commands...)
	r.expect(replies...)
}

// keyAt returns a key that a node owns.
func (r *rig) keyAt(node int, prefix string) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint(prefix, i); r.client.Owner(key).Name == nodeIPs[node] {
			return key
		}
	}
}
