package transport

import (
	"context"
	"net"
)

// Network is how nodes and clients reach each other, gossip included. Tests
// swap it for a simulated one. Addresses are "host:port".
type Network interface {
	// Dial opens a stream, which should honour deadlines. If nothing listens
	// there, the error matches [ErrRefused].
	Dial(ctx context.Context, addr string) (net.Conn, error)
	// Listen accepts streams. Port 0 picks a free one.
	Listen(addr string) (net.Listener, error)
	// ListenPacket sends and receives datagrams, addressed by [*net.UDPAddr].
	ListenPacket(addr string) (net.PacketConn, error)
	// Resolve returns every "ip:port" that addr names at this moment.
	Resolve(ctx context.Context, addr string) ([]string, error)
}

// System is the operating system's network: TCP, UDP and its resolver.
type System struct{}

// Dial implements [Network].
func (System) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

// Listen implements [Network].
func (System) Listen(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }

// ListenPacket implements [Network].
func (System) ListenPacket(addr string) (net.PacketConn, error) { return net.ListenPacket("udp", addr) }

// Resolve implements [Network].
func (System) Resolve(ctx context.Context, addr string) ([]string, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	addrs, err := net.DefaultResolver.LookupHost(ctx, host)
	for i, ip := range addrs {
		addrs[i] = net.JoinHostPort(ip, port)
	}
	return addrs, err
}
