package simnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/onehop-go/onehop/transport"
)

const maxDial = 2 * time.Minute // about when a kernel gives up

// Dial implements [transport.Network]. It takes a round trip. While a link is
// cut or no host is there, it waits, until ctx ends or two minutes have passed.
func (h *Host) Dial(ctx context.Context, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, maxDial)
	defer cancel()
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	addrs, err := h.net.resolve(addr)
	for _, to := range addrs {
		var c *stream
		if c, err = h.dial(ctx, to); err == nil {
			return c, nil
		}
		if !errors.Is(err, transport.ErrRefused) {
			break
		}
	}
	return nil, fmt.Errorf("dial tcp %s: %w", addr, err)
}

func (h *Host) dial(ctx context.Context, to netip.AddrPort) (*stream, error) {
	n := h.net
	out, back := n.link(route{h.ip, to.Addr()}), n.link(route{to.Addr(), h.ip})
	for {
		// Failures take time too, or a caller's retry loop would stop the clock.
		if err := pause(ctx, n, time.After(n.latency(out)+n.latency(back))); err != nil {
			return nil, err
		}
		if h.dead() {
			return nil, errDead
		}
		far := n.hosts[to.Addr()]
		if h.state == running && !out.cut && !back.cut && far != nil && far.state != poweredOff {
			l := far.listeners[to.Port()]
			if l == nil {
				return nil, transport.ErrRefused
			}
			return l.connect(h, out, back), nil
		}
		if err := pause(ctx, n, n.changed); err != nil {
			return nil, err
		}
	}
}

// pause gives up the network's lock until the event or the end of ctx.
func pause[T any](ctx context.Context, n *Network, event <-chan T) error {
	n.mu.Unlock()
	defer n.mu.Lock()
	select {
	case <-event:
	case <-ctx.Done():
	}
	return ctx.Err()
}
