package simnet

import (
	"fmt"
	"net"
	"net/netip"
)

type listener struct {
	host    *Host
	addr    netip.AddrPort
	backlog []*stream
	pending signal
	closed  bool
}

// Listen implements [transport.Network]. The address is the host's own or an
// unspecified one.
func (h *Host) Listen(addr string) (net.Listener, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	local, err := bind(h, addr, h.listeners)
	if err != nil {
		return nil, fmt.Errorf("listen tcp %s: %w", addr, err)
	}
	l := &listener{host: h, addr: local}
	l.pending.init(h.net)
	h.listeners[local.Port()] = l
	return l, nil
}

// connect makes a stream, queues one end for Accept and returns the dialer's.
func (l *listener) connect(dialer *Host, out, back *link) *stream {
	near := newStream(dialer, dialer.freePort(), back)
	far := newStream(l.host, l.addr.Port(), out)
	near.peer, far.peer = far, near
	l.backlog = append(l.backlog, far)
	l.pending.wake()
	return near
}

func (l *listener) Accept() (net.Conn, error) {
	l.host.net.mu.Lock()
	defer l.host.net.mu.Unlock()
	for !l.closed {
		if len(l.backlog) > 0 && l.host.state == running {
			c := l.backlog[0]
			l.backlog = l.backlog[1:]
			return c, nil
		}
		l.pending.wait()
	}
	return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

func (l *listener) Close() error {
	l.host.net.mu.Lock()
	defer l.host.net.mu.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	l.close()
	return nil
}

func (l *listener) close() {
	l.closed = true
	l.pending.stop()
	delete(l.host.listeners, l.addr.Port())
	for _, c := range l.backlog {
		c.close(errReset)
	}
	l.backlog = nil
}
