package chaos

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/onehop-go/onehop/transport"
)

// cutNetwork is the system's network, less the addresses that it is cut off
// from; it stands in for a firewall, which would need root. A listener on
// loopback cannot tell who calls, so the side that dials holds both directions
// of a stream, and the side that sends drops packets.
type cutNetwork struct {
	transport.System

	mu      sync.Mutex
	cut     []string
	changed chan struct{} // closed and replaced when cut is
}

func newCutNetwork() *cutNetwork { return &cutNetwork{changed: make(chan struct{})} }

func (n *cutNetwork) setCut(addrs []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	n.cut, n.changed = addrs, make(chan struct{})
}

func (n *cutNetwork) isCut(addr string) (cut bool, changed <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Contains(n.cut, addr), n.changed
}

// awaitOpen waits until addr can be reached, or ctx ends.
func (n *cutNetwork) awaitOpen(ctx context.Context, addr string) error {
	for {
		cut, changed := n.isCut(addr)
		if !cut {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Dial relays the stream through a pipe, whose deadlines and Close go on
// working while the relay stands still.
func (n *cutNetwork) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if err := n.awaitOpen(ctx, addr); err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}
	socket, err := n.System.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	go n.relay(socket, far, addr)
	go n.relay(far, socket, addr)
	return relayedConn{Conn: near, socket: socket}, nil
}

// relay passes on bytes, and at last the stream's end, whenever addr is not cut off.
func (n *cutNetwork) relay(to io.WriteCloser, from io.Reader, addr string) {
	defer func() { _ = to.Close() }()
	const relayBuffer = 32 << 10
	buf := make([]byte, relayBuffer)
	for {
		size, readErr := from.Read(buf)
		_ = n.awaitOpen(context.Background(), addr) // cannot fail without a deadline
		if size > 0 {
			if _, err := to.Write(buf[:size]); err != nil {
				return
			}
		}
		if readErr != nil {
			return
		}
	}
}

type relayedConn struct {
	net.Conn
	socket net.Conn
}

func (c relayedConn) LocalAddr() net.Addr  { return c.socket.LocalAddr() }
func (c relayedConn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

func (n *cutNetwork) ListenPacket(addr string) (net.PacketConn, error) {
	conn, err := n.System.ListenPacket(addr)
	if err != nil {
		return nil, err
	}
	return cutPacketConn{PacketConn: conn, network: n}, nil
}

type cutPacketConn struct {
	net.PacketConn
	network *cutNetwork
}

func (c cutPacketConn) WriteTo(p []byte, to net.Addr) (int, error) {
	if cut, _ := c.network.isCut(to.String()); cut {
		return len(p), nil
	}
	return c.PacketConn.WriteTo(p, to)
}
