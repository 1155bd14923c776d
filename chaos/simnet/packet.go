package simnet

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

const (
	maxDatagram     = 65507
	queuedDatagrams = 256 // unread at one socket; more are dropped
)

type packetSocket struct {
	socket
	addr  netip.AddrPort
	inbox []datagram // by due time, so jitter can reorder them
}

type datagram struct {
	due  time.Time
	from netip.AddrPort
	data []byte
}

// ListenPacket implements [transport.Network]. The address is the host's own
// or an unspecified one.
func (h *Host) ListenPacket(addr string) (net.PacketConn, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	local, err := bind(h, addr, h.packets)
	if err != nil {
		return nil, fmt.Errorf("listen udp %s: %w", addr, err)
	}
	s := &packetSocket{addr: local}
	s.init(h)
	h.packets[local.Port()] = s
	return s, nil
}

func (s *packetSocket) ReadFrom(p []byte) (int, net.Addr, error) {
	s.host.net.mu.Lock()
	defer s.host.net.mu.Unlock()
	for {
		now := time.Now()
		if err := s.check(now, s.readDeadline); err != nil {
			return 0, nil, s.fail("read", err)
		}
		if len(s.inbox) == 0 || s.host.state == frozen {
			s.readable.wait(s.readDeadline)
			continue
		}
		d := s.inbox[0]
		if d.due.After(now) {
			s.readable.wait(s.readDeadline, d.due)
			continue
		}
		s.inbox = slices.Delete(s.inbox, 0, 1)
		n := copy(p, d.data)
		s.host.traffic.Received += int64(n)
		return n, net.UDPAddrFromAddrPort(d.from), nil
	}
}

func (s *packetSocket) WriteTo(p []byte, addr net.Addr) (int, error) {
	to, ok := addr.(*net.UDPAddr)
	if !ok {
		return 0, s.fail("write", syscall.EINVAL)
	}
	if len(p) > maxDatagram {
		return 0, s.fail("write", syscall.EMSGSIZE)
	}
	s.host.net.mu.Lock()
	defer s.host.net.mu.Unlock()
	for {
		now := time.Now()
		if err := s.check(now, s.writeDeadline); err != nil {
			return 0, s.fail("write", err)
		}
		if s.host.state == running {
			s.send(now, p, to.AddrPort())
			return len(p), nil
		}
		s.writable.wait(s.writeDeadline)
	}
}

func (s *packetSocket) send(now time.Time, p []byte, to netip.AddrPort) {
	n := s.host.net
	s.host.traffic.Sent += int64(len(p))
	far := n.hosts[to.Addr().Unmap()]
	if far == nil {
		return
	}
	l, dst := n.link(route{s.host.ip, far.ip}), far.packets[to.Port()]
	if dst == nil || l.cut || len(dst.inbox) == queuedDatagrams || n.rand.Float64() < n.loss {
		return
	}
	d := datagram{now.Add(n.latency(l)), netip.AddrPortFrom(s.host.ip, s.addr.Port()), bytes.Clone(p)}
	i, _ := slices.BinarySearchFunc(dst.inbox, d, func(a, b datagram) int { return a.due.Compare(b.due) })
	dst.inbox = slices.Insert(dst.inbox, i, d)
	dst.readable.wakeAt(d.due)
}

func (s *packetSocket) Close() error {
	s.host.net.mu.Lock()
	defer s.host.net.mu.Unlock()
	if s.closed {
		return s.fail("close", net.ErrClosed)
	}
	s.close()
	return nil
}

func (s *packetSocket) close() {
	s.shut()
	delete(s.host.packets, s.addr.Port())
}

func (s *packetSocket) LocalAddr() net.Addr { return net.UDPAddrFromAddrPort(s.addr) }

func (s *packetSocket) fail(op string, err error) error {
	return &net.OpError{Op: op, Net: "udp", Source: s.LocalAddr(), Err: err}
}
