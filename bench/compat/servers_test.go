package compat

import (
	"context"
	"log/slog"
	"net"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/onehop-go/onehop/client/proxy"
	"github.com/onehop-go/onehop/vnode"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startProxy returns the address of a proxy in front of one node.
func startProxy(t *testing.T) string {
	quiet := slog.New(slog.DiscardHandler)
	n := must(vnode.Start(t.Context(), vnode.Config{Name: "a", Listen: "127.0.0.1:0", Store: vnode.Memory, Logger: quiet}))
	t.Cleanup(func() { n.Close() })
	must(0, n.Init(t.Context(), vnode.Replicas(1)))
	l, served := must(net.Listen("tcp", "127.0.0.1:0")), make(chan error)
	go func() { served <- proxy.Serve(t.Context(), l, n.Client(), quiet) }()
	t.Cleanup(func() { must(0, <-served) })
	return l.Addr().String()
}

func program(ctx context.Context, t *testing.T, name string, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(name); err != nil {
		t.Skipf("%s is not on PATH; conda-forge's valkey-server package has it", name)
	}
	return exec.CommandContext(ctx, name, args...)
}

// startValkey returns a connection to a new server.
func startValkey(t *testing.T) net.Conn {
	socket := filepath.Join(t.TempDir(), "s")
	server := program(t.Context(), t, "valkey-server", "--port", "0", "--unixsocket", socket, "--save", "")
	must(0, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // says that it was killed
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if sock, err := net.Dial("unix", socket); err == nil {
			return sock
		} else if time.Since(start) > time.Minute {
			t.Fatal(err)
		}
	}
}
