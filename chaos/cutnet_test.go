package chaos

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

const silence = 50 * time.Millisecond

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestCutHoldsAStreamBothWays(t *testing.T) {
	n := newCutNetwork()
	listener := must(n.Listen("127.0.0.1:0"))
	defer listener.Close()
	addr := listener.Addr().String()
	near := must(n.Dial(t.Context(), addr))
	defer near.Close()
	far := must(listener.Accept())
	defer far.Close()

	n.setCut([]string{addr})
	ctx, cancel := context.WithTimeout(t.Context(), silence)
	defer cancel()
	if _, err := n.Dial(ctx, addr); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a dial across the cut: %v, want a time-out", err)
	}
	buf := make([]byte, 2)
	for _, conn := range []net.Conn{near, far} {
		must(conn.Write([]byte("hi")))
	}
	for _, conn := range []net.Conn{near, far} {
		_ = conn.SetReadDeadline(time.Now().Add(silence))
		if _, err := conn.Read(buf); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a read across the cut: %v, want a time-out", err)
		}
	}
	n.setCut(nil)
	for _, conn := range []net.Conn{near, far} {
		_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
		if _, err := io.ReadFull(conn, buf); err != nil || string(buf) != "hi" {
			t.Errorf("after healing: read %q, %v", buf, err)
		}
	}
}

func TestCutDropsPackets(t *testing.T) {
	n := newCutNetwork()
	conn := must(n.ListenPacket("127.0.0.1:0"))
	defer conn.Close()
	n.setCut([]string{conn.LocalAddr().String()})
	must(conn.WriteTo([]byte("lost"), conn.LocalAddr()))
	n.setCut(nil)
	must(conn.WriteTo([]byte("kept"), conn.LocalAddr()))
	buf := make([]byte, 4)
	if _, _, err := conn.ReadFrom(buf); err != nil || string(buf) != "kept" {
		t.Errorf("read %q, %v", buf, err)
	}
}
