//go:build unix

package main

import (
	"io"
	"net"
	"syscall"
	"testing"
	"time"
)

func TestProxyServesATableToRedisClients(t *testing.T) {
	t.Parallel()
	sh := oneNode(t)
	sh.run("proxy", "--table", "carts").exits(exitFailed, "carts")
	sh.run("table", "create", "carts").exits(exitDone)
	sh.run("put", "--table", "carts", "n", "41").prints("")

	proxy := sh.run("proxy", "--table", "carts")
	addr := proxy.await(`listening at (\S+)\n`)[1]
	sh.run("proxy", "--listen", addr).exits(exitFailed, addr, "--listen")
	sock, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer sock.Close()
	if err := sock.SetDeadline(time.Now().Add(giveUp)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.WriteString(sock, "INCR n\r\nSET k tea\r\nQUIT\r\n"); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(sock); string(got) != ":42\r\n+OK\r\n+OK\r\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	sh.run("get", "--table", "carts", "k").prints("tea")
	sh.run("get", "k").exits(exitFailed)
	proxy.signal(syscall.SIGTERM).exits(exitDone)
}
